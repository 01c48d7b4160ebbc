package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// A slot is a Lease that exists only while a node holds it, so creating it is the
// atomic step, and deleting it is how a person resumes a halted rollout.

// slotDuration is how long a slot may go unrenewed before its holder counts as silent.
const slotDuration = 2 * time.Minute

// renewEvery lets a few renewals in a row fail.
const renewEvery = slotDuration / 6

const wentSilent = " went silent during its turn, and has not reported that its change worked"

// Holder returns the Node that holds a slot.
func Holder(slot *coordinationv1.Lease) string { return ptr.Deref(slot.Spec.HolderIdentity, "") }

// turnID tells one holding of a slot from every other.
func turnID(slot *coordinationv1.Lease) string {
	return ptr.Deref(slot.Spec.AcquireTime, metav1.MicroTime{}).UTC().Format(metav1.RFC3339Micro)
}

func haltReason(slot *coordinationv1.Lease) string { return slot.Annotations[nodeapi.HaltedAnnotation] }

// standing is what a slot means for the other nodes.
type standing int

const (
	// live: its holder is at work.
	live standing = iota
	// doubtful: its holder is either silent or has a clock that is behind. Time will tell.
	doubtful
	// halting: its holder has failed, or is silent and may have.
	halting
	// free: its holder has reported that its turn did no harm.
	free
)

// Sightings times the slots by this process's own clock, from when it saw each
// change. The times in a Lease come from its holder's clock, which may be wrong.
type Sightings struct {
	listed time.Time
	slots  map[string]sighting
}

type sighting struct {
	version string
	since   time.Time
	// witnessed says that the slot is known to have changed about then, and was not just first seen.
	witnessed bool
}

func (s *Sightings) see(slots []coordinationv1.Lease) {
	seen := make(map[string]sighting, len(slots))
	for i := range slots {
		slot := &slots[i]
		last, known := s.slots[slot.Name]
		if !known || last.version != slot.ResourceVersion {
			last = sighting{version: slot.ResourceVersion, since: time.Now(), witnessed: time.Since(s.listed) < slotDuration}
		}
		seen[slot.Name] = last
	}
	s.slots, s.listed = seen, time.Now()
}

// judge returns the standing of a slot that was just seen, and for one that halts
// the rollout, why. ReadHolder gives nil for a Node that was deleted.
func (s *Sightings) judge(slot *coordinationv1.Lease, now time.Time, readHolder func(name string) (*corev1.Node, error)) (standing, string, error) {
	name, seen := Holder(slot), s.slots[slot.Name]
	if reason := haltReason(slot); reason != "" {
		return halting, name + ": " + reason, nil
	}
	silent := time.Since(seen.since) > slotDuration
	looksOld := slot.Spec.RenewTime == nil || now.Sub(slot.Spec.RenewTime.Time) > slotDuration
	if !silent && (seen.witnessed || !looksOld) {
		return live, "", nil
	}
	holder, err := readHolder(name)
	if err != nil {
		return doubtful, "", err
	}
	if name == "" {
		return free, "", nil
	}
	if holder == nil {
		// A health check may have deleted it because the change has killed it.
		return halting, name + " went silent during its turn, and its Node is gone, so the change may have killed it", nil
	}
	report, status := nodeapi.ParseTurnReport(holder.Annotations), nodeapi.ParseStatus(holder.Annotations)
	switch isReported := report.ID == turnID(slot); {
	case isReported && !report.Failed:
		return free, "", nil
	case isReported || status.State == nodeapi.RolledBack:
		return halting, name + ": " + status.Reason, nil
	case !kube.IsReady(holder):
		return halting, name + " stopped answering during its restart and is not Ready, so the change may have killed it", nil
	case silent:
		return halting, name + wentSilent, nil
	}
	return doubtful, "", nil
}

// slots is the Leases of one namespace, as one node sees them.
type slots struct {
	api       kube.API
	namespace string
	node      string
	now       func() time.Time
}

func (s slots) own(all []coordinationv1.Lease) *coordinationv1.Lease {
	if i := slices.IndexFunc(all, func(slot coordinationv1.Lease) bool { return Holder(&slot) == s.node }); i >= 0 {
		return &all[i]
	}
	return nil
}

