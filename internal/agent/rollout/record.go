// Package rollout lets only a few nodes change at a time, and halts all of them
// once a change has gone wrong. A node's turn is its slot, its closed Node and its
// result. One record holds all three and is saved before each write to the API
// server, so whoever comes next can end a turn whose agent has died.
//
// It also tells the cluster about the node: its annotations, its labels and Events.
//
// Each agent times a slot from when it last saw the Lease change, so the nodes' clocks need not agree. A silent holder's slot
// is reused only if its guard has reported that the turn did no harm. Binding the rights to system:nodes would not work,
// because the API server lets a kubelet write no taint, and no Lease but its heartbeat.
package rollout

import (
	"fmt"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Memory is what a process knows of the rollout from one round to the next.
type Memory struct {
	sightings Sightings
}

// Turn is the node's part in a rollout, for one round. Its user holds state.ChangeLock.
type Turn struct {
	Host     *host.Host
	Store    *state.Store
	Link     *kube.Link
	Settings *config.Config
	Memory   *Memory
	Log      *slog.Logger
	// Unattended says that no person is asking.
	Unattended bool

	// begun and closed say how far this round has come.
	begun, closed bool
	haltedBy      string
	stopRenewing  func()
}

func (t *Turn) save() error {
	if err := t.Store.Save(); err != nil {
		return state.WriteFailed(err)
	}
	return nil
}

// Fail notes a rollback, for the store's next write.
func (t *Turn) Fail(failed *state.Failure) {
	t.Forgive()
	t.setReadyPods(nil)
	if !t.IsOpen() {
		return
	}
	t.Store.Turn.Failure = fmt.Sprintf("revision %s was rolled back: %.500s", failed.Revision, failed.Cause)
	if closure := t.Store.Turn.Closure; closure != nil {
		// Their controllers delete the pods that the change has cost, which must not pass for a drain.
		left := slices.DeleteFunc(slices.Clone(closure.Pods), func(uid types.UID) bool { return slices.Contains(failed.LostPods, uid) })
		t.Store.Turn.Closure = &state.Closure{Namespace: closure.Namespace, Pods: left}
	}
}

// Mend notes that the node runs as a revision wants. That ends its halt, unless this very revision has cost pods their readiness.
func (t *Turn) Mend(revision string) {
	if !t.hasCostReadiness(revision) {
		t.Forgive()
	}
}

// Forgive ends the node's halt with the end of its turn.
func (t *Turn) Forgive() { t.Store.Turn.Failure, t.Store.Turn.UnreadyUnder = "", "" }

// IsOpen reports whether the node may have a slot or a closed Node.
func (t *Turn) IsOpen() bool { return t.HasSlot() || t.Store.Turn.Closure != nil }

// HasSlot reports whether the node may have a slot.
func (t *Turn) HasSlot() bool { return t.Store.Turn.Slot != nil }

// HasFailed reports whether the recorded result halts the rollout.
func (t *Turn) HasFailed() bool { return t.Store.Turn.Failure != "" }

// Report returns the result of a turn whose slot is still there, or the zero value. On
// the Node, it tells the others to halt, or that they may take the slot over.
// A turn that is kept has no result yet, unless it has failed.
func (t *Turn) Report(isKept bool) nodeapi.TurnReport {
	// A turn of this round that has not failed is about to free its slot.
	if !t.HasSlot() || t.Store.Turn.Slot.Turn == "" || (t.begun || isKept) && !t.HasFailed() {
		return nodeapi.TurnReport{}
	}
	return nodeapi.TurnReport{ID: t.Store.Turn.Slot.Turn, Failed: t.HasFailed()}
}
