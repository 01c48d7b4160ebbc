package agent

import (
	"cmp"
	"context"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// readState returns an error if the state file as a whole cannot be used. That and all lesser faults go into stateFaults.
func (r *round) readState() error {
	if r.memory.parts == nil {
		r.memory.parts = r.Parts(r.Agent)
	}
	store, err := state.Open(r.Host)
	r.store, r.parts = store, nil
	for _, part := range r.memory.parts {
		r.parts = append(r.parts, part.Open(store, r.changeEnded))
	}
	r.stateFaults = store.Faults
	if err != nil {
		r.stateFaults = finding.List{code.StateInvalid.From(err, "")}
	}
	return err
}

// standing returns what the parts' records say now.
func (r *round) standing() plan.Standing {
	var all plan.Standing
	for _, part := range r.parts {
		all = all.Join(part.Standing())
	}
	return all
}

// keepsTurn reports whether the node's turn goes on after this round.
func (r *round) keepsTurn() bool { return r.standing().KeepsTurn }

// isTurnOpen reports whether the node's turn has no result yet.
func (r *round) isTurnOpen() bool { return r.keepsTurn() || r.turn.AwaitsPods() }

// mayAct reports whether the round may take steps. A record that cannot be read stops those, but never a rollback.
func (r *round) mayAct() bool { return r.turn != nil && len(r.stateFaults) == 0 }

// openState reads the state for writing, and reports whether that is possible. Its caller holds the lock.
func (r *round) openState(ctx context.Context) bool {
	if r.readState() != nil {
		return false
	}
	err := r.checkOlderDaemon()
	if err == nil {
		err = r.store.AllowWrites(func() error { return r.replacePrograms(ctx) })
	}
	if err != nil {
		r.stateFaults = append(r.stateFaults, code.StateInvalid.From(err, ""))
		return false
	}
	r.turn = &rollout.Turn{Host: r.Host, Store: r.store, Link: &r.link, Settings: r.settings, Memory: &r.memory.rollout, Log: r.Log, Unattended: r.unattended}
	return true
}

// checkOlderDaemon keeps a command from migrating the state under a daemon that could not read it afterwards.
func (r *round) checkOlderDaemon() error {
	if r.isDaemons || !r.store.NeedsMigration() || !state.DaemonRuns(r.Host) {
		return nil
	}
	if daemon, err := state.OpenDaemon(r.Host); err == nil && daemon.Agent != "" && daemon.Agent == r.Version {
		return nil
	}
	return code.Locked.Error("an earlier version of the daemon runs on this node, and could not read the state once this version has written it",
		"Upgrade and restart the daemon first, or run the command with the daemon's own program.")
}

// replacePrograms comes before the state is migrated. The guard and the program for a rescue
// may be copies of an earlier agent, which would refuse the state just when they are needed.
func (r *round) replacePrograms(ctx context.Context) error {
	for _, name := range []string{state.GuardProgram, state.ProgramCopy} {
		if !r.Host.Exists(name) {
			continue
		}
		if err := r.Host.InstallProgram(name, r.Program); err != nil {
			return err
		}
	}
	// The earlier guard's process lives on, and will end at the new state without a second try.
	if guard := r.guard(); guard.IsArmed() {
		if err := guard.Start(ctx, r.settings.VerifyTimeout); err != nil {
			// The open change must be ended all the same.
			r.Log.Warn("cannot start this version's rollback guard", "error", err)
		}
	}
	return nil
}

// open reads the state, and finishes or undoes a change that was left open. Its caller holds the lock.
func (r *round) open(ctx context.Context) {
	if !r.openState(ctx) {
		return
	}
	r.terms = r.appliedTerms()
	if r.standing().Open == nil {
		return
	}
	r.connectAsRecorded(ctx)
	for _, part := range r.parts {
		r.note(part.Recover(ctx, r.site()))
	}
}

func (r *round) site() plan.Site {
	return plan.Site{Host: r.Host, Link: &r.link, Settings: r.settings, Log: r.Log, Booting: r.booting}
}

// connectAsRecorded reaches the Node even while kubelet, whose flags lead there, is down.
func (r *round) connectAsRecorded(ctx context.Context) {
	standing, nodeName, kubeconfig := r.standing(), r.store.Turn.NodeName, r.store.Turn.Kubeconfig
	if open := standing.Open; open != nil && open.IsRestart {
		nodeName, kubeconfig = open.NodeName, open.Kubeconfig
	}
	k, _ := kubeletfacts.Discover(ctx, r.finder(), census.New(r.Host, nil), standing.Kubelet)
	r.connect(cmp.Or(k.Args.Value("hostname-override"), nodeName), cmp.Or(k.PathFlag("kubeconfig"), kubeconfig))
}

// changeEnded is plan.Ended.
func (r *round) changeEnded(failed *state.Failure, isRestart bool) {
	switch {
	case !isRestart:
	case failed == nil:
		r.restart = outcome.Verified
	case failed.Stuck != "":
		r.restart = outcome.Stuck
	default:
		r.restart = outcome.RolledBack
	}
	// That one node works without the agent is no reason to end the halt that it has caused.
	if failed != nil {
		r.turn.Fail(failed)
	} else if !r.rescue {
		r.turn.Mend(r.appliedRevision())
	}
}

func (r *round) appliedRevision() string { return ptr.Deref(r.store.Applied, state.Applied{}).Revision }
