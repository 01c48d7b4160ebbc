package simulation

import (
	"fmt"
	"os"
	"slices"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/vswitch"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// switchSide is a node's Open vSwitch, whose one poll thread the edits move among the CPUs of pods and of Nova.
type switchSide struct {
	// vswitch is nil on a node without one.
	vswitch     *fakenode.Switch
	silentUntil time.Time
	// masks holds each that it has had.
	masks map[string]bool
	// maskWrites are those that have been checked, and failedMasks those that are recorded as rolled back.
	maskWrites  int
	failedMasks []vswitch.Failure
}

func (n *node) installSwitch(first settings) {
	w := n.world
	if n.counts || n.usesDefaults || !w.hasTrait("switch", 5) {
		return
	}
	n.vswitch = n.StartSwitch(ovs.FormatMask(cpuset.New(first.polled)))
	n.masks = map[string]bool{n.vswitch.Mask: true}
	if cpu := pick(w, 2, 3, 4, 5); cpu != first.polled && w.oneIn(4) {
		n.vswitch.Deaf = cpuset.New(cpu)
	}
	n.vswitch.Before = func(string) error {
		if n.step(); !w.isCalm && time.Now().Before(n.silentUntil) {
			w.sleep(2 * time.Second)
			return os.ErrDeadlineExceeded
		}
		return nil
	}
}

// polledFor returns the switch's pool under some settings.
func (n *node) polledFor(s settings) cpuset.CPUSet {
	if n.vswitch == nil {
		return cpuset.New()
	}
	return cpuset.New(s.polled)
}

// bootSwitch starts it a little after the agent. Some keep their database in /run.
func (n *node) bootSwitch() {
	w, boot := n.world, n.thisBoot
	if n.vswitch == nil || !n.vswitch.Polled().IsEmpty() {
		return
	}
	w.later(20*time.Second, func() {
		if boot.Err() == nil {
			n.vswitch.Set(pick(w, n.vswitch.Mask, ""))
			w.tell(n.name, "switch starts", n.vswitch.Mask)
			n.filesChanged()
		}
	})
}

// troubleSwitch has it hang for a while, or poll nothing on the CPU that is coming.
func (n *node) troubleSwitch() {
	switch w := n.world; {
	case n.vswitch == nil:
	case w.oneIn(2):
		w.tell(n.name, "switch hangs", "")
		n.silentUntil = time.Now().Add(w.upTo(4 * time.Minute))
	case !n.vswitch.Polled().Contains(n.coming.polled):
		n.vswitch.Deaf = cpuset.New(n.coming.polled)
	}
}

func (n *node) followSwitch(record vswitch.Record) {
	if len(record.Failed) > 0 && !slices.Contains(n.failedMasks, record.Failed[0]) {
		n.world.tell(n.name, "mask undone", record.Failed[0].Cause)
		n.isMending = true
	}
	n.failedMasks = record.Failed
}

// checkSwitch is the promise that a poll thread has its CPU to itself, and moves in the node's turn.
func (n *node) checkSwitch() {
	w, s := n.world, n.vswitch
	if s == nil || s.Mask == "" {
		return
	}
	if isWritten := s.Writes > n.maskWrites; isWritten && !n.masks[s.Mask] && n.needsTurn(s.Polled().Equals(n.polledFor(n.settings))) {
		w.tell(n.name, "mask", s.Mask)
		n.checkTurn("moves its poll thread")
	}
	n.masks[s.Mask], n.maskWrites = true, s.Writes
	if n.compute != nil && overlaps(s.Polled(), n.novasCPUs()) {
		w.fail(n.name, fmt.Sprintf("the poll thread spins on CPU %s, which is Nova's", s.Polled()))
	}
	for _, fence := range config.AllFences() {
		if n.promised[fence] && overlaps(s.Polled(), n.reach(fence)) {
			w.fail(n.name, fmt.Sprintf("the poll thread spins on CPU %s, which the %s fence has", s.Polled(), fence))
		}
	}
}

func (n *node) lacksMask(s settings) string {
	if n.vswitch != nil && !n.vswitch.Polled().Equals(n.polledFor(s)) {
		return "its switch polls on CPUs " + n.vswitch.Polled().String()
	}
	return ""
}
