package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// round is one command, or one pass of the daemon: its input, what it has open, and
// what it has done so far.
type round struct {
	*Agent
	input

	store *state.Store
	parts []plan.Opened
	// stateFaults and sysfsFault leave nothing to plan with.
	stateFaults finding.List
	sysfsFault  error
	link        kube.Link
	// turn is nil in a round that only plans, and in one whose state cannot be written.
	turn *rollout.Turn

	// given are the settings without what the Node allows.
	given *config.Config

	versions map[string]kubeletcfg.Version
	tried    map[string]bool
	taken    []plan.Step
	// closedFor is the key of the step for which the Node was last closed.
	closedFor string
	// found holds the findings of acting, as against those of planning.
	found   finding.List
	restart outcome.Restart
	// isBehind says that something is left for a round in the near future.
	isBehind bool
	// awaited is the ID of the last step that waited, and isWaiting says that the round ended at one.
	awaited      string
	awaitedSince time.Time
	isWaiting    bool
	// lookAgain is how soon something that sends no event will have changed, or 0.
	lookAgain time.Duration
	// canaryVerdict is asked for once a round, and terms are those that the round began with.
	canaryVerdict func() rollout.Canaries
	terms         outcome.Terms
	// isDaemons says that the round is that of the process which holds state.DaemonLock.
	isDaemons bool
	// hasProgramCopy says that state.ProgramCopy is known to be this program.
	hasProgramCopy bool
	// speaksForNode says that the Node's status is this agent's to give, and not another's.
	speaksForNode bool
	// watch names the host's files that the result depends on.
	watch []string
}

func (a *Agent) newRound(in input) *round {
	return &round{Agent: a, input: in, given: in.settings, versions: map[string]kubeletcfg.Version{}, tried: map[string]bool{}}
}

func (r *round) lookAgainIn(d time.Duration) { r.lookAgain = min(cmp.Or(r.lookAgain, d), d) }

func (r *round) guard() rollout.Guard {
	return rollout.Guard{Host: r.Host, Systemd: r.Systemd, Program: r.Program, HasCopy: r.hasProgramCopy}
}

// preview looks at the node without a lock.
func (r *round) preview(ctx context.Context) view {
	defer r.Systemd.Close()
	if err := r.readState(); errors.As(err, new(state.Unreadable)) && !r.unattended {
		// Anyone may plan, and only root may read the state.
		r.stateFaults = code.AsWarnings(r.stateFaults...)
	}
	if r.standing().Open != nil {
		r.found = append(r.found, code.ChangeUnfinished.Warning("a change of kubelet is under way, or was interrupted", "Run status --local to see how far it is."))
	}
	return r.look(ctx)
}

// reconcile is the whole of the agent's work.
func (r *round) reconcile(ctx context.Context) *outcome.Outcome {
	if r.settings.Observe {
		return r.observe(ctx)
	}
	unlock, fault := r.lock(ctx, state.ChangeLock, lockWait)
	if fault != nil {
		return r.lockedOut(*fault)
	}
	defer unlock()
	defer r.close()
	r.open(ctx)
	if r.retry && r.standing().Open == nil {
		r.forgetFailures()
	}
	first, last := r.converge(ctx)
	return r.finish(ctx, last, r.conclude(ctx, first, last))
}

// observe publishes what the agent would do. It stays silent beside an agent that
// acts, and does not hide that agent's rollback, on which the rollout halts.
func (r *round) observe(ctx context.Context) *outcome.Outcome {
	v := r.preview(ctx)
	o := r.forecast(v)
	o.Status = o.Foresee(v.awaitsKubelet, awaitedRestart(v.plan))
	shown := nodeapi.ParseReport(ptr.Deref(r.link.Node, corev1.Node{}).Annotations)
	standing := r.standing()
	showsRollback := standing.HasFailed && shown.State == nodeapi.RolledBack
	if !showsRollback && standing.Open == nil && !state.IsInUse(r.Host) {
		r.speaksForNode = true
		news := r.news(ctx, o)
		news.Turn, news.Handover = shown.Turn, &nodeapi.Handover{}
		if awaitedRestart(v.plan) != "" {
			news.Details.Obstacles = nil
		}
		r.publish(ctx, o, news)
	}
	return o
}

func (a *Agent) lock(ctx context.Context, name string, wait time.Duration) (unlock func(), fault *finding.Finding) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	switch unlock, err := state.Lock(ctx, a.Host, name, true); {
	case errors.Is(err, state.ErrLocked):
		return nil, new(code.Locked.Error("another agent holds "+name, "Wait until its change is over. If two daemons run on the node, the second does nothing until the first ends."))
	case err != nil:
		return nil, new(code.WriteFailed.Error("cannot take the lock: "+err.Error(), "Run the agent as root, with "+state.Dir+" writable."))
	default:
		return unlock, nil
	}
}

func (r *round) lockedOut(cause finding.Finding) *outcome.Outcome {
	o := &outcome.Outcome{Settings: r.settings, Findings: finding.List{cause}}
	o.Status, r.isBehind = o.Judge(), true
	return o
}

func (r *round) close() {
	if r.turn != nil {
		r.turn.StopRenewing()
	}
	r.Systemd.Close()
}
