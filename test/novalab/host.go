package novalab

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// Where libvirt keeps the definitions of guests.
const (
	LibvirtDefinitions = "/etc/libvirt/qemu"
	KollaDefinitions   = "/var/lib/docker/volumes/nova_libvirt_qemu/_data"
)

const (
	cores          = 7
	threadsPerCore = 2
)

// Machine returns the machine that Nova sees on every host. It has CPUs 0-13 in
// one NUMA node, with siblings 0-1, 2-3 and so on.
func Machine() fakenode.Machine {
	return fakenode.Machine{Sockets: 1, NodesPerSocket: 1, CoresPerNode: cores, Threads: threadsPerCore, Adjacent: true}
}

// TwoNodes returns a machine with the same CPUs, of which 0-6 are in NUMA node 0 and 7-13 in node 1.
func TwoNodes() fakenode.Machine {
	return fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: cores, Threads: 1}
}

// HostOptions describes a compute host.
type HostOptions struct {
	// Name is that of the compute service, the hypervisor and the resource provider.
	Name string
	// Node, made from Machine, has Nova's config files, and gets the mirror.
	Node fakenode.Host
	// Definitions is LibvirtDefinitions if it is left out.
	Definitions string
	// Memory is also written into Node. If it is left out, Nova sees 16 GiB without
	// huge pages, and Node shows no memory at all.
	Memory Memory
	// HasTwoNodes says that Node is made from TwoNodes. Each has half of the 16 GiB, and Node shows that.
	HasTwoNodes bool
}

// Host is a compute host: a libvirt with its guests, and at times a nova-compute.
type Host struct {
	cloud *Cloud
	name  string
	node  fakenode.Host
	// scratch is for the copies of config files that Nova reads.
	scratch string

	// lifecycle orders the starts, stops and resource updates of nova-compute.
	lifecycle sync.Mutex

	// mu guards the rest. Whoever writes the mirror holds it from the question
	// to the driver onward, so that an older answer never replaces a newer one.
	mu      sync.Mutex
	mirror  *mirror
	running *run
}

// AddHost adds a host on which nova-compute has never run. It is mirrored until t ends.
func (c *Cloud) AddHost(t testing.TB, options HostOptions) *Host {
	t.Helper()
	h := &Host{
		cloud:   c,
		name:    options.Name,
		node:    options.Node,
		scratch: t.TempDir(),
		mirror:  newMirror(options.Node, cmp.Or(options.Definitions, LibvirtDefinitions)),
	}
	if options.Memory.TotalMiB > 0 {
		options.Memory.show(options.Node)
	}
	machine := arguments{
		Host: h.name, Nodes: 1, Cores: cores, Threads: threadsPerCore,
		MemoryMiB: cmp.Or(options.Memory.TotalMiB, defaultMemoryMiB), HugePages: options.Memory.HugePages,
	}
	if options.HasTwoNodes {
		machine.Nodes, machine.Threads = 2, 1
		options.Node.SetRAM(fakenode.RAM{Total: defaultMemoryMiB * ram.MiB, Nodes: 2})
	}
	if err := c.driver.do(t.Context(), "add_host", machine); err != nil {
		t.Fatalf("add host %s: %v", h.name, err)
	}
	t.Cleanup(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.mirror.isClosed = true
	})
	return h
}

// Name returns the name by which Nova and Placement know the host.
func (h *Host) Name() string { return h.name }

// SetOnline sets the online CPUs, for Nova and in the node's sysfs.
func (h *Host) SetOnline(ctx context.Context, cpus cpuset.CPUSet) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.cloud.driver.do(ctx, "set_online", arguments{Host: h.name, CPUs: cpus.List()}); err != nil {
		return err
	}
	h.mirror.setOnline(cpus)
	return h.syncLocked(ctx)
}

// Sync brings the mirror up to date. Every method here does that by itself, so
// it is needed only after a change through the public endpoints.
func (h *Host) Sync(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.syncLocked(ctx)
}

func (h *Host) syncLocked(ctx context.Context) error {
	domains, err := h.domains(ctx)
	if err != nil {
		return err
	}
	h.mirror.showGuests(domains)
	return nil
}

// synced returns the result of a change once the mirror shows it. A change that
// failed can have had effects too.
func (h *Host) synced(ctx context.Context, result error) error {
	return errors.Join(result, h.Sync(ctx))
}
