package nova

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/libvirt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Libvirt reaches the host's libvirt at a socket. Each call has a time limit of its own.
type Libvirt struct {
	Ping func(ctx context.Context, socket string) error
	// Move pins each thread of a guest to the CPUs that to returns for its present ones. Redefine changes only
	// the guest's stored definition, and adds no pin.
	Move, Redefine func(ctx context.Context, socket, uuid string, to func(now cpuset.CPUSet) cpuset.CPUSet) error
}

// mayMove reports whether the agent moves a guest's threads by itself. Nova records
// no CPUs for an unpinned guest, so nothing in its books changes. A guest that is, or
// could be, pinned is never touched.
func (o *Observed) mayMove(g guest) bool {
	couldBePinned := !g.IsUnpinned && slices.ContainsFunc(g.VCPUs, func(l census.CPUList) bool { return l.CPUs.Size() == 1 })
	return o.isAutomatic() && o.Host.Live && g.IsNovas && g.PID != 0 && g.UUID != "" && g.pins.IsEmpty() && !couldBePinned &&
		!slices.ContainsFunc(g.VCPUs, func(l census.CPUList) bool { return o.place(g, l.CPUs, o.offered.shared).IsEmpty() })
}

// place returns where Nova would put a thread under a shared set: on all of it, or for
// a guest with a NUMA topology on the part that is near its memory.
func (o *Observed) place(g guest, now, shared cpuset.CPUSet) cpuset.CPUSet {
	if !g.HasNUMA {
		return shared.Intersection(o.Topology.Online)
	}
	var near cpuset.CPUSet
	for _, cpus := range o.nodesOf(g, now) {
		near = near.Union(cpus)
	}
	return shared.Intersection(near)
}

// destination returns where a thread is to run. One that someone has narrowed within the shared set stays.
func (o *Observed) destination(g guest, now cpuset.CPUSet) cpuset.CPUSet {
	online, to := now.Intersection(o.Topology.Online), o.place(g, now, o.offered.shared)
	hadWholeSet := o.record.Handover != nil && online.Equals(o.place(g, now, o.before.shared))
	if to.IsEmpty() || online.Equals(to) || online.IsSubsetOf(o.offered.shared) && !hadWholeSet {
		return now
	}
	return to
}

// moveSteps moves floating guests onto the shared set, once nova-compute builds new ones there.
func (o *Observed) moveSteps() []plan.Step {
	if o.isCalm || o.was.Unsettled || !o.hasOffered() {
		return nil
	}
	guests := o.guestsThat(func(g guest) bool {
		return o.mayMove(g) && slices.ContainsFunc(slices.Concat(g.VCPUs, g.Helpers), func(now census.CPUList) bool { return !o.destination(g, now.CPUs).Equals(now.CPUs) })
	})
	if len(guests) == 0 {
		return nil
	}
	return []plan.Step{{
		ID: "nova: move to " + o.offered.shared.String(), Frees: o.leaving(),
		Summary: fmt.Sprintf("move guests onto the shared CPUs %s: %s", o.offered.shared, describe(guests, noCPUs)),
		Do:      func(ctx context.Context) error { return o.move(ctx, guests) },
	}}
}

// move goes on past a guest that libvirt refuses, and returns the first error.
func (o *Observed) move(ctx context.Context, guests []guest) error {
	var first error
	for _, g := range guests {
		err := o.moveGuest(ctx, g)
		if errors.Is(err, context.DeadlineExceeded) {
			// A libvirt that hangs would do so for each of them.
			return moveFailed(err)
		}
		if err != nil {
			err = moveFailed(err)
		} else {
			err = o.checkMoved(g)
		}
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		o.Log.Info("moved a guest onto the shared set", "uuid", g.UUID, "cpus", o.offered.shared.String())
	}
	return first
}

// moveGuest leaves the guest with what Nova rewrites at a migration: pins if it has a NUMA topology, and otherwise none.
func (o *Observed) moveGuest(ctx context.Context, g guest) error {
	to := func(now cpuset.CPUSet) cpuset.CPUSet { return o.destination(g, now) }
	if g.HasNUMA {
		return o.part.Libvirt.Move(ctx, o.socket(), g.UUID, to)
	}
	// Its threads follow at once, and do not wait for libvirt. The definition holds its CPUs until that has changed too.
	process, err := o.Census.Again().Process(g.PID).Get()
	if process != nil && err == nil && slices.Contains(process.Argv(), g.UUID) {
		err = libvirt.MoveThreads(o.Host, process, to)
	}
	if err != nil {
		return fmt.Errorf("move guest %s: %w", g.UUID, err)
	}
	return o.part.Libvirt.Redefine(ctx, o.socket(), g.UUID, to)
}

// checkMoved looks at the threads themselves, since libvirt reports no error for one that it leaves behind.
func (o *Observed) checkMoved(g guest) error {
	process, err := o.Census.Again().Process(g.PID).Get()
	var now *census.Guest
	if process != nil {
		now, err = process.Guest().Get()
	}
	if err != nil {
		return plan.Unseen(fmt.Sprintf("whether guest %q has moved", g.ID()), err)
	} else if now == nil {
		// It has ended meanwhile.
		return nil
	}
	if left := now.CPUs().Intersection(o.Topology.Online).Difference(o.offered.shared); !left.IsEmpty() {
		return code.GuestMoveFailed.Error(fmt.Sprintf("libvirt has left threads of guest %q on CPUs %s", g.ID(), left),
			"Libvirt moves all threads only if it has the cpuset cgroup controller. Hard-reboot or migrate the guest.")
	}
	return nil
}

// checkLibvirt keeps Nova from giving up shared CPUs whose guests could not follow.
func (o *Observed) checkLibvirt(ctx context.Context, shared cpuset.CPUSet) error {
	if !slices.ContainsFunc(o.floatingOutside(shared), o.mayMove) {
		return nil
	}
	if err := o.part.Libvirt.Ping(ctx, o.socket()); err != nil {
		return moveFailed(err)
	}
	return nil
}

func moveFailed(err error) finding.Finding {
	return code.GuestMoveFailed.Error("cannot move floating guests: "+err.Error(),
		"Check that libvirt has its socket in the host's /run/libvirt, and that the agent has this version's systemd unit. The daemon tries again.")
}

// socket returns the local name of the socket of libvirt's QEMU daemon, or of the one daemon that older hosts have.
func (o *Observed) socket() string {
	h, name := o.Host, "/run/libvirt/virtqemud-sock"
	if !h.Exists(name) {
		name = "/run/libvirt/libvirt-sock"
	}
	// A path that cannot be resolved fails at the first call, with its name in the error.
	local, _ := h.Path(name)
	return cmp.Or(local, h.Root+name)
}
