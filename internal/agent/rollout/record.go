// Package rollout lets only a few nodes change at a time, and halts all of them
// once a change has gone wrong. A node's turn is its slot, its cordon and its
// result. One record holds all three and is saved before each write to the API
// server, so whoever comes next can end a turn whose agent has died.
package rollout

import (
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const recordVersion = 1

// record is the content of state.TurnPath.
type record struct {
	Version int `json:"version"`
	// Coordinators are the kubeconfigs that have used the slots. None of them goes
	// ahead without one again, whatever the API server says.
	Coordinators []string `json:"coordinators,omitempty"`
	// Slot and Cordon are set for as long as the node may have one.
	Slot   *slotRecord   `json:"slot,omitempty"`
	Cordon *cordonRecord `json:"cordon,omitempty"`
	// Failure is why the node's last change was rolled back. It halts the rollout,
	// and stays until a change works or a person deletes the slot.
	Failure string `json:"failure,omitempty"`
	// NodeName and Kubeconfig lead the rollback guard to the Node, with kubelet's credential.
	NodeName   string `json:"nodeName,omitempty"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

func (r record) Format() int { return r.Version }

type slotRecord struct {
	Namespace string `json:"namespace"`
	// Turn is the slot's turnID.
	Turn string `json:"turn,omitempty"`
}

type cordonRecord struct {
	// Pods are those that a drain would have evicted when the cordon began.
	Pods []types.UID `json:"pods,omitempty"`
}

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
	Link     *kube.Link
	Settings *config.Config
	Memory   *Memory
	Log      *slog.Logger

	record record
	file   *state.Versioned[record]
	// begun and cordoned say how far this round has come.
	begun, cordoned bool
	haltedBy        string
	stopRenewing    func()
	// readyPods were Ready when the Node was cordoned.
	readyPods map[types.UID]bool
	// due is when a staggered change may begin.
	due time.Time
}

// Open reads the record.
func (t *Turn) Open(s state.State) error {
	t.record = record{Version: recordVersion}
	// Before the file is read, so that taking the slot over is no change to save; and after, in case there is one.
	t.adopt(s)
	var err error
	t.file, err = state.OpenVersioned(t.Host, state.TurnPath, &t.record)
	t.adopt(s)
	return err
}

// adopt takes over the slot of an earlier agent, which kept only its namespace, in the state.
func (t *Turn) adopt(s state.State) {
	if s.SlotNamespace != "" && !t.HasSlot() {
		t.record.Slot = &slotRecord{Namespace: s.SlotNamespace}
		if s.Failed != nil {
			t.record.Failure = describe(s.Failed)
		}
	}
}

// SlotNamespace returns where the node may have a slot, or "".
func (t *Turn) SlotNamespace() string { return ptr.Deref(t.record.Slot, slotRecord{}).Namespace }

func (t *Turn) save() error {
	if err := t.file.Save(); err != nil {
		return state.WriteFailed(err)
	}
	return nil
}

// Record notes how a change ended; nil says that kubelet is well and runs as wanted.
// A turn in which kubelet was never touched records nothing.
func (t *Turn) Record(failed *state.Failure) error {
	t.record.Failure = ""
	if failed != nil && t.IsOpen() {
		t.record.Failure = describe(failed)
	}
	return t.save()
}

func describe(failed *state.Failure) string {
	return fmt.Sprintf("revision %s was rolled back: %.500s", failed.Revision, failed.Cause)
}

// IsOpen reports whether the node may have a slot or a cordon.
func (t *Turn) IsOpen() bool { return t.HasSlot() || t.record.Cordon != nil }

// HasSlot reports whether the node may have a slot.
func (t *Turn) HasSlot() bool { return t.record.Slot != nil }

// HasFailed reports whether the recorded result is a rollback.
func (t *Turn) HasFailed() bool { return t.record.Failure != "" }

// Report returns the result of a turn whose slot is still there, or the zero value. On
// the Node, it tells the others to halt, or that they may take the slot over.
// A turn that is kept has no result yet, unless it has failed.
func (t *Turn) Report(isKept bool) nodeapi.TurnReport {
	// A turn of this round that has not failed still has pods to wait for.
	if !t.HasSlot() || t.record.Slot.Turn == "" || (t.begun || isKept) && !t.HasFailed() {
		return nodeapi.TurnReport{}
	}
	return nodeapi.TurnReport{ID: t.record.Slot.Turn, Failed: t.HasFailed()}
}

// Contact returns the Node's name and kubelet's kubeconfig, as of the last cordon.
func (t *Turn) Contact() (nodeName, kubeconfig string) { return t.record.NodeName, t.record.Kubeconfig }

// Due returns when a staggered change may begin, or the zero time.
func (t *Turn) Due() time.Time { return t.due }
