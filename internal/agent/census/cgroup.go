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

// PinnedSlice is for services that choose their own CPUs. No fence encloses it.
const PinnedSlice = "/pinned.slice"

// TopOf returns the top-level cgroup that a cgroup is, or lies beneath. That of the root is the root.
func TopOf(group string) string {
	top, _, _ := strings.Cut(strings.TrimPrefix(group, "/"), "/")
	return "/" + top
}

// GuestCgroupOf returns the cgroup that libvirt has made for one guest, with systemd's help or without, if a cgroup lies in one. Otherwise it returns "".
func GuestCgroupOf(group string) string {
	for ; len(group) > 1; group = path.Dir(group) {
		if name := path.Base(group); strings.HasPrefix(name, "machine-qemu") || strings.HasSuffix(name, ".libvirt-qemu") {
			return group
		}
	}
	return ""
}

// readTops returns the top-level cgroups, but for those that the kernel shows to be empty.
func readTops(h *host.Host) ([]string, error) {
	var faults host.Faults
	if _, isV2 := Controllers(h); !isV2 {
		return nil, nil
	}
	names, err := h.Subdirectories(cgroupMount)
	faults.Add(err)
	var tops []string
	for _, name := range names {
		events, _, err := h.ReadValue(path.Join(cgroupMount, name, "cgroup.events"))
		faults.Add(err)
		if !strings.Contains(events, "populated 0") {
			tops = append(tops, "/"+name)
		}
	}
	return tops, faults.Err()
}

// CpusetFile returns the file that says which CPUs a cgroup is set to.
func CpusetFile(group string) string { return path.Join(cgroupMount, group, "cpuset.cpus") }

// CgroupContains reports whether a cgroup is top, or lies beneath it.
func CgroupContains(top, group string) bool { return group == top || strings.HasPrefix(group, top+"/") }

// Controllers returns those that the host has, and whether it has cgroup v2 at all.
func Controllers(h *host.Host) (names []string, isV2 bool) {
	text, isV2 := h.Get(cgroupMount + "/cgroup.controllers")
	return strings.Fields(text), isV2
}

// CgroupExists reports whether the host has the cgroup.
func CgroupExists(h *host.Host, group string) bool { return h.Exists(cgroupMount + group) }

// CgroupIsGone reports whether the host is known to lack the cgroup.
func CgroupIsGone(h *host.Host, group string) bool { return h.IsMissing(cgroupMount + group) }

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

// cgroupOf returns the cgroup that procfs names, or "" if that cannot be told. In a cgroup namespace the
// kernel gives a path from the reader's own, but a slice's name says where it lies.
func cgroupOf(group string) string {
	isRelative := false
	for CgroupContains("/..", group) {
		group, isRelative = strings.TrimPrefix(group, "/.."), true
	}
	first := TopOf(group)
	if !isRelative || path.Ext(first) != ".slice" {
		return group
	}
	return SliceCgroup(path.Base(first)) + strings.TrimPrefix(group, first)
}

// SliceCgroup returns the cgroup of a slice: a-b.slice lies in a.slice.
func SliceCgroup(slice string) string {
	group := "/" + slice
	for i := len(slice) - 1; i > 0; i-- {
		if slice[i] == '-' {
			group = "/" + slice[:i] + ".slice" + group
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
