package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// maxRepairsPerHour is more than an upgrade causes, and less than a fight does.
const maxRepairsPerHour = 3

// readNode notes what an operator has said on the Node, or on the host.
func (p *planner) readNode() {
	if node := p.in.Node; node != nil {
		seen := state.Node{Retry: node.Annotations[nodeapi.RetryAnnotation]}
		value, present := node.Annotations[nodeapi.PauseAnnotation]
		seen.Paused = present && !strings.EqualFold(strings.TrimSpace(value), "false")
		if p.Node != nil {
			seen.Profile = p.Node.Profile
		}
		p.Node = &seen
	}
	if p.in.PauseFile {
		p.add(finding.Error("paused", config.PauseFile+" exists, which stops all changes", "Remove the file to go on."))
	} else if p.Node != nil && p.Node.Paused {
		p.add(finding.Error("paused", "the Node has the annotation "+nodeapi.PauseAnnotation+", which stops all changes", "Remove the annotation to go on."))
	}
}

// Restarts reports whether carrying the plan out restarts kubelet.
func (p *Plan) Restarts(c *config.Config) bool { return p.RestartRequired && c.Restart != "never" }

// checkHarm runs the gates between a plan and a change.
func (p *planner) checkHarm() {
	if p.Applied != nil {
		p.checkMode()
	}
	p.checkCheckpoint()
	if !p.Due() {
		return
	}
	p.NeedsWorkload = true
	p.checkCgroups()
	p.checkGuess()
	p.checkHistory()
	if p.in.Workload != nil {
		p.checkPods()
	}
	if p.Restarts(p.in.Config) {
		p.checkRestart()
	} else if p.RestartRequired {
		p.add(finding.Warning("restart-due", "kubelet does not run with the planned values, and --restart never leaves it so",
			"Restart "+p.in.Kubelet.Unit+" when it suits you."))
	}
}

func (p *planner) checkGuess() {
	if before := p.runtime(p.Current).Allocatable; p.Applied != nil && p.Applied.Guessed && !p.Holding && p.Want.Allocatable > before {
		p.add(finding.Error("guess-lowers-reservation",
			fmt.Sprintf("the pools are only a guess, and it would raise allocatable from %s to %s", before, p.Want.Allocatable),
			"Wait for the facts, or pass --facts sysfs to accept the guess."))
	}
}

// checkHistory keeps the agent from doing again what did not work or did not last.
func (p *planner) checkHistory() {
	in := p.in
	if in.Purpose == Revert || p.Holding && p.Running == nil {
		return
	}
	if failed := in.State.Failed; failed != nil && failed.Attempt == p.Attempt && !p.Holding {
		// If kubelet was stuck, someone has since brought it back.
		if p.Running != nil && in.Now.Sub(in.Kubelet.Running.Started) > in.Config.VerifyTimeout {
			failed = &state.Failure{Revision: failed.Revision, Cause: failed.Cause, Log: failed.Log}
		}
		p.add(RolledBack(failed))
	}
	if repairs := state.LastHour(in.State.Repairs, in.Now); p.Repair && len(repairs) >= maxRepairsPerHour {
		p.add(finding.Error("fight",
			fmt.Sprintf("something keeps rewriting %s: the agent has put its keys back %d times within the hour, and has stopped", p.Files[0].Path, len(repairs)),
			"Have the other tool keep the CPU keys, or give kubelet a --config-dir so that each has its own file."))
	}
	if restarts := state.LastHour(in.State.Restarts, in.Now); p.Restarts(in.Config) && len(restarts) >= in.Config.MaxRestartsPerHour {
		p.add(finding.Error("restart-limit",
			fmt.Sprintf("the agent has restarted kubelet %d times within the hour, which is the limit", len(restarts)),
			fmt.Sprintf("Wait until %s, or raise --max-restarts-per-hour.",
				restarts[len(restarts)-in.Config.MaxRestartsPerHour].Add(time.Hour).UTC().Format("15:04 MST"))))
	}
}

// RolledBack describes a change that failed.
func RolledBack(f *state.Failure) finding.Finding {
	log := ""
	if len(f.Log) > 0 {
		log = "\nkubelet's last log lines:\n" + strings.Join(f.Log, "\n")
	}
	if f.Stuck != "" {
		return finding.Error("rollback-failed",
			fmt.Sprintf("revision %s failed: %s. The earlier files are back, but kubelet is not: %s%s", f.Revision, f.Cause, f.Stuck, log),
			"Mend what kubelet's log names, and start it. The agent will not restart it again for this revision.")
	}
	return finding.Error("rolled-back", fmt.Sprintf("revision %s was rolled back: %s%s", f.Revision, f.Cause, log),
		"Change the input. To try the same one again, run apply --retry or give the Node's "+nodeapi.RetryAnnotation+" annotation a new value.")
}

func (p *planner) checkRestart() {
	k := p.in.Kubelet
	if k.SharesUnit() && p.in.Config.KubeletUnit == "" {
		p.add(finding.Error("shared-unit", "kubelet runs inside "+k.Unit+", and a restart of that restarts more than kubelet",
			"Pass --kubelet-unit "+k.Unit+" to allow it, or --restart never."))
	}
	if p.in.Workload != nil && p.in.Workload.BinaryReplaced {
		p.add(finding.Error("binary-replaced", k.Binary+" is not the kubelet that runs, so a restart would also be an upgrade",
			"Finish the upgrade by restarting kubelet yourself; the agent then goes on."))
	}
	p.checkPendingFlags()
	if p.Rendered == nil && p.Running.Runtime.Rest != p.Current.Digest() {
		p.add(finding.Warning("pending-edits", "someone changed kubelet's other settings after it started, and the restart puts those into effect too",
			"Check them: a rollback takes back only the agent's own keys."))
	}
}

// checkPendingFlags finds flags that someone has put into the unit and that the
// restart would bring into effect. No other gate has seen them, and no rollback
// could take them back.
func (p *planner) checkPendingFlags() {
	k := p.in.Kubelet
	// For k3s and RKE2, UnitArgs are only a part of the flags.
	if k.UnitArgs == nil || k.SharesUnit() {
		return
	}
	for _, flag := range k.Args.Differences(k.UnitArgs) {
		p.add(finding.Error("flags-changed",
			p.describe(kubeletcfg.Setting{Origin: flag})+" has changed since kubelet started, and the restart would bring that into effect",
			"Restart kubelet yourself, or take the change back; the daemon then goes ahead."))
	}
}

// list joins names, and cuts a list that is too long to read.
func list(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
