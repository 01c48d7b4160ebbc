package cgroup

import (
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// This file is for callers that have no census. It takes what cannot be read for absent.

// Asked is ReadAsked without the error.
func Asked(h *host.Host, group string) cpuset.CPUSet {
	asked, _ := ReadAsked(h, group, host.CPULists{})
	return asked.CPUs
}

// Effective returns the CPUs that the kernel gives a cgroup, and whether it has said so.
func Effective(h *host.Host, group string) (cpuset.CPUSet, bool) {
	var read func(group string) (Cpuset, error)
	read = func(group string) (Cpuset, error) { return ReadEffective(h, group, host.CPULists{}, read) }
	effective, _ := read(group)
	return effective.CPUs, effective.Exists
}

// SlicesBeneath is ReadSlices without the error.
func SlicesBeneath(h *host.Host, group string) []string {
	all, _ := ReadSlices(h, group)
	return all
}

// IsTrapped is TrapsChildren for a process.
func IsTrapped(p host.Process) bool {
	mounts, _ := p.ReadMounts()
	return TrapsChildren(mounts)
}
