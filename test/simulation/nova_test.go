package simulation

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// novaSide is a node's nova-compute and its guests.
type novaSide struct {
	// compute is nil on a node without Nova, and controller unless it restarts the pod.
	compute    *fakenode.Compute
	controller *fakenode.Controller
	libvirt    *fakenode.Libvirt
	// sharedMoves says that pods trade CPUs with the shared set, and not with the dedicated one.
	sharedMoves    bool
	restartIsAsked bool
	// fatalSets are those with which nova-compute does not start, until the faults stop.
	fatalSets nodeapi.NovaCPUs
}

// installNova gives most nodes a nova-compute: as a pod or a unit, restarted by hand or not.
func (n *node) installNova() {
	w := n.world
	n.libvirt, n.sharedMoves = fakenode.NewLibvirt(n.Host), w.hasTrait("shared CPUs move", 2)
	n.libvirt.Before = func(string) error {
		n.step()
		if !w.isCalm && w.oneIn(20) {
			return errRefused
		}
		return nil
	}
	if w.hasTrait("no Nova", 3) {
		return
	}
	n.compute = &fakenode.Compute{Host: n.Host, Cluster: n.cluster, DiesOf: func(sets nodeapi.NovaCPUs) bool { return sets == n.fatalSets && !w.isCalm }}
	switch isPod, isAutomatic := w.oneIn(2), w.oneIn(2); {
	case isPod && isAutomatic:
		n.flags["nova"] = "true"
		n.controller = &fakenode.Controller{Compute: n.compute, Restarts: true, Replaced: func() {
			n.sawComputeTouched()
			w.later(20*time.Second, n.startCompute)
		}}
	case isPod:
		n.flags["nova"] = "true"
	default:
		n.flags["nova-config"], n.compute.File = novaFile, novaFile
		if isAutomatic {
			n.flags["nova-restart"] = "auto"
		}
	}
}

func (n *node) handover() nodeapi.Handover {
	return nodeapi.ParseHandover(n.cluster.Object.Annotations)
}

// restartUnit is systemd, on the agent's word.
func (n *node) restartUnit(ctx context.Context) error {
	n.sawComputeTouched()
	n.race()
	n.compute.Stop()
	n.world.sleep(n.world.upTo(10 * time.Second))
	// The job goes on if the agent dies.
	n.startCompute()
	return ctx.Err()
}

// race may build a guest at the last moment of the old nova-compute.
func (n *node) race() {
	if w := n.world; !w.isCalm && w.oneIn(5) {
		n.addGuest()
	}
}

// startCompute gives it its sets by the environment at once, or from its file once Python has started.
func (n *node) startCompute() {
	w, c := n.world, n.compute
	if c == nil || !n.isUp || c.Offered() == (nodeapi.NovaCPUs{}) {
		return
	}
	c.Start()
	w.tell(n.name, "nova-compute", fmt.Sprint(c.Running))
	if starts, boot := c.Starts, n.thisBoot; c.File != "" && c.Running == c.Offered() {
		w.after(time.Second, func() {
			if boot.Err() == nil && c.Starts == starts && c.Running != (nodeapi.NovaCPUs{}) {
				c.Running, c.RunningMemory = c.Offered(), c.OfferedMemory()
				n.check()
			}
		})
	}
	n.wakeController()
	n.check()
}

// mindCompute is an operator, who starts a nova-compute that is down, and restarts one when the agent asks.
func (n *node) mindCompute(o *outcome.Outcome) {
	isDue := func() bool { return n.compute.Running == (nodeapi.NovaCPUs{}) || o.Findings.Has("nova-restart-due") }
	if n.compute == nil || n.restartIsAsked || !isDue() {
		return
	}
	n.restartIsAsked = true
	n.world.later(30*time.Second, func() {
		n.restartIsAsked = false
		if isDue() {
			n.startCompute()
		}
	})
}

// wakeController has it answer soon.
func (n *node) wakeController() {
	if n.controller == nil {
		return
	}
	n.world.later(3*time.Second, func() {
		if n.isUp && time.Now().After(n.world.outage) {
			n.controller.Reconcile()
		} else {
			n.world.later(time.Minute, n.wakeController)
		}
	})
}

// silenceOpenStack keeps the controller from reaching it for a while.
func (n *node) silenceOpenStack() {
	if n.controller == nil {
		return
	}
	n.world.tell(n.name, "OpenStack away", "")
	n.controller.Obstacle = "OpenStack does not answer"
	n.world.later(5*time.Minute, func() {
		n.controller.Obstacle = ""
		n.wakeController()
	})
}

// spoilSets makes nova-compute fail with the sets that are coming.
func (n *node) spoilSets() {
	if n.compute != nil && n.compute.Running != n.setsFor(n.coming) {
		n.fatalSets = n.setsFor(n.coming)
	}
}

// addGuest is Nova, which builds from the sets that it started with. A request that was
// already scheduled gets through though the service is disabled.
func (n *node) addGuest() {
	w := n.world
	if n.compute == nil || n.controller != nil && n.controller.IsDisabled && w.oneIn(2) {
		return
	}
	guest := fakenode.Guest{Floats: layout.CPUs(n.compute.Running.Shared)}
	if free := layout.CPUs(n.compute.Running.Dedicated).Difference(n.guestCPUs()); !free.IsEmpty() && !n.sharedMoves {
		guest = fakenode.Guest{Pins: []int{pick(w, free.List()...)}, IsOff: w.oneIn(3)}
	}
	if guest.CPUs().IsEmpty() {
		return
	}
	guest.Memory = n.roomForGuest()
	w.tell(n.name, "guest", fmt.Sprint("on CPUs ", guest.CPUs()))
	built := n.libvirt.Build(guest)
	w.later(15*time.Minute, func() { n.libvirt.Delete(built) })
}

// moveGuest is libvirt, on the agent's word.
func (n *node) moveGuest(ctx context.Context, socket, uuid string, to func(cpuset.CPUSet) cpuset.CPUSet) error {
	n.world.tell(n.name, "guest moved", "")
	return n.libvirt.Redefine(ctx, socket, uuid, to)
}

// novasCPUs returns all that Nova is offered, runs with, or has guests on.
func (n *node) novasCPUs() cpuset.CPUSet {
	offered, running := n.compute.Offered(), n.compute.Running
	return layout.CPUs(strings.Join([]string{offered.Dedicated, offered.Shared, running.Dedicated, running.Shared}, ",")).Union(n.guestCPUs())
}

// guestCPUs returns where guests run, and where pinned ones would.
func (n *node) guestCPUs() cpuset.CPUSet {
	var all cpuset.CPUSet
	for _, g := range n.libvirt.Guests {
		if !g.IsOff || len(g.Pins) > 0 {
			all = all.Union(g.CPUs())
		}
	}
	return all
}

// stopNova is what a power cut does to it.
func (n *node) stopNova() {
	if n.compute != nil {
		n.compute.Stop()
	}
	for _, g := range n.libvirt.Guests {
		g.IsOff = true
	}
}
