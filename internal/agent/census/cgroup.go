package census

import (
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

const cgroupMount = "/sys/fs/cgroup"

// PodsSlice is the slice that kubelet's systemd driver puts all pods under.
const PodsSlice = "/kubepods.slice"

// HostCgroups returns the cgroups of the host's own processes: services, logins and PID 1.
func HostCgroups() []string { return []string{"/system.slice", "/user.slice", "/init.scope"} }

// IsHostCgroup reports whether a cgroup is, or lies beneath, one of Hosts.
func IsHostCgroup(group string) bool {
	return slices.ContainsFunc(HostCgroups(), func(top string) bool { return CgroupContains(top, group) })
}

// CgroupContains reports whether a cgroup is top, or lies beneath it.
func CgroupContains(top, group string) bool { return group == top || strings.HasPrefix(group, top+"/") }

// Controllers returns those that the host has, and whether it has cgroup v2 at all.
func Controllers(h *host.Host) (names []string, isV2 bool) {
	text, isV2 := h.Get(cgroupMount + "/cgroup.controllers")
	return strings.Fields(text), isV2
}

// CgroupExists reports whether the host has the cgroup.
func CgroupExists(h *host.Host, group string) bool { return h.Exists(cgroupMount + group) }

// readSlices returns all slices under a cgroup, each before its own children.
// Beside an error, it returns those that could be found.
func readSlices(h *host.Host, group string) ([]string, error) {
	var all []string
	var faults host.Faults
	var descend func(parent string)
	descend = func(parent string) {
		names, err := h.Subdirectories(cgroupMount + parent)
		faults.Add(err)
		for _, name := range names {
			if child := path.Join(parent, name); path.Ext(child) == ".slice" {
				all = append(all, child)
				descend(child)
			}
		}
	}
	descend(group)
	return all, faults.Err()
}

// cgroupOf returns a process's cgroup, or "" if that cannot be told. In a cgroup namespace the
// kernel gives a path from the reader's own, but a slice's name says where it lies.
func cgroupOf(p host.Process) string {
	group, isRelative := p.Cgroup, false
	for CgroupContains("/..", group) {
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

// trapsChildren reports whether a process with this mountinfo cannot put its children outside its
// own cgroup, because it sees the cgroups read-only, or only those beneath its own.
func trapsChildren(mounts string) bool {
	isTrapped := false
	for line := range strings.Lines(mounts) {
		// These are the root of the mount, its place and its options. A later mount hides an earlier one.
		if fields := strings.Fields(line); len(fields) > 5 && fields[4] == cgroupMount {
			isTrapped = strings.Trim(fields[3], "/.") != "" || slices.Contains(strings.Split(fields[5], ","), "ro")
		}
	}
	return isTrapped
}
