package rollout

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

var errNoAccess = errors.New("the agent's credential cannot take Leases")

// CheckNode returns a finding if the Node is no longer closed, or could not be read and so
// may be paused. Only a node that need not coordinate may go on without its Node, and only
// while no API server answers.
func (t *Turn) CheckNode(ctx context.Context) error {
	l := t.Link
	if t.closed && l.Node != nil && !l.Node.Spec.Unschedulable && !kube.HasTaint(l.Node, nodeapi.ChangingTaint) {
		return code.CordonFailed.Error("the agent did not restart kubelet, because the Node takes new pods: someone has opened it again, or it could not be reached before",
			"The daemon tries again.")
	}
	if l.Node != nil || errors.Is(l.Fault, kube.ErrNoCredentials) || t.Settings.Override.Has(code.NodeUnknown) {
		return nil
	}
	isUp := kube.IsAnswer(l.Fault)
	if !isUp && l.API != nil {
		// One call that timed out does not show that the server is down.
		_, err := l.API.Slots(ctx, t.Settings.LeaseNamespace)
		isUp = kube.IsAnswer(err)
	}
	if !isUp && !t.mustCoordinate() {
		return nil
	}
	return code.NodeUnknown.Error("the Node cannot be read, so the agent cannot tell whether it is paused, and cannot keep new pods off it: "+l.Fault.Error(),
		"The daemon goes ahead once it can read the Node.")
}

// mustCoordinate spares only a person on the node, who has kubelet's credential.
func (t *Turn) mustCoordinate() bool {
	return t.Settings.MaxConcurrentRestarts > 0 && (t.Unattended || !t.Link.Credentials.IsKubelets)
}

// HasBegun reports whether it is the node's turn.
func (t *Turn) HasBegun() bool { return t.begun }

// HaltedBy returns the node whose slot has halted the rollout when this one asked for its turn, or "".
func (t *Turn) HaltedBy() string { return t.haltedBy }

// Begin asks for the node's turn, which it has unless a finding stops that.
func (t *Turn) Begin(ctx context.Context) finding.List {
	if t.Settings.MaxConcurrentRestarts == 0 || errors.Is(t.Link.Fault, kube.ErrNoCredentials) {
		t.begun = true
		return nil
	}
	err := t.Link.Fault
	if t.Link.Node != nil || t.Link.API != nil && kube.IsAnswer(err) {
		err = t.acquire(ctx)
	}
	if h, isHalt := errors.AsType[halt](err); isHalt {
		t.haltedBy = h.holder
	}
	if f, isFinding := errors.AsType[finding.Finding](err); isFinding {
		return finding.List{f}
	}
	isTyped := !t.Unattended && !t.Link.Credentials.InPod
	isAway := t.Link.Node == nil && !kube.IsAnswer(t.Link.Fault)
	switch {
	case err == nil:
		t.begun = true
		return nil
	case errors.Is(err, errNoAccess) && isTyped, isAway && !t.mustCoordinate():
		t.begun = true
		return finding.List{code.Uncoordinated.Warning("this change does not wait for other nodes: "+err.Error(), "Change a few nodes at a time. "+t.howToTakeTurns())}
	case errors.Is(err, errNoAccess):
		return finding.List{code.CannotTakeTurns.Error(err.Error(), t.howToTakeTurns()+" Or run apply on the node, or set maxConcurrentRestarts to 0 to let all nodes change at once.")}
	}
	// The rollout itself may be what took the API server down.
	return finding.List{code.WaitingForSlot.Error("cannot reach the Leases with which nodes take turns: "+err.Error(),
		"The daemon goes ahead once it can reach them. To go ahead regardless, set maxConcurrentRestarts to 0.")}
}

func (t *Turn) howToTakeTurns() string {
	if t.Link.Credentials.IsKubelets {
		return "To let units take turns, run once for the cluster: kubectl apply -k deploy/unit."
	}
	return "To let it take turns, give its credential the rights of deploy/daemonset/rbac.yaml, or remove the setting kubeconfig."
}

func (t *Turn) slots(namespace string) slots {
	return slots{api: t.Link.API, namespace: namespace, node: t.Link.NodeName, now: t.Host.Now}
}

