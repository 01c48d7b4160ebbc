package cpupool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// NoNode is the Node of a core that belongs to no NUMA node.
const NoNode = -1

// Topology is the shape of a machine's CPUs.
type Topology struct {
	// Present holds the CPUs that exist, online or not.
	Present cpuset.CPUSet
	Online  cpuset.CPUSet
	// Isolated holds the online CPUs that the kernel's scheduler leaves alone.
	Isolated cpuset.CPUSet
	// Cores holds the cores that have an online thread, by their lowest CPU.
	Cores []Core
	// Sockets counts the distinct sets of core siblings.
	Sockets int
	// Nodes holds each NUMA node's online CPUs, which may be none.
	Nodes map[int]cpuset.CPUSet
}

// Core is one distinct set of thread siblings.
type Core struct {
	// CPUs holds the online threads.
	CPUs cpuset.CPUSet
	Node int
}

const (
	cpuDir  = "sys/devices/system/cpu"
	nodeDir = "sys/devices/system/node"
)

// ReadTopology reads sysfs from a file system that has "sys" at its top.
func ReadTopology(root fs.FS) (*Topology, error) {
	s := &sysfs{root: root}
	t := &Topology{Nodes: map[int]cpuset.CPUSet{}}
	t.Present, t.Online = s.presentAndOnline()
	if s.err == nil && t.Online.IsEmpty() {
		return nil, fmt.Errorf("%s shows no online CPU", cpuDir)
	}
	isolated, _ := s.set(cpuDir+"/isolated", ParseList)
	t.Isolated = isolated.Intersection(t.Online)

	nodeOf := map[int]int{}
	for _, id := range s.numbered(nodeDir, "node") {
		dir := nodeDir + "/node" + strconv.Itoa(id)
		cpus, _ := s.listOrMask(dir+"/cpulist", dir+"/cpumap")
		t.Nodes[id] = cpus.Intersection(t.Online)
		for _, cpu := range t.Nodes[id].UnsortedList() {
			nodeOf[cpu] = id
		}
	}

	// All siblings show the same file, so it is read once for each group.
	inCore, inSocket, packages := map[int]bool{}, map[int]bool{}, map[string]bool{}
	for _, cpu := range t.Online.List() {
		dir := cpuDir + "/cpu" + strconv.Itoa(cpu) + "/topology/"
		if !inCore[cpu] {
			threads, found := s.listOrMask(dir+"thread_siblings_list", dir+"thread_siblings")
			if !found {
				threads, _ = s.listOrMask(dir+"core_cpus_list", dir+"core_cpus")
			}
			node, known := nodeOf[cpu]
			if !known {
				node = NoNode
			}
			t.Cores = append(t.Cores, Core{CPUs: claim(inCore, cpu, threads.Intersection(t.Online)), Node: node})
		}
		if inSocket[cpu] {
			continue
		}
		if siblings, found := s.listOrMask(dir+"core_siblings_list", dir+"core_siblings"); found {
			claim(inSocket, cpu, siblings)
			t.Sockets++
		} else if id, _ := s.text(dir + "physical_package_id"); !packages[id] {
			packages[id] = true
			t.Sockets++
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	return t, nil
}

// claim returns cpu with those of its siblings that no earlier group has, so
// that groups stay disjoint even if hotplug changes sysfs between two reads.
func claim(taken map[int]bool, cpu int, siblings cpuset.CPUSet) cpuset.CPUSet {
	var group []int
	for _, id := range append(siblings.UnsortedList(), cpu) {
		if !taken[id] {
			taken[id], group = true, append(group, id)
		}
	}
	return cpuset.New(group...)
}

// wholeCores returns cpus with all their online siblings.
func (t *Topology) wholeCores(cpus cpuset.CPUSet) cpuset.CPUSet {
	var touched []cpuset.CPUSet
	for _, core := range t.Cores {
		if !core.CPUs.Intersection(cpus).IsEmpty() {
			touched = append(touched, core.CPUs)
		}
	}
	return cpus.Union(touched...)
}

// sysfs keeps the first error, so that its user need check only once. A
// missing file is no error: which files exist depends on kernel and machine.
type sysfs struct {
	root fs.FS
	err  error
}

func (s *sysfs) presentAndOnline() (present, online cpuset.CPUSet) {
	present, found := s.set(cpuDir+"/present", ParseList)
	if !found {
		present = cpuset.New(s.numbered(cpuDir, "cpu")...)
	}
	if online, found = s.set(cpuDir+"/online", ParseList); !found {
		var ids []int
		for _, cpu := range present.List() {
			// A CPU that cannot be taken offline has no such file.
			if state, _ := s.text(cpuDir + "/cpu" + strconv.Itoa(cpu) + "/online"); state != "0" {
				ids = append(ids, cpu)
			}
		}
		online = cpuset.New(ids...)
	}
	return present.Union(online), online
}

func (s *sysfs) text(name string) (string, bool) {
	f, err := s.root.Open(name)
	if err != nil {
		s.fail(err)
		return "", false
	}
	defer f.Close()
	// A list of every other CPU id is the longest: about 20 KB.
	data, err := io.ReadAll(io.LimitReader(f, 64<<10))
	s.fail(err)
	return strings.Trim(string(data), " \t\r\n\x00"), err == nil
}

func (s *sysfs) set(name string, parse func(string) (cpuset.CPUSet, error)) (cpuset.CPUSet, bool) {
	text, found := s.text(name)
	if !found {
		return cpuset.New(), false
	}
	cpus, err := parse(text)
	if err != nil {
		s.fail(fmt.Errorf("%s: %w", name, err))
	}
	return cpus, true
}

func (s *sysfs) listOrMask(list, mask string) (cpuset.CPUSet, bool) {
	if cpus, found := s.set(list, ParseList); found {
		return cpus, true
	}
	return s.set(mask, ParseMask)
}

// numbered returns N for each entry of dir that is named prefix + N.
func (s *sysfs) numbered(dir, prefix string) []int {
	entries, err := fs.ReadDir(s.root, dir)
	s.fail(err)
	var ids []int
	for _, e := range entries {
		if digits, ok := strings.CutPrefix(e.Name(), prefix); ok && isDigits(digits) {
			if id, err := strconv.Atoi(digits); err == nil && id < maxCPUs {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func (s *sysfs) fail(err error) {
	if s.err == nil && !errors.Is(err, fs.ErrNotExist) {
		s.err = err
	}
}
