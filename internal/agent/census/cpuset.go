package census

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Cpuset is the CPUs that the kernel gives a cgroup.
type Cpuset struct {
	host.CPUList
	// Exists is false if the host has no such cgroup, or no cpusets of version 2.
	Exists bool
}

// readAsked returns the CPUs that a cgroup is set to. They are none if it takes its parent's, or does not exist.
func readAsked(h *host.Host, group string, lists host.CPULists) (host.CPUList, error) {
	asked, err := readCpuset(h, CpusetFile(group), lists)
	return asked.CPUList, err
}

// readEffective returns the CPUs that the kernel gives a cgroup. One that lacks
// the controller shares its parent's, for which it calls ofParent.
func readEffective(h *host.Host, group string, lists host.CPULists, ofParent func(group string) (Cpuset, error)) (Cpuset, error) {
	if !path.IsAbs(group) {
		return Cpuset{}, nil
	}
	own, err := readCpuset(h, path.Join(cgroupMount, group, "cpuset.cpus.effective"), lists)
	if own.Exists || err != nil || group == "/" {
		return own, err
	}
	if _, err := h.Stat(cgroupMount + group); errors.Is(err, fs.ErrNotExist) {
		return Cpuset{}, nil
	} else if err != nil {
		return Cpuset{}, err
	}
	return ofParent(path.Dir(group))
}

func readCpuset(h *host.Host, file string, lists host.CPULists) (Cpuset, error) {
	text, exists, err := h.ReadValue(file)
	if !exists {
		return Cpuset{}, err
	}
	cpus, err := lists.Parse(text)
	if err != nil {
		return Cpuset{}, fmt.Errorf("%s: %w", file, err)
	}
	return Cpuset{CPUList: cpus, Exists: true}, nil
}

// GuestCpuset returns the file with which libvirt confines a guest's thread, and its CPUs. They are none if
// the thread has no cpuset of its own, or is in a cgroup that is not the guest's alone.
func (p *Process) GuestCpuset(t Thread) (file string, cpus cpuset.CPUSet, err error) {
	group, isV1, err := p.ReadCpusetCgroup(t)
	group = cgroupOf(group)
	if GuestCgroupOf(group) == "" {
		return "", cpus, err
	}
	file = CpusetFile(group)
	if isV1 {
		file = CpusetFile("/cpuset" + group)
	}
	asked, err := readCpuset(p.census.host, file, p.census.lists)
	return file, asked.CPUs, err
}
