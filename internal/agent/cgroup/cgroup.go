// Package cgroup reads the memory use of a host's cgroups, and their cpusets in version 2 and as
// systemd lays them out. A cgroup goes by its path beneath the mount, such as /system.slice.
package cgroup

import (
	"path"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

const mount = "/sys/fs/cgroup"

// Pods is the slice that kubelet's systemd driver puts all pods under.
const Pods = "/kubepods.slice"

// Hosts returns the cgroups of the host's own processes: services, logins and PID 1.
func Hosts() []string { return []string{"/system.slice", "/user.slice", "/init.scope"} }

// IsHosts reports whether a cgroup is, or lies beneath, one of Hosts.
func IsHosts(group string) bool {
	return slices.ContainsFunc(Hosts(), func(top string) bool { return Contains(top, group) })
}

// Contains reports whether a cgroup is top, or lies beneath it.
func Contains(top, group string) bool { return group == top || strings.HasPrefix(group, top+"/") }

// Controllers returns those that the host has, and whether it has cgroup v2 at all.
func Controllers(h *host.Host) (names []string, isV2 bool) {
	text, isV2 := h.Get(mount + "/cgroup.controllers")
	return strings.Fields(text), isV2
}

// Exists reports whether the host has the cgroup.
func Exists(h *host.Host, group string) bool { return h.Exists(mount + group) }

// Asked returns the CPUs that a cgroup is set to, which are none if it takes its parent's.
func Asked(h *host.Host, group string) cpuset.CPUSet {
	text, _ := h.Get(mount + group + "/cpuset.cpus")
	cpus, _ := cpupool.ParseList(text)
	return cpus
}

// Effective returns the CPUs that the kernel gives a cgroup, and whether it has said so.
func Effective(h *host.Host, group string) (cpuset.CPUSet, bool) {
	if text, ok := h.Get(path.Join(mount, group, "cpuset.cpus.effective")); ok {
		cpus, err := cpupool.ParseList(text)
		return cpus, err == nil
	}
	if group == "/" || !path.IsAbs(group) || !Exists(h, group) {
		return cpuset.New(), false
	}
	// Without the controller, it shares its parent's cpuset.
	return Effective(h, path.Dir(group))
}

// SlicesBeneath returns all slices under a cgroup, each before its own children.
func SlicesBeneath(h *host.Host, group string) []string {
	var all []string
	for _, name := range h.Subdirectories(mount + group) {
		if child := path.Join(group, name); path.Ext(child) == ".slice" {
			all = append(append(all, child), SlicesBeneath(h, child)...)
		}
	}
	return all
}

// Of returns a process's cgroup, or "" if that cannot be told. In a cgroup namespace the
// kernel gives a path from the reader's own, but a slice's name says where it lies.
func Of(p host.Process) string {
	group, isRelative := p.Cgroup, false
	for Contains("/..", group) {
		group, isRelative = strings.TrimPrefix(group, "/.."), true
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(group, "/"), "/")
	name, isSlice := strings.CutSuffix(first, ".slice")
	if !isRelative || !isSlice {
		return group
	}
	for i := len(name) - 1; i > 0; i-- {
		if name[i] == '-' {
			group = "/" + name[:i] + ".slice" + group
		}
	}
	return group
}

// IsTrapped reports whether a process cannot put its children outside its own cgroup, because
// it sees the cgroups read-only, or only those beneath its own.
func IsTrapped(p host.Process) bool {
	isTrapped := false
	for line := range strings.Lines(p.Mounts()) {
		// These are the root of the mount, its place and its options. A later mount hides an earlier one.
		if fields := strings.Fields(line); len(fields) > 5 && fields[4] == mount {
			isTrapped = strings.Trim(fields[3], "/.") != "" || slices.Contains(strings.Split(fields[5], ","), "ro")
		}
	}
	return isTrapped
}
