package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// turn is the wait for one restart.
type turn struct {
	attempt string
	since   time.Time
	// queued says that the fleet has told the node to wait.
	queued bool
	// at is when a staggered restart is due.
	at time.Time
}

func (s *session) member(namespace string) fleet.Member {
	return fleet.Member{API: s.cluster, Namespace: namespace, Node: s.nodeName}
}

// takeTurn returns nil once it is this node's turn to restart kubelet.
func (s *session) takeTurn(ctx context.Context, in *plan.Input, p *plan.Plan) error {
	c := s.config
	if c.MaxConcurrentRestarts == 0 || s.cluster == nil {
		return nil
	}
	if s.turn.attempt != p.Attempt {
		s.turn = turn{attempt: p.Attempt, since: time.Now(), queued: s.turn.queued}
	}
	err := s.apiFault
	if s.node != nil {
		s.stopRenewing, err = s.member(c.LeaseNamespace).Acquire(ctx, c.MaxConcurrentRestarts)
	}
	_, refused := errors.AsType[finding.Finding](err)
	switch {
	case err == nil:
		s.turn, s.store.SlotNamespace, s.readyPods = turn{}, c.LeaseNamespace, map[string]bool{}
		for _, pod := range in.Workload.Pods {
			s.readyPods[string(pod.UID)] = isReady(pod)
		}
		return nil
	case refused:
		s.turn.queued = true
		return err
	case !errors.Is(err, fleet.ErrNoAccess) && (s.node != nil || s.turn.queued):
		// The rollout itself may be what took the API server down.
		return finding.Error("waiting-for-slot", "cannot reach the Leases that coordinate restarts: "+err.Error(),
			"The daemon goes ahead once it can. To restart regardless, set maxConcurrentRestarts to 0.")
	}
	return s.stagger(err)
}

// stagger spreads restarts that cannot be coordinated, by the Node's name.
func (s *session) stagger(cause error) error {
	s.result.add(finding.Warning("uncoordinated", "restarts are not coordinated with other nodes: "+cause.Error(),
		"Give the agent a credential that may take Leases, as the DaemonSet has, or change a few nodes at a time."))
	if s.purpose == plan.Daemon && s.config.Stagger > 0 {
		hash := fnv.New64a()
		hash.Write([]byte(s.nodeName))
		delay := time.Duration(hash.Sum64() % uint64(s.config.Stagger))
		if s.turn.at = s.turn.since.Add(delay); time.Now().Before(s.turn.at) {
			return finding.Error("staggered", fmt.Sprintf("this node's restart is delayed by %s", delay.Round(time.Second)), "The daemon then goes ahead.")
		}
	}
	s.turn = turn{}
	return nil
}

// settleSlot frees the node's slot, or halts the rollout with it.
func (s *session) settleSlot(ctx context.Context) {
	if s.stopRenewing != nil {
		if s.result.Restart == RestartVerified {
			s.awaitPods(ctx)
		}
		s.stopRenewing()
	}
	if s.store.SlotNamespace == "" || s.store.Journal != nil || s.cluster == nil || s.offline {
		return
	}
	member := s.member(s.store.SlotNamespace)
	var err error
	if failed := s.store.Failed; failed != nil {
		err = member.Halt(ctx, fmt.Sprintf("revision %s was rolled back: %.500s", failed.Revision, failed.Cause))
	} else if err = member.Release(ctx); err == nil {
		s.store.SlotNamespace = ""
	}
	if err != nil {
		s.result.add(publishFailed(err))
		s.result.again = true
	}
}

// awaitPods holds the slot while pods are unready, as a restart of a kubelet
// before 1.35 makes those with probes. One that stays so does not halt the rollout.
func (s *session) awaitPods(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.config.VerifyTimeout)
	defer cancel()
	for {
		pods, err := s.cluster.Pods(ctx)
		if err == nil && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return s.readyPods[string(pod.UID)] && plan.IsActive(&pod) && pod.DeletionTimestamp == nil && !isReady(pod)
		}) {
			return
		}
		select {
		case <-ctx.Done():
			s.Log.Warn("pods that were Ready before the restart are not yet Ready again; freeing the slot all the same")
			return
		case <-time.After(2 * time.Second):
		}
	}
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
