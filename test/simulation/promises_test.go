package simulation

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/stored"
)

// history is what the checks know of a node. It comes from the fakes and from the
// journals, and never from the rollout's own record, which is under test.
type history struct {
	// isChanging says that kubelet was touched for a change that is still open.
	isChanging bool
	// isHandingOver says that nova-compute was restarted for a handover that is still open.
	isHandingOver bool
	// failedHandover is the ID of the last one that was rolled back.
	failedHandover string
	// hasFailed says that a change was rolled back, and that nobody has mended or waived that.
	hasFailed bool
	failedAt  time.Time
	// lastValid are the settings that are in force, and changedUnder those of the last restart.
	lastValid, changedUnder settings
	// isMending says that the node has held its slot ever since a rollback, and so may go first.
	isMending bool
	// isStale says that the state file has been written since it was last looked at.
	isStale bool

	slotWritten, slotTaken time.Time
	slotID                 time.Time
	lastFacts              string
	lastStatus             nodeapi.Status
}

func (n *node) slot() (coordinationv1.Lease, bool) {
	for _, slot := range n.world.server.Leases {
		if rollout.Holder(&slot) == n.name {
			return slot, true
		}
	}
	return coordinationv1.Lease{}, false
}

func (n *node) sawSlotWritten() {
	n.slotWritten = time.Now()
	if slot, held := n.slot(); held && !slot.Spec.AcquireTime.Time.Equal(n.slotID) {
		n.slotID, n.slotTaken = slot.Spec.AcquireTime.Time, time.Now()
		n.world.tell(n.name, "turn", slot.Name)
		if earlier := n.world.holders[slot.Name]; earlier != nil && earlier != n && earlier.reportsTurn() {
			n.world.tell(n.name, "slot taken over", "from "+earlier.name)
		}
		n.world.holders[slot.Name] = n
		n.ambush()
	}
}

func (n *node) reportsTurn() bool {
	return n.killDaemon == nil && nodeapi.ParseTurnReport(n.cluster.Object.Annotations).ID != ""
}

// noteHalt follows every call to the API server and every event.
func (w *world) noteHalt() {
	switch isShown := w.server.Halted() != ""; {
	case !isShown:
		w.haltShown = time.Time{}
	case w.haltShown.IsZero():
		w.haltShown = time.Now()
	}
}

// check follows every step on the node.
func (n *node) check() {
	if n.systemd == nil || n.world.ctx.Err() != nil {
		return
	}
	n.followJournal()
	n.checkCPUs()
	n.checkMemory()
	n.checkFences()
	n.checkSwitch()
	n.followDropIn()
	n.checkClosure()
}

func (n *node) followJournal() {
	if n.isStale {
		n.isStale = false
		s := n.state()
		n.followChoice(s)
		if s.Applied != nil {
			n.followRevision(s.Applied.Revision)
		}
		n.followFence("records", s.Parts.PodsFence.CPUs)
		n.followSwitch(s.Parts.Switch)
		n.followKubelet(s.Parts.Kubelet)
		n.followHandover(s.Parts.Nova.Handover)
	}
	if !n.settings.invalid {
		n.lastValid = n.settings
	}
	if n.hasFailed && !n.isChanging && (n.runsWith(n.settings) || n.yieldsToCanary()) {
		n.hasFailed = false
	}
}

func (n *node) state() stored.State {
	s, err := stored.Parse(n.Read(state.Path))
	if err != nil {
		n.world.fail(n.name, "its state cannot be read: "+err.Error())
	}
	return s
}

func (n *node) followKubelet(record kubelet.Record) {
	n.isChanging = n.isChanging && record.Journal != nil
	if failed := record.Failed; failed != nil && !failed.Time.Equal(n.failedAt) {
		n.world.tell(n.name, "rollback", failed.Cause)
		n.hasFailed, n.isMending, n.failedAt = true, true, failed.Time
	}
}

func (n *node) followHandover(h *nova.Handover) {
	n.isHandingOver = n.isHandingOver && h != nil
	if h != nil && h.HasFailed && h.ID != n.failedHandover {
		n.world.tell(n.name, "handover undone", "")
		n.isMending, n.failedHandover = true, h.ID
	}
}

