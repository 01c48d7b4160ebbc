package census

import (
	"cmp"
	"path"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Owner says whose a process is. A guest's process has one too: that of the place where it runs.
type Owner int

// The owners.
const (
	// Other is all the rest, such as the kernel's threads and the scopes in machine.slice.
	Other Owner = iota
	// Container is a process of one of a pod's containers.
	Container
	// RuntimeHelper is a pod's sandbox, or the monitor of a container. It sleeps, and kubelet never confines it.
	RuntimeHelper
	// HostService is a service, a login or PID 1, beneath the slices of the host's fence.
	HostService
	// OtherService is a service in any other slice.
	OtherService
)

// Thread is one task of a process. Its List is the key of its CPUs.
type Thread = host.Thread

// Process is a process of the node.
type Process struct {
	host.Process
	// Name is the kernel's short name for it.
	Name string
	// Group is its cgroup, as cgroupOf has it. This, and not Owner, says which fence it is
	// behind, since a runtime may put a pod's containers beneath system.slice.
	Group string
	Owner Owner

	census      *Census
	nameFault   error
	threads     Seen[[]Thread]
	guest       Seen[*Guest]
	trapsGuests Seen[bool]
}

// Processes returns all processes, by PID. One whose cgroup or name cannot be read is among them, beside the error.
func (c *Census) Processes() Seen[[]*Process] {
	return once(&c.processes, func() ([]*Process, error) {
		var faults host.Faults
		pids, err := c.host.PIDs()
		faults.Add(err)
		all := make([]*Process, 0, len(pids))
		for _, pid := range pids {
			p, err := c.Process(pid).Get()
			faults.Add(err)
			if p != nil {
				all = append(all, p)
			}
		}
		return all, faults.Err()
	})
}

// Process returns one process without reading the others, or nil if there is none with this PID.
func (c *Census) Process(pid int) Seen[*Process] {
	return onceEach(c.byPID, pid, func() (*Process, error) {
		found, exists, err := c.host.ReadProcess(pid)
		if !exists {
			return nil, nil
		}
		name, nameErr := found.ReadName()
		p := &Process{Process: found, Name: name, Group: cgroupOf(found), census: c, nameFault: nameErr}
		p.Owner = p.findOwner()
		return p, cmp.Or(err, nameErr)
	})
}

func (p *Process) findOwner() Owner {
	switch {
	case p.InPod && isHelperProgram(p.Name):
		return RuntimeHelper
	case p.InPod:
		return Container
	case IsHostCgroup(p.Group):
		return HostService
	case p.Unit != "":
		return OtherService
	}
	return Other
}

// OwnerName names for people the pod, the service or else the cgroup that the process belongs to.
func (p *Process) OwnerName() string {
	if p.PodUID != "" {
		return p.census.PodName(p.PodUID)
	}
	return cmp.Or(p.Unit, path.Base(p.Group))
}

// Threads returns the process's tasks, by ID. They are none once it has ended.
func (p *Process) Threads() Seen[[]Thread] {
	return once(&p.threads, func() ([]Thread, error) { return p.ReadThreads(p.census.lists) })
}
