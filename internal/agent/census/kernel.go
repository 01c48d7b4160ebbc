package census

import (
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Mobility says whether a process is a thread of the kernel, and who decides where it runs.
type Mobility int

// The kinds.
const (
	// NotKernels is a program's process.
	NotKernels Mobility = iota
	// Movable is a thread such as ksmd or kswapd, which runs wherever it is told to.
	Movable
	// Bound is a thread that belongs to one CPU or to a guest, or follows its interrupt or the mask of the workqueues.
	Bound
)

// Mobility is NotKernels for a process that has ended.
func (p *Process) Mobility() Seen[Mobility] {
	if p.Owner != Root {
		return Saw(NotKernels, nil)
	}
	isKernels, isBound, err := p.ReadKernelFlags()
	switch {
	case !isKernels:
		return Saw(NotKernels, err)
	case isBound, strings.HasPrefix(p.Name, "irq/"), strings.HasPrefix(p.Name, "vhost-"), strings.HasPrefix(p.Name, "kvm-"):
		return Saw(Bound, nil)
	}
	threads, err := p.Threads().Get()
	// Some threads for one CPU lack the flag, and so does one that an administrator has placed.
	if len(threads) == 1 && threads[0].CPUs.Size() == 1 {
		return Saw(Bound, err)
	}
	return Saw(Movable, err)
}

// RootPIDs returns those of the processes in the root cgroup, which spares a look at all the others.
func (c *Census) RootPIDs() Seen[[]int] {
	const mostBytes = 4 << 20
	data, err := c.host.ReadUpTo(cgroupMount+"/cgroup.procs", mostBytes)
	var faults host.Faults
	faults.Add(err)
	var pids []int
	for field := range strings.FieldsSeq(string(data)) {
		pid, err := strconv.Atoi(field)
		faults.Add(err)
		pids = append(pids, pid)
	}
	return Saw(pids, faults.Err())
}
