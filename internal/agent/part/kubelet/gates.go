package kubelet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// maxRepairsPerHour is more than an upgrade causes, and less than a fight does.
const maxRepairsPerHour = 3

// A gate finds why a change that is due must not be made now.
type gate func(*Observed, *target) finding.List

// checkGates returns what stands between a target and a change.
func (o *Observed) checkGates(t *target) finding.List {
	gates := []gate{(*Observed).checkCgroups, (*Observed).checkGuess, (*Observed).checkEarlierFailure, (*Observed).checkPods, (*Observed).checkMemoryUse, (*Observed).checkMemoryManager}
	if o.restarts(t) {
		gates = append(gates, (*Observed).checkRestartLimit, (*Observed).checkUnit, (*Observed).checkWayBack, (*Observed).checkDeletedCheckpoint, (*Observed).checkPendingEdits)
	}
	var found finding.List
	for _, check := range gates {
		found = append(found, check(o, t)...)
	}
	return found
}

// checkCgroups refuses to make kubelet lose track of its running containers.
func (o *Observed) checkCgroups(t *target) finding.List {
	from := o.Kubelet.RuntimeOf(o.Kubelet.Config).Cgroups
	if t.restartRequired {
		from = o.running.Runtime.Cgroups
	}
	if from == t.runtime.Cgroups || !o.Kubelet.HasRunPods() && len(o.pods().active) == 0 {
		return nil
	}
	return finding.List{code.CgroupChange.Error(fmt.Sprintf("kubelet would go from %s to %s while the node has pods", from, t.runtime.Cgroups),
		"Keep the present values, or remove all pods first.")}
}

func (o *Observed) checkGuess(t *target) finding.List {
	before := o.Kubelet.Config.CPU().Allocatable(o.Topology.Online)
	if t.record == nil || !t.record.Guessed || t.runtime.Allocatable <= before {
		return nil
	}
	return finding.List{code.GuessLowersReservation.Error(
		fmt.Sprintf("the pools are only a guess, and it would raise allocatable from %s to %s", before, t.runtime.Allocatable),
		"Wait for the file with the pools, or set facts: sysfs to accept the guess.")}
}

// checkEarlierFailure keeps the agent from trying again what did not work.
func (o *Observed) checkEarlierFailure(t *target) finding.List {
	if t.layout == nil || o.record.Failed == nil || o.record.Failed.Attempt != o.attempt(t) {
		return nil
	}
	failed := *o.record.Failed
	// If kubelet was stuck, someone has since brought it back.
	if o.running != nil && o.Now.Sub(o.Kubelet.Running.Started) >= o.Settings.Settle {
		failed.Stuck = ""
	}
	return finding.List{failed.Finding()}
}

// undoesOthers reports whether the writes only put back keys that someone else has changed.
func (o *Observed) undoesOthers(t *target) bool {
	return !t.isNew && len(t.writes) > 0 && slices.ContainsFunc(o.record.Owned, func(f state.File) bool { return !host.Same(f.After, o.Kubelet.Files[f.Path]) })
}

// checkFight stops repairs that do not last. A kubelet that is about to start gets its keys all the same.
func (o *Observed) checkFight(t *target) finding.List {
	repairs := state.LastHour(o.record.Repairs, o.Now)
	if o.running == nil || !o.undoesOthers(t) || len(repairs) < maxRepairsPerHour {
		return nil
	}
	return finding.List{code.Fight.Error(
		fmt.Sprintf("something keeps rewriting %s: the agent has put its keys back %d times within the hour, and has stopped", t.writes[0].Path, len(repairs)),
		"Have the other tool keep the CPU keys, or give kubelet a --config-dir so that each has its own file.")}
}

func (o *Observed) checkRestartLimit(t *target) finding.List {
	restarts, limit := state.LastHour(o.record.Restarts, o.Now), o.Settings.MaxRestartsPerHour
	if t.layout == nil || len(restarts) < limit {
		return nil
	}
	return finding.List{code.RestartLimit.Error(
		fmt.Sprintf("the agent has restarted kubelet %d times within the hour, which is the limit", len(restarts)),
		fmt.Sprintf("Wait until %s, or raise the setting maxRestartsPerHour.", restarts[len(restarts)-limit].Add(time.Hour).UTC().Format("15:04 MST")))}
}

// checkPendingEdits finds edits of kubelet's files that the restart would bring into effect.
// It compares kubelet with the config that a rollback would land on, which must be known to work.
func (o *Observed) checkPendingEdits(t *target) finding.List {
	fallback := o.Kubelet.Config
	if u := o.unverified(); u != nil {
		fallback = o.without(u.Files)
	} else if o.Last != nil && o.isRepair(o.target(o.Last)) {
		fallback = o.target(o.Last).next
	}
	isOnlyTheSplit := o.splitsMemory(t) && fallback.DigestWithoutMemory() == o.memory.Rest
	what, remedy := "", "Restart kubelet yourself, or take the edit back"
	switch now, then := o.Kubelet.RuntimeOf(fallback), o.running.Runtime; {
	case o.running.Assumed:
		what, remedy = "kubelet's config files changed after it started, and the agent cannot tell how", "Restart kubelet yourself"
	case now.Rest != then.Rest && !isOnlyTheSplit:
		what = "someone changed " + cmp.Or(o.changedKeys(fallback), "other settings") + " in kubelet's config after it started"
	case now.KubeReserved != then.KubeReserved && now.PodCPUs == "" && then.PodCPUs == "":
		what = "someone changed kubeReserved.cpu in kubelet's config after it started"
	default:
		return nil
	}
	return finding.List{code.PendingEdits.Error(what+"; the restart would bring that into effect, and no rollback could take it back",
		remedy+"; the daemon then goes ahead. If the edit is safe, allow pending-edits.")}
}

// changedKeys names the keys in which a config differs from the running kubelet's, if
// that is one that this process has seen, or one that the agent wrote.
func (o *Observed) changedKeys(c *kubeletcfg.Config) string {
	written, _ := o.Kubelet.After(o.record.Owned)
	for _, known := range []*kubeletcfg.Config{o.part.loaded, written} {
		if known != nil && known.Digest() == o.running.Runtime.Rest {
			return code.Enumerate(c.Differences(known))
		}
	}
	return ""
}
