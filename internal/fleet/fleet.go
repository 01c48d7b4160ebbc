// Package fleet lets at most N nodes restart kubelet at a time, and halts all of
// them once a restart has gone wrong.
//
// A slot is a Lease that exists only while a node holds it, so creating it is
// the atomic step, and deleting it is how a person resumes a halted rollout.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// slotDuration is well above the 50 s after which a silent Node turns NotReady,
// so a holder that is Ready when its slot expires has really survived.
const slotDuration = 2 * time.Minute

// ErrNoAccess says that the credential cannot take Leases, as kubelet's cannot.
var ErrNoAccess = errors.New("the agent's credential cannot take Leases")

// API is the part of kube.Client that coordination uses.
type API interface {
	Slots(ctx context.Context, namespace string) ([]coordinationv1.Lease, error)
	PutSlot(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
	DeleteSlot(ctx context.Context, lease *coordinationv1.Lease) error
	NodeNamed(ctx context.Context, name string) (*corev1.Node, error)
}

// Member is one node's part in a rollout.
type Member struct {
	API       API
	Namespace string
	Node      string
}

// Holder returns the Node that holds a slot.
func Holder(slot *coordinationv1.Lease) string { return ptr.Deref(slot.Spec.HolderIdentity, "") }

func expired(slot *coordinationv1.Lease) bool {
	duration := time.Duration(ptr.Deref(slot.Spec.LeaseDurationSeconds, 0)) * time.Second
	return slot.Spec.RenewTime == nil || time.Since(slot.Spec.RenewTime.Time) > duration
}

// HaltReason returns why a slot halts the rollout, or "". Holder is nil for a
// Node that was deleted, and is looked at only if the slot has expired.
func HaltReason(slot *coordinationv1.Lease, holder *corev1.Node) string {
	switch reason := slot.Annotations[nodeapi.HaltedAnnotation]; {
	case reason != "":
		return Holder(slot) + ": " + reason
	case !expired(slot) || holder == nil:
		return ""
	case !kube.IsReady(holder):
		return Holder(slot) + " stopped answering during its restart and is not Ready, so the change may have killed it"
	}
	// The rollback guard has only kubelet's credential, and cannot mark the slot.
	if status := nodeapi.ParseStatus(holder.Annotations); status.State == nodeapi.RolledBack {
		return Holder(slot) + ": " + status.Reason
	}
	return ""
}

// Acquire takes one of limit slots, and renews it until stop is called. The
// error is a finding if the node has to wait.
func (m Member) Acquire(ctx context.Context, limit int) (stop func(), err error) {
	slot, err := m.pick(ctx, limit)
	if err == nil {
		now := metav1.NowMicro()
		delete(slot.Annotations, nodeapi.HaltedAnnotation)
		slot.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: &m.Node, AcquireTime: &now, RenewTime: &now, LeaseDurationSeconds: new(int32(slotDuration.Seconds())),
		}
		_, err = m.API.PutSlot(ctx, slot)
	}
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return nil, busy(limit)
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w in the namespace %s", ErrNoAccess, m.Namespace)
	case err != nil:
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { m.renew(ctx) })
	return func() { cancel(); renewing.Wait() }, nil
}

// pick returns the Lease to write.
func (m Member) pick(ctx context.Context, limit int) (*coordinationv1.Lease, error) {
	slots, err := m.API.Slots(ctx, m.Namespace)
	if err != nil {
		return nil, err
	}
	// A node that halted the rollout goes first with the input that mends it.
	if own := m.own(slots); own != nil {
		return own, nil
	}
	live := 0
	for i := range slots {
		slot := &slots[i]
		var holder *corev1.Node
		if !expired(slot) {
			live++
		} else if holder, err = m.holder(ctx, slot); err != nil {
			return nil, err
		}
		if reason := HaltReason(slot, holder); reason != "" {
			return nil, finding.Error("rollout-halted", fmt.Sprintf("the rollout has halted: %.500s", reason),
				fmt.Sprintf("Correct the input. To go on regardless: kubectl -n %s delete lease %s", m.Namespace, slot.Name))
		}
	}
	for n := 0; n < limit && live < limit; n++ {
		name := fmt.Sprintf("kubelet-cpu-agent-slot-%d", n)
		i := slices.IndexFunc(slots, func(slot coordinationv1.Lease) bool { return slot.Name == name })
		if i < 0 {
			return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
				Name: name, Namespace: m.Namespace, Labels: map[string]string{nodeapi.SlotLabel: "true"},
			}}, nil
		}
		if expired(&slots[i]) {
			return &slots[i], nil
		}
	}
	return nil, busy(limit)
}

func (m Member) holder(ctx context.Context, slot *coordinationv1.Lease) (*corev1.Node, error) {
	if Holder(slot) == "" {
		return nil, nil
	}
	node, err := m.API.NodeNamed(ctx, Holder(slot))
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		// Not wrapped: being denied here must not pass for a lack of Leases.
		return nil, fmt.Errorf("cannot check on %s, whose slot has expired: %s", Holder(slot), err.Error())
	}
	return node, nil
}

// busy names no holder, or each waiting node would rewrite its status at every turn.
func busy(limit int) finding.Finding {
	return finding.Error("waiting-for-slot", fmt.Sprintf("other nodes are restarting kubelet, and only %d may at a time", limit),
		"The daemon goes ahead when its turn comes.")
}

func (m Member) own(slots []coordinationv1.Lease) *coordinationv1.Lease {
	if i := slices.IndexFunc(slots, func(slot coordinationv1.Lease) bool { return Holder(&slot) == m.Node }); i >= 0 {
		return &slots[i]
	}
	return nil
}

// withOwn does nothing if the node holds no slot, as after a person resumed.
func (m Member) withOwn(ctx context.Context, do func(*coordinationv1.Lease) error) error {
	slots, err := m.API.Slots(ctx, m.Namespace)
	if own := m.own(slots); own != nil {
		return do(own)
	} else if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (m Member) renew(ctx context.Context) {
	for tick := time.Tick(slotDuration / 6); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			// A renewal that fails is made up for by the next.
			_ = m.withOwn(ctx, func(slot *coordinationv1.Lease) error {
				slot.Spec.RenewTime = new(metav1.NowMicro())
				_, err := m.API.PutSlot(ctx, slot)
				return err
			})
		}
	}
}

// Release frees the node's slot, if it holds one.
func (m Member) Release(ctx context.Context) error {
	return m.withOwn(ctx, func(slot *coordinationv1.Lease) error { return m.API.DeleteSlot(ctx, slot) })
}

// Halt keeps the node's slot, and stops every other node from taking one.
func (m Member) Halt(ctx context.Context, reason string) error {
	return m.withOwn(ctx, func(slot *coordinationv1.Lease) error {
		if slot.Annotations[nodeapi.HaltedAnnotation] == reason {
			return nil
		}
		metav1.SetMetaDataAnnotation(&slot.ObjectMeta, nodeapi.HaltedAnnotation, reason)
		_, err := m.API.PutSlot(ctx, slot)
		return err
	})
}