// runsWith reports whether kubelet has what the settings ask for, or may have what those before an invalid one did.
func (n *node) runsWith(s settings) bool {
	hasPool := n.podCPUs.Equals(n.podsFor(s)) || n.world.reserve == config.ReserveCount && n.podCPUs.Size() == s.forPods
	return s.invalid || n.systemd.Config != nil && !s.fatal && hasPool
}

// checkCPUs is the promise that no CPU is both the pods' and Nova's.
func (n *node) checkCPUs() {
	forPods := n.podCPUs
	if n.compute == nil || !n.isAdopted {
		return
	}
	if forPods.Size() == cpus {
		// Kubelet was started with someone else's file, which reserves nothing.
		return
	}
	offered, running, guests := n.compute.Offered(), n.compute.Running, n.guestCPUs()
	facts := fmt.Sprintf("pods have %s, and Nova is offered %v, runs with %v and has guests on %s", forPods, offered, running, guests)
	if facts == n.lastFacts {
		return
	}
	n.lastFacts = facts
	for _, list := range []string{offered.Dedicated, offered.Shared, running.Dedicated, running.Shared, guests.String()} {
		if twice := forPods.Intersection(layout.CPUs(list)); !twice.IsEmpty() {
			n.world.fail(n.name, fmt.Sprintf("CPUs %s are promised twice: %s", twice, facts))
		}
	}
}

// sawKubeletTouched checks the promises of the rollout, as an agent stops or restarts kubelet.
func (n *node) sawKubeletTouched() {
	w := n.world
	if n.check(); n.isChanging || !n.isUp || n.killDaemon == nil {
		return
	}
	w.tell(n.name, "restart", "")
	n.isChanging, n.changedUnder = true, n.lastValid
	n.checkTurn("restarts kubelet")
	onDisk, _ := n.systemd.OnDisk()
	switch {
	case !n.cluster.IsClosed():
		w.fail(n.name, "it restarts kubelet while its Node takes new pods")
	case n.flags["override"] == "" && onDisk.CPU().Allocatable(span(0, cpus-1)) < cpupool.Millicores(1000*n.jobs()):
		w.fail(n.name, "it restarts kubelet with too little room for its pods")
	}
}

// sawComputeTouched checks them as nova-compute is restarted without a person.
func (n *node) sawComputeTouched() {
	w := n.world
	w.tell(n.name, "handover", "")
	n.followJournal()
	n.isHandingOver = n.state().Parts.Nova.Handover != nil
	if _, hasSlot := n.slot(); !hasSlot && n.isHandingOver {
		w.fail(n.name, "it restarts nova-compute without a slot")
	} else if busy := w.busy(); len(busy) > w.budget {
		w.fail(n.name, fmt.Sprintf("%v are changing or have rolled back, which is over the budget", busy))
	}
}

// busy names the nodes that count against maxConcurrentRestarts.
func (w *world) busy() []string {
	var names []string
	for _, n := range w.nodes {
		n.followJournal()
		if n.isChanging || n.isHandingOver || n.hasFailed {
			names = append(names, n.name)
		}
	}
	return names
}

// lacks returns why the node has not settled on the settings, or "".
func (n *node) lacks(s settings) string {
	object := n.cluster.Object
	switch {
	case !n.isUp || !n.runsWith(s):
		return "kubelet does not run with the pools"
	case n.compute != nil && (n.compute.Offered() != n.setsFor(s) || n.compute.Running != n.setsFor(s)):
		return fmt.Sprintf("Nova is offered %v, and runs with %v", n.compute.Offered(), n.compute.Running)
	case n.handover().Step != "" || n.controller != nil && n.controller.IsDisabled:
		return "its handover has not ended"
	case n.status().State != nodeapi.Applied || !strings.Contains(object.Annotations[nodeapi.ReservationAnnotation], fmt.Sprintf(`"defaultPool":"%d"`, s.forPods)):
		return "the Node does not show the pools"
	case n.cluster.IsClosed():
		return "it takes no pods"
	case n.guards > 0 || n.Attach(nil).Exists(state.GuardProgram):
		return "its guard is left"
	}
	return cmp.Or(n.lacksMemory(s), n.lacksFences(s), n.lacksMask(s))
}
