package fakenode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// Guest is one of Nova's guests.
type Guest struct {
	// Pins holds the CPU of each virtual CPU of a pinned guest. Floats is where an unpinned one runs.
	Pins   []int
	Floats cpuset.CPUSet
	// VCPUs counts those of an unpinned guest, and is 1 if it is left out.
	VCPUs int
	// Emulator, if it is not empty, is where a pinned guest's other threads run.
	Emulator cpuset.CPUSet
	IsOff    bool
	// Memory is ordinary, unless HasPages puts it into pages of 1 GiB on NUMA node 0.
	Memory   ram.Bytes
	HasPages bool
	// Node, if it is set, gives the guest a NUMA topology, and binds its ordinary memory there.
	Node *int

	number int
}

// UUID returns Nova's name for the guest.
func (g *Guest) UUID() string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", g.number) }

// Name returns libvirt's name for the guest.
func (g *Guest) Name() string { return fmt.Sprintf("instance-%08x", g.number) }

// CPUs returns where any of its threads may run.
func (g *Guest) CPUs() cpuset.CPUSet { return cpuset.New(g.Pins...).Union(g.Floats, g.Emulator) }

// Libvirt is a host's guests, as definitions and as processes.
type Libvirt struct {
	Host Host
	// Dir holds the definitions.
	Dir    string
	Guests []*Guest
	// Before, if set, can fail or delay each call.
	Before func(call string) error

	built int
}

// NewLibvirt returns a libvirt without guests.
func NewLibvirt(h Host) *Libvirt {
	h.InstallLibvirt()
	return &Libvirt{Host: h, Dir: "/etc/libvirt/qemu"}
}

// InstallLibvirt gives the host the directory of libvirt's definitions.
func (h Host) InstallLibvirt() { h.Write("/etc/libvirt/qemu/networks/default.xml", "<network/>\n") }

// PID returns that of its process while it runs.
func (g *Guest) PID() int { return 10000 + 10*g.number }

// Build adds a guest.
func (l *Libvirt) Build(g Guest) *Guest {
	l.built++
	g.number = l.built
	l.Guests = append(l.Guests, &g)
	l.Update(&g)
	return &g
}

// Update brings a guest's definition and process in line with its fields.
func (l *Libvirt) Update(g *Guest) {
	l.define(g)
	l.Host.Kill(g.PID())
	if !g.IsOff {
		l.Host.Spawn(Process{PID: g.PID(), Cgroup: g.Cgroup(), Argv: []string{"qemu-kvm", "-name", "guest=" + g.Name(), "-uuid", g.UUID()}, Threads: g.threads()})
	}
	l.Host.Write(census.RunningDir+"/"+g.Name()+".pid", "")
	l.Host.Remove(census.RunningDir + "/" + g.Name() + ".pid")
}

// Cgroup returns that of its process.
func (g *Guest) Cgroup() string { return "/machine.slice/machine-qemu-" + g.Name() + ".scope" }

func (g *Guest) emulator() cpuset.CPUSet {
	if !g.Emulator.IsEmpty() {
		return g.Emulator
	}
	return cpuset.New(g.Pins...).Union(g.Floats)
}

func (g *Guest) threads() map[string]string {
	threads := map[string]string{"qemu-kvm": g.emulator().String(), "CPU 0/KVM": g.Floats.String()}
	for i, cpu := range g.Pins {
		threads[fmt.Sprintf("CPU %d/KVM", i)] = strconv.Itoa(cpu)
	}
	return threads
}

func (l *Libvirt) define(g *Guest) {
	tuning := fmt.Sprintf("<vcpu placement='static' cpuset='%s'>%d</vcpu>", g.Floats, cmp.Or(g.VCPUs, 1))
	if len(g.Pins) > 0 {
		tuning = fmt.Sprintf("<vcpu>%d</vcpu><numatune/><cputune>", len(g.Pins))
		for i, cpu := range g.Pins {
			tuning += fmt.Sprintf("<vcpupin vcpu='%d' cpuset='%d'/>", i, cpu)
		}
		tuning += fmt.Sprintf("<emulatorpin cpuset='%s'/></cputune>", g.emulator())
	}
	kiB := int64(g.Memory / ram.KiB)
	tuning += fmt.Sprintf("<memory unit='KiB'>%d</memory>", kiB)
	if g.HasPages {
		tuning += "<memoryBacking><hugepages><page size='1048576' nodeset='0'/></hugepages></memoryBacking>"
	}
	if g.HasPages || g.Node != nil {
		tuning += fmt.Sprintf("<numatune><memnode cellid='0' mode='strict' nodeset='%d'/></numatune><cpu><numa><cell id='0' memory='%d'/></numa></cpu>", ptr.Deref(g.Node, 0), kiB)
	}
	l.Host.Write(l.Dir+"/"+g.Name()+".xml", fmt.Sprintf("<domain><name>%s</name><uuid>%s</uuid>%s</domain>\n", g.Name(), g.UUID(), tuning))
}

// Delete removes a guest.
func (l *Libvirt) Delete(g *Guest) {
	l.Guests = slices.DeleteFunc(l.Guests, func(other *Guest) bool { return other == g })
	l.Host.Remove(l.Dir + "/" + g.Name() + ".xml")
	l.Host.Kill(g.PID())
}

func (l *Libvirt) call(ctx context.Context, name string) error {
	if l.Before != nil {
		err := l.Before(name)
		// A call that outlasts its context gives no answer of its own.
		return cmp.Or(ctx.Err(), err)
	}
	return ctx.Err()
}

// Ping is for nova.Libvirt.
func (l *Libvirt) Ping(ctx context.Context, _ string) error { return l.call(ctx, "ping") }

// Move is for nova.Libvirt. It fails the test for a guest without a NUMA topology, whose pins Nova would never rewrite.
func (l *Libvirt) Move(ctx context.Context, _, uuid string, to func(cpuset.CPUSet) cpuset.CPUSet) error {
	return l.change(ctx, uuid, to, func(g *Guest) {
		if !g.HasPages && g.Node == nil {
			l.Host.t.Errorf("the guest %s was given pins", uuid)
		}
		l.Update(g)
	})
}

// Redefine is for nova.Libvirt. It leaves the guest's threads where they are.
func (l *Libvirt) Redefine(ctx context.Context, _, uuid string, to func(cpuset.CPUSet) cpuset.CPUSet) error {
	return l.change(ctx, uuid, to, l.define)
}

// change fails the test for a pinned guest.
func (l *Libvirt) change(ctx context.Context, uuid string, to func(cpuset.CPUSet) cpuset.CPUSet, show func(*Guest)) error {
	if err := l.call(ctx, "move"); err != nil {
		return err
	}
	for _, g := range l.Guests {
		if g.UUID() != uuid {
			continue
		}
		if len(g.Pins) > 0 {
			l.Host.t.Errorf("the pinned guest %s was touched", uuid)
			return nil
		}
		g.Floats = to(g.Floats)
		show(g)
	}
	return nil
}
