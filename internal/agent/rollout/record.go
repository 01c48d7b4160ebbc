// Package rollout lets only a few nodes change at a time, and halts all of them
// once a change has gone wrong. A node's turn is its slot, its cordon and its
// result. One record holds all three and is saved before each write to the API
// server, so whoever comes next can end a turn whose agent has died.
//
// It also tells the cluster about the node: its annotations, its labels and Events.
package rollout

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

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
	// revision is the change that has waited for its stagger since then.
	revision string
	since    time.Time
}

// Turn is the node's part in a rollout, for one round. Its user holds state.ChangeLock.
type Turn struct {
	Host     *host.Host
	Store    *state.Store
	Link     *kube.Link
	Settings *config.Config
	Memory   *Memory
	Log      *slog.Logger

	// begun and cordoned say how far this round has come.
	begun, cordoned bool
	haltedBy        string
	stopRenewing    func()
	// readyPods were Ready when the Node was cordoned.
	readyPods map[types.UID]bool
	// due is when a staggered change may begin.
	due time.Time
}

func (t *Turn) save() error {
	if err := t.Store.Save(); err != nil {
		return state.WriteFailed(err)
	}
	return nil
}

// Record notes how a change ended, for the store's next write; nil says that all is well and runs as wanted.
// A turn in which nothing was touched records nothing.
func (t *Turn) Record(failed *state.Failure) {
	t.Store.Turn.Failure = ""
	if failed == nil || !t.IsOpen() {
		return
	}
	t.Store.Turn.Failure = fmt.Sprintf("revision %s was rolled back: %.500s", failed.Revision, failed.Cause)
	if cordon := t.Store.Turn.Cordon; cordon != nil {
		// Their controllers delete the pods that the change has cost, which must not pass for a drain.
		left := slices.DeleteFunc(slices.Clone(cordon.Pods), func(uid types.UID) bool { return slices.Contains(failed.LostPods, uid) })
		t.Store.Turn.Cordon = &state.Cordon{Pods: left}
	}
}

// IsOpen reports whether the node may have a slot or a cordon.
func (t *Turn) IsOpen() bool { return t.HasSlot() || t.Store.Turn.Cordon != nil }

// HasSlot reports whether the node may have a slot.
func (t *Turn) HasSlot() bool { return t.Store.Turn.Slot != nil }

// HasFailed reports whether the recorded result is a rollback.
func (t *Turn) HasFailed() bool { return t.Store.Turn.Failure != "" }

// Report returns the result of a turn whose slot is still there, or the zero value. On
// the Node, it tells the others to halt, or that they may take the slot over.
// A turn that is kept has no result yet, unless it has failed.
func (t *Turn) Report(isKept bool) nodeapi.TurnReport {
	// A turn of this round that has not failed still has pods to wait for.
	if !t.HasSlot() || t.Store.Turn.Slot.Turn == "" || (t.begun || isKept) && !t.HasFailed() {
		return nodeapi.TurnReport{}
	}
	return nodeapi.TurnReport{ID: t.Store.Turn.Slot.Turn, Failed: t.HasFailed()}
}

// Due returns when a staggered change may begin, or the zero time.
func (t *Turn) Due() time.Time { return t.due }
