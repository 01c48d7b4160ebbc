package agent_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// Node R with both of Nova's pools, and the same after a core has gone from one of them to pods.
const (
	poolsBoth          = `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-5,12-13", "vm-shared": "6-7,14-15"}`
	poolsLessDedicated = `{"platform": "0,8", "default": "1-4,9-12", "vm": "5,13", "vm-shared": "6-7,14-15"}`
	poolsLessShared    = `{"platform": "0,8", "default": "1-3,6,9-11,14", "vm": "4-5,12-13", "vm-shared": "7,15"}`
)

var (
	setsBoth          = nodeapi.NovaCPUs{Dedicated: "4-5,12-13", Shared: "6-7,14-15"}
	setsLessDedicated = nodeapi.NovaCPUs{Dedicated: "5,13", Shared: "6-7,14-15"}
	setsLessShared    = nodeapi.NovaCPUs{Dedicated: "4-5,12-13", Shared: "7,15"}
)

// form is how nova-compute runs, and who restarts it.
type form string

const (
	unitByHand form = "a unit that a person restarts"
	unitAuto   form = "a unit that the agent restarts"
	podByHand  form = "a pod that a person restarts"
	podAuto    form = "a pod that the controller restarts"
)

var automatic = []form{unitAuto, podAuto}

// novaRig is a rig in a fleet, with a nova-compute that has settled on poolsBoth.
type novaRig struct {
	*rig
	compute *fakenode.Compute
	libvirt *fakenode.Libvirt
	// controller is nil for a unit.
	controller *fakenode.Controller
	settings   []string
	// meanwhile, if set, is called at each of the agent's calls to the API server.
	meanwhile func()
}

func runNova(t *testing.T, name string, forms []form, test func(*testing.T, *novaRig)) {
	t.Helper()
	for _, f := range forms {
		run(t, name+"/"+string(f), func(t *testing.T, r *rig) { test(t, newNovaRig(r, f)) })
	}
}

// wireNova gives a rig a nova-compute that has yet to start.
func wireNova(r *rig, f form) *novaRig {
	n := &novaRig{rig: r, compute: &fakenode.Compute{Host: r.Host, Cluster: r.cluster}, libvirt: fakenode.NewLibvirt(r.Host)}
	switch f {
	case unitByHand:
		n.compute.File, n.settings = novaFile, []string{toNovaFile}
	case unitAuto:
		n.compute.File, n.settings = novaFile, []string{toNovaFile, "nova-restart=auto"}
	case podByHand, podAuto:
		n.controller, n.settings = &fakenode.Controller{Compute: n.compute, Restarts: f == podAuto}, []string{"nova=true"}
	}
	n.settings = append(n.settings, "verify-timeout=30s")
	r.mayLease = true
	r.equip = func(a *agent.Agent) {
		a.Libvirt = nova.Libvirt{Ping: n.libvirt.Ping, Move: n.libvirt.Move, Redefine: n.libvirt.Redefine}
		a.Systemd = fakenode.SystemdWithCompute{Systemd: r.systemd, RestartCompute: func(context.Context) error {
			n.compute.Start()
			return nil
		}}
	}
	r.cluster.Before = func(string) error {
		if n.meanwhile != nil {
			n.meanwhile()
		}
		if n.controller != nil {
			n.controller.Reconcile()
		}
		return nil
	}
	return n
}

func newNovaRig(r *rig, f form) *novaRig {
	n := wireNova(r, f)
	r.must(n.edit(poolsBoth))
	n.compute.Start()
	time.Sleep(time.Minute)
	r.must(n.again())
	n.wantDone(setsBoth, "6")
	n.compute.Starts, r.systemd.Starts = 1, 0
	return n
}

// edit changes the pools, and applies them.
func (n *novaRig) edit(pools string) *outcome.Outcome {
	n.Write(config.DefaultFacts, pools)
	return n.again()
}

func (n *novaRig) again() *outcome.Outcome { return n.apply(n.settings...) }

// onceOffered does something once, when Nova has just been offered some sets.
func (n *novaRig) onceOffered(sets nodeapi.NovaCPUs, do func()) {
	n.meanwhile = func() {
		if n.compute.Offered() == sets {
			n.meanwhile = nil
			do()
		}
	}
}

func (n *novaRig) wantSets(want nodeapi.NovaCPUs) {
	n.t.Helper()
	if n.compute.Offered() != want || n.compute.Running != want {
		n.t.Errorf("Nova is offered %v and runs with %v, want %v", n.compute.Offered(), n.compute.Running, want)
	}
}

// wantIdle checks that the node keeps nothing of a turn.
func (n *novaRig) wantIdle() {
	n.t.Helper()
	n.wantClosed(false)
	n.wantEnabled()
	if slots := n.cluster.Server.Leases; len(slots) > 0 {
		n.t.Errorf("slots are left: %v", slots)
	}
}

func (n *novaRig) wantEnabled() {
	n.t.Helper()
	if n.controller != nil && n.controller.IsDisabled {
		n.t.Error("the compute service is disabled")
	}
}

func (n *novaRig) wantDone(sets nodeapi.NovaCPUs, allocatable string) {
	n.t.Helper()
	n.wantSets(sets)
	n.wantRunning(allocatable)
	n.wantState(nodeapi.Applied)
	n.wantHandover("")
	n.wantIdle()
}

func (n *novaRig) wantHalt(text string) {
	n.t.Helper()
	n.wantState(nodeapi.RolledBack)
	n.wantEnabled()
	if got := n.cluster.Server.Halted(); !strings.Contains(got, text) {
		n.t.Errorf("the rollout has halted for %q, want %q", got, text)
	}
}

func (n *novaRig) wantFloats(g *fakenode.Guest, want string) {
	n.t.Helper()
	if g.Floats.String() != want {
		n.t.Errorf("the guest floats over %s, want %s", g.Floats, want)
	}
}

func (n *novaRig) buildFloating() *fakenode.Guest {
	return n.libvirt.Build(fakenode.Guest{Floats: layout.CPUs(n.compute.Running.Shared)})
}