// pick returns one of limit slots that is not another node's, or a finding that says why to wait.
func (s slots) pick(ctx context.Context, all []coordinationv1.Lease, limit int, seen *Sightings) (*coordinationv1.Lease, error) {
	readHolder := func(name string) (*corev1.Node, error) { return s.readHolder(ctx, name) }
	var taken []*coordinationv1.Lease
	isInDoubt := false
	for i := range all {
		slot := &all[i]
		if Holder(slot) == s.node {
			continue
		}
		switch standing, reason, err := seen.judge(slot, s.now(), readHolder); {
		case err != nil:
			return nil, err
		case standing == halting:
			return nil, s.halted(slot, reason)
		case standing != free:
			taken, isInDoubt = append(taken, slot), isInDoubt || standing == doubtful
		}
	}
	if isInDoubt || len(taken) >= limit {
		return nil, busy(limit)
	}
	// A guard may have rolled one of them back, whose slot is still fresh.
	for _, slot := range taken {
		holder, err := readHolder(Holder(slot))
		if err != nil {
			return nil, err
		}
		if holder != nil && nodeapi.ParseTurnReport(holder.Annotations) == (nodeapi.TurnReport{ID: turnID(slot), Failed: true}) {
			return nil, s.halted(slot, holder.Name+": "+nodeapi.ParseStatus(holder.Annotations).Reason)
		}
	}
	return cmp.Or(s.own(all), s.firstBeside(taken, all)), nil
}

// firstBeside returns the first slot that is not among those taken: one of all, or a new one.
func (s slots) firstBeside(taken []*coordinationv1.Lease, all []coordinationv1.Lease) *coordinationv1.Lease {
	for n := 0; ; n++ {
		name := fmt.Sprintf("kubelet-cpu-agent-slot-%d", n)
		i := slices.IndexFunc(all, func(slot coordinationv1.Lease) bool { return slot.Name == name })
		if i < 0 {
			return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.namespace, Labels: map[string]string{nodeapi.SlotLabel: "true"}}}
		}
		if !slices.Contains(taken, &all[i]) {
			return &all[i]
		}
	}
}

// halt is the finding of a rollout that a node's slot has halted.
type halt struct {
	finding.Finding
	holder string
}

func (h halt) Unwrap() error { return h.Finding }

func (s slots) halted(slot *coordinationv1.Lease, reason string) halt {
	return halt{holder: Holder(slot), Finding: code.RolloutHalted.Error(fmt.Sprintf("the rollout has halted: %.500s", reason),
		fmt.Sprintf("Correct the config or the pools. To let the other nodes go on regardless, run: kubectl -n %s delete lease %s", s.namespace, slot.Name))}
}

func (s slots) readHolder(ctx context.Context, name string) (*corev1.Node, error) {
	if name == "" {
		return nil, nil
	}
	node, err := s.api.NodeNamed(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		// Not wrapped: being denied here must not pass for a lack of Leases.
		return nil, fmt.Errorf("cannot check on %s, which holds a slot: %s", name, err.Error())
	}
	return node, nil
}

// busy names no holder, or each waiting node would rewrite its status at every turn.
func busy(limit int) finding.Finding {
	return code.WaitingForSlot.Error(fmt.Sprintf("other nodes are changing, and only %d may at a time", limit),
		"The daemon goes ahead when its turn comes.")
}

// withOwn calls do on the node's slot, and reports whether it has one. It has
// none after a person has resumed the rollout.
func (s slots) withOwn(ctx context.Context, do func(*coordinationv1.Lease) error) (found bool, err error) {
	err = retry.RetryOnConflict(kube.Conflicts, func() error {
		all, err := s.api.Slots(ctx, s.namespace)
		own := s.own(all)
		if found = own != nil; found {
			return do(own)
		}
		return err
	})
	return found, err
}

func (s slots) renew(ctx context.Context, slot *coordinationv1.Lease) error {
	slot.Spec.RenewTime = new(metav1.NewMicroTime(s.now()))
	_, err := s.api.PutSlot(ctx, slot)
	return err
}

// keepRenewed renews the node's slot until stop is called.
func (s slots) keepRenewed(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for tick := time.Tick(renewEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				// A renewal that fails is made up for by the next.
				_, _ = s.withOwn(ctx, func(slot *coordinationv1.Lease) error { return s.renew(ctx, slot) })
			}
		}
	})
	return func() { cancel(); renewing.Wait() }
}
