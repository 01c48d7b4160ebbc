package census

import (
	"cmp"
	"path"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Owner says whose a process is.
type Owner int

// The owners.
const (
	// Service is all that runs on the host itself: a service, a login, PID 1, or whatever else has a cgroup there.
	Service Owner = iota
	// Container is a process of one of a pod's containers.
	Container
	// RuntimeHelper is a pod's sandbox, or the monitor of a container. It sleeps, and kubelet never confines it.
	RuntimeHelper
	// Machine is a process in a cgroup that libvirt has made for one guest: its QEMU, or a helper such as swtpm.
	// A QEMU that runs elsewhere has the owner of that place.
	Machine
	// Root is a process in no cgroup but the root, as the kernel's threads are.
	Root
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
	isLibvirt   Seen[bool]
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
		p := &Process{Process: found, Name: name, Group: cgroupOf(found.Cgroup), census: c, nameFault: nameErr}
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
	case GuestCgroupOf(p.Group) != "":
		return Machine
	case TopOf(p.Group) == "/":
		return Root
	}
	return Service
}

// OwnerName names for people the pod, the service or else the cgroup that the process belongs to, and in the root cgroup itself.
func (p *Process) OwnerName() string {
	if p.PodUID != "" {
		return p.census.PodName(p.PodUID)
	}
	if p.Owner == Root {
		return p.Name
	}
	return cmp.Or(p.Unit, path.Base(p.Group))
}

// Threads returns the process's tasks, by ID. They are none once it has ended.
func (p *Process) Threads() Seen[[]Thread] {
	return once(&p.threads, func() ([]Thread, error) { return p.ReadThreads(p.census.lists) })
}
