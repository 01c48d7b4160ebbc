package agent

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/libvirt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/irq"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kthread"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/oomscore"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/podlimit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/vswitch"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// This is the one file of the loop that knows the parts.

// BuiltInParts lists the parts of a node. Within a phase, steps go in this order, so that
// Nova gets a CPU after the fences have let go of it. Kubelet comes first.
func BuiltInParts(a *Agent) []plan.Registered {
	var cgroups Systemd
	if a.Host.Live || a.Host.Exists(busSocket(a.Host)) {
		cgroups = a.Systemd
	}
	return []plan.Registered{
		plan.Register(&kubelet.Part{Systemd: a.Systemd, Healthy: a.Healthy}),
		plan.Register(fence.Part{Fence: config.FencePods, Systemd: cgroups}),
		plan.Register(fence.Part{Fence: config.FenceHost, Systemd: cgroups}),
		plan.Register(&kthread.Part{}),
		plan.Register(irq.Part{Tell: a.TellIRQBalance}),
		plan.Register(podlimit.Part{Systemd: cgroups}),
		plan.Register(&oomscore.Part{}),
		plan.Register(&vswitch.Part{Switch: a.Switch}),
		plan.Register(&nova.Part{Systemd: a.Systemd, Libvirt: a.Libvirt}),
	}
}

// Systemd is the host's systemd, whose connection can be dropped between changes.
type Systemd interface {
	change.Systemd
	distro.Systemd
	fence.Systemd
	podlimit.Systemd
	rollout.Launcher
	Close()
}

// Reach is how the parts act outside the host's files.
type Reach struct {
	Systemd Systemd
	// Healthy asks kubelet's health check.
	Healthy func(ctx context.Context, url string) error
	Libvirt nova.Libvirt
	Switch  vswitch.Switch
	// TellIRQBalance sends a command to its socket.
	TellIRQBalance func(ctx context.Context, socket, command string) (answer string, err error)
}

func realReach(systemd Systemd) Reach {
	return Reach{
		Systemd: systemd, Healthy: change.GetHealth, Switch: ovs.Client{},
		Libvirt: nova.Libvirt{Ping: libvirt.Ping, Move: libvirt.Move, Redefine: libvirt.Redefine}, TellIRQBalance: irq.Tell,
	}
}

func (r *round) newCensus(listPods func() ([]corev1.Pod, error)) *census.Census {
	c := census.New(r.Host, listPods)
	c.NovaNamespace = r.settings.NovaNamespace
	return c
}

// Audit checks where everything on the node may run against a layout, or for a mere guess against what the node runs with.
func (a *Agent) Audit(ctx context.Context, t *cpupool.Topology, l *layout.Layout) *audit.Report {
	defer a.Systemd.Close()
	r := a.newRound(a.readInput())
	// Without the state, every interrupt counts as movable.
	_ = r.readState()
	r.connectAsRecorded(ctx)
	r.link.ReadNode(ctx)
	return r.audit(ctx, t, l)
}

// audit takes a census of its own, which tells Nova's pods from a tenant's as the gates do.
func (r *round) audit(ctx context.Context, t *cpupool.Topology, l *layout.Layout) *audit.Report {
	store, _ := state.Open(r.Host)
	record, _ := state.OpenPart[irq.Record](store, irq.Part{}.Name())
	if l.Record.Guessed && store.Applied == nil {
		l = nil
	}
	return audit.Check(audit.Input{
		Host: r.Host, Census: r.newCensus(func() ([]corev1.Pod, error) { return r.listPods(ctx, true) }),
		Topology: t, Layout: l, Refused: record.Refused(), LeavesNovaAlone: r.settings.LeavesNovaAlone(),
	})
}
