package rollout

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

var errNoAccess = errors.New("the agent's credential cannot take Leases")

// CheckNode returns a finding if the Node has lost its cordon, or could not be read and so
// may be paused. Only a node that never coordinates may go on without its Node, and only
// while no API server answers.
func (t *Turn) CheckNode(ctx context.Context) error {
	l := t.Link
	if t.cordoned && l.Node != nil && !l.Node.Spec.Unschedulable {
		return code.CordonFailed.Error("the agent did not restart kubelet, because the Node is not cordoned: someone has uncordoned it, or it could not be reached before",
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
	return code.NodeUnknown.Error("the Node cannot be read, so the agent cannot tell whether it is paused, and cannot cordon it: "+l.Fault.Error(),
		"The daemon goes ahead once it can read the Node.")
}

// mustCoordinate holds for a first change too, since only kubelet's own credential is known to take no slots.
func (t *Turn) mustCoordinate() bool {
	return t.Settings.MaxConcurrentRestarts > 0 && (t.hasCoordinated() || !t.Link.Credentials.IsKubelets)
}

// hasCoordinated holds for a pod's service account from the start, as that is made for the slots.
func (t *Turn) hasCoordinated() bool {
	c := t.Link.Credentials
	return c.InPod && c.Kubeconfig == "" || slices.Contains(t.Store.Turn.Coordinators, c.Kubeconfig)
}

// HasBegun reports whether it is the node's turn.
func (t *Turn) HasBegun() bool { return t.begun }

// HaltedBy returns the node whose slot has halted the rollout when this one asked for its turn, or "".
func (t *Turn) HaltedBy() string { return t.haltedBy }

// Begin asks for the node's turn to apply a revision, which it has unless a finding
// stops that. Unattended allows a wait where there are no slots to take.
func (t *Turn) Begin(ctx context.Context, revision string, unattended bool) finding.List {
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
	switch {
	case err == nil:
		t.begun = true
		return nil
	case errors.Is(err, errNoAccess) && !t.hasCoordinated(), t.Link.Node == nil && !kube.IsAnswer(t.Link.Fault) && !t.mustCoordinate():
		return t.stagger(revision, unattended, err)
	}
	// The rollout itself may be what took the API server down.
	return finding.List{code.WaitingForSlot.Error("cannot reach the Leases that coordinate restarts: "+err.Error(),
		"The daemon goes ahead once it can reach them. To restart regardless, set maxConcurrentRestarts to 0.")}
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
	if len(all) > 0 {
		t.markCoordinator()
	}
	// A node that halted the rollout goes first with the input that mends it. The
	// halt stays on its slot until that has worked.
	slot := s.own(all)
	if slot == nil {
		t.Store.Turn.Slot, t.Store.Turn.Failure = nil, ""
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
	t.Store.Turn.Slot = &state.Slot{Namespace: s.namespace, Turn: turnID(slot)}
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
	t.markCoordinator()
	t.stopRenewing = s.keepRenewed(ctx)
	return nil
}

func asNoAccess(err error, namespace string) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("%w in the namespace %s", errNoAccess, namespace)
	}
	return err
}

func (t *Turn) markCoordinator() {
	if !t.hasCoordinated() {
		t.Store.Turn.Coordinators = append(t.Store.Turn.Coordinators, t.Link.Credentials.Kubeconfig)
	}
}

// stagger spreads changes that cannot be coordinated, by the Node's name.
func (t *Turn) stagger(revision string, unattended bool, cause error) finding.List {
	found := finding.List{code.Uncoordinated.Warning("restarts are not coordinated with other nodes: "+cause.Error(),
		"Give the agent a credential that may take Leases, as the DaemonSet has, or change a few nodes at a time.")}
	if m := t.Memory; unattended && t.Settings.Stagger > 0 {
		if m.since.IsZero() || m.revision != revision {
			m.revision, m.since = revision, time.Now()
		}
		hash := fnv.New64a()
		hash.Write([]byte(t.Link.NodeName))
		delay := time.Duration(hash.Sum64() % uint64(t.Settings.Stagger))
		if time.Since(m.since) < delay {
			t.due = m.since.Add(delay)
			return append(found, code.Staggered.Error(
				fmt.Sprintf("this node's restart is delayed by %s, so that the nodes do not all restart at once", delay.Round(time.Second)), "The daemon then goes ahead."))
		}
	}
	t.begun = true
	return found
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
	if t.stopRenewing != nil && !t.HasFailed() && t.Link.API != nil {
		t.awaitPods(ctx)
	}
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
		t.Store.Turn.Failure = ""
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

// awaitPods holds the slot while pods are unready, as a restart of a kubelet
// before 1.35 makes those with probes. One that stays so does not halt the rollout.
func (t *Turn) awaitPods(ctx context.Context) {
	if len(t.readyPods) == 0 {
		return
	}
	lags := func(pod corev1.Pod) bool {
		return t.readyPods[pod.UID] && census.IsActive(&pod) && pod.DeletionTimestamp == nil && !census.IsReady(&pod)
	}
	err := wait.PollUntilContextTimeout(ctx, 2*time.Second, t.Settings.VerifyTimeout, true, func(ctx context.Context) (bool, error) {
		pods, err := t.Link.API.Pods(ctx)
		return err == nil && !slices.ContainsFunc(pods, lags), nil
	})
	if err != nil {
		t.Log.Warn("pods that were Ready before the restart are not yet Ready again; freeing the slot all the same")
	}
}