// acquire takes a slot, and keeps it renewed.
func (t *Turn) acquire(ctx context.Context) error {
	s, limit := t.slots(t.Settings.LeaseNamespace), t.Settings.MaxConcurrentRestarts
	if old := t.Store.Turn.Slot; old != nil && old.Namespace != s.namespace {
		// The record has room for one slot. Nodes with these settings do not look at that one.
		if _, err := t.slots(old.Namespace).withOwn(ctx, t.release(ctx)); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	all, err := s.api.Slots(ctx, s.namespace)
	if err != nil {
		return asNoAccess(err, s.namespace)
	}
	t.Memory.sightings.see(all)
	// A node that halted the rollout goes first with the input that mends it. The
	// halt stays on its slot until that has worked.
	slot := s.own(all)
	if slot == nil {
		t.Store.Turn.Slot = nil
		t.Forgive()
	} else if !t.HasSlot() {
		t.Store.Turn.Failure = haltReason(slot)
	}
	if !t.HasFailed() {
		if slot, err = s.pick(ctx, all, limit, &t.Memory.sightings); err != nil {
			return err
		}
	}

	now := metav1.NewMicroTime(t.Host.Now())
	slot.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &s.node, AcquireTime: &now, RenewTime: &now, LeaseDurationSeconds: new(int32(slotDuration.Seconds())),
	}
	t.Store.Turn.Slot = &state.Slot{Namespace: s.namespace, Turn: turnID(slot), ReadyPods: t.readyPods()}
	if err := t.save(); err != nil {
		return err
	}
	_, err = s.api.PutSlot(ctx, slot)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && slot.ResourceVersion != "":
		return busy(limit)
	case err != nil:
		return asNoAccess(err, s.namespace)
	}
	t.stopRenewing = s.keepRenewed(ctx)
	return nil
}

func asNoAccess(err error, namespace string) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("%w in the namespace %s", errNoAccess, namespace)
	}
	return err
}

// Resume goes on with a turn that an earlier round has kept, whatever the other nodes
// have done since. If the slot is gone or out of reach, Begin must ask for the turn anew.
func (t *Turn) Resume(ctx context.Context) {
	if t.begun || !t.HasSlot() || t.Link.Node == nil {
		return
	}
	s := t.slots(t.Store.Turn.Slot.Namespace)
	found, err := s.withOwn(ctx, func(slot *coordinationv1.Lease) error {
		if renewed := slot.Spec.RenewTime; renewed != nil && s.now().Sub(renewed.Time).Abs() < renewEvery {
			return nil
		}
		return s.renew(ctx, slot)
	})
	if found && err == nil {
		t.begun, t.stopRenewing = true, s.keepRenewed(ctx)
	}
}

// StopRenewing lets the slot go stale. Unless the turn is ended in time, that halts the rollout.
func (t *Turn) StopRenewing() {
	if t.stopRenewing != nil {
		t.stopRenewing()
		t.stopRenewing = nil
	}
}

// End frees the node's slot, or halts the rollout with it, as the recorded result
// says. A credential that may not touch the slot leaves it to one that may.
// With keep, the slot stays for a later round to Resume.
func (t *Turn) End(ctx context.Context, keep bool) error {
	t.StopRenewing()
	if t.HasSlot() && t.Link.API != nil && (!keep || t.HasFailed()) {
		do := t.release(ctx)
		if t.HasFailed() {
			do = t.halt(ctx)
		}
		found, err := t.slots(t.Store.Turn.Slot.Namespace).withOwn(ctx, do)
		switch {
		case err != nil && !apierrors.IsForbidden(err):
			return err
		case err == nil && (!found || !t.HasFailed()):
			t.Store.Turn.Slot = nil
		}
	}
	if !t.IsOpen() {
		t.Forgive()
	}
	return t.save()
}

func (t *Turn) release(ctx context.Context) func(*coordinationv1.Lease) error {
	return func(slot *coordinationv1.Lease) error { return t.Link.API.DeleteSlot(ctx, slot) }
}

func (t *Turn) halt(ctx context.Context) func(*coordinationv1.Lease) error {
	return func(slot *coordinationv1.Lease) error {
		if haltReason(slot) == t.Store.Turn.Failure {
			return nil
		}
		metav1.SetMetaDataAnnotation(&slot.ObjectMeta, nodeapi.HaltedAnnotation, t.Store.Turn.Failure)
		_, err := t.Link.API.PutSlot(ctx, slot)
		return err
	}
}
