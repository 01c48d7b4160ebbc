// Package fakenode makes hosts out of plain files, with a systemd, a kubelet and
// an API server that do as a test tells them. It is for injecting faults and for
// numbers of nodes; how the real parts behave is tested against the real parts.
package fakenode

import (
	"fmt"
	"testing/fstest"

	"k8s.io/utils/cpuset"
)

// Machine is a regular machine. Thread siblings are numbered as on Intel
// servers, (n, n + cores), unless Adjacent is set.
type Machine struct {
	Sockets, NodesPerSocket, CoresPerNode, Threads int
	Adjacent                                       bool
	Isolated                                       string
}

// R has CPUs 0-15 on one socket, with siblings (n, n+8).
var R = Machine{Sockets: 1, NodesPerSocket: 1, CoresPerNode: 8, Threads: 2}

// Sysfs returns the machine's files, with "sys" at the top.
func (m Machine) Sysfs() fstest.MapFS {
	files := fstest.MapFS{}
	put := func(text, format string, id ...int) {
		if len(id) > 0 {
			format = fmt.Sprintf(format, id[0])
		}
		files["sys/devices/system/"+format] = &fstest.MapFile{Data: []byte(text + "\n"), Mode: 0o644}
	}
	perSocket := m.NodesPerSocket * m.CoresPerNode
	cores := m.Sockets * perSocket
	cpusOf := func(first, count int) cpuset.CPUSet {
		var ids []int
		for core := first; core < first+count; core++ {
			for thread := range m.Threads {
				if m.Adjacent {
					ids = append(ids, core*m.Threads+thread)
				} else {
					ids = append(ids, thread*cores+core)
				}
			}
		}
		return cpuset.New(ids...)
	}
	all := cpusOf(0, cores).String()
	put(all, "cpu/online")
	put(all, "cpu/present")
	put(m.Isolated, "cpu/isolated")
	for socket := range m.Sockets {
		inSocket := cpusOf(socket*perSocket, perSocket).String()
		for core := socket * perSocket; core < (socket+1)*perSocket; core++ {
			for _, cpu := range cpusOf(core, 1).List() {
				put(cpusOf(core, 1).String(), "cpu/cpu%d/topology/thread_siblings_list", cpu)
				put(inSocket, "cpu/cpu%d/topology/core_siblings_list", cpu)
			}
		}
	}
	for node := range m.Sockets * m.NodesPerSocket {
		put(cpusOf(node*m.CoresPerNode, m.CoresPerNode).String(), "node/node%d/cpulist", node)
	}
	return files
}
