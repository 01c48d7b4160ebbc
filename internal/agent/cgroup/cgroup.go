// Package cgroup reads the memory use of a host's cgroups, and their cpusets in version 2 and as
// systemd lays them out. A cgroup goes by its path beneath the mount, such as /system.slice.
package cgroup

import (
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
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

// ReadSlices returns all slices under a cgroup, each before its own children.
// Beside an error, it returns those that could be found.
func ReadSlices(h *host.Host, group string) ([]string, error) {
	var all []string
	var faults host.Faults
	var descend func(parent string)
	descend = func(parent string) {
		names, err := h.Subdirectories(mount + parent)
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

// TrapsChildren reports whether a process with this mountinfo cannot put its children outside its
// own cgroup, because it sees the cgroups read-only, or only those beneath its own.
func TrapsChildren(mounts string) bool {
	isTrapped := false
	for line := range strings.Lines(mounts) {
		// These are the root of the mount, its place and its options. A later mount hides an earlier one.
		if fields := strings.Fields(line); len(fields) > 5 && fields[4] == mount {
			isTrapped = strings.Trim(fields[3], "/.") != "" || slices.Contains(strings.Split(fields[5], ","), "ro")
		}
	}
	return isTrapped
}
