package agent

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Pause stops all changes on the node. It takes no lock, so it works whatever the daemon is doing.
func (a *Agent) Pause() finding.List {
	if err := a.writePause("pause"); err != nil {
		return finding.List{code.WriteFailed.From(err, "")}
	}
	if _, standing, err := a.Stored(); err == nil && standing.Open != nil {
		return finding.List{code.ChangeUnfinished.Warning("a restart of kubelet is under way, and is verified or rolled back before the pause begins",
			"status --local shows how it ends.")}
	}
	return nil
}

func (a *Agent) writePause(command string) error {
	if a.Host.Exists(config.PauseFile) {
		return nil
	}
	text := fmt.Sprintf("kubelet-cpu-agent %s paused this node at %s.\n", command, a.Host.Now().UTC().Format(time.RFC3339))
	if err := a.Host.Write(config.PauseFile, strings.NewReader(text), 0o644); err != nil {
		return code.WriteFailed.Error(err.Error(), "Run the command as root, and free some space if the disk is full.")
	}
	return nil
}

func (a *Agent) removePause() error {
	if err := a.Host.Remove(config.PauseFile); err != nil {
		return code.WriteFailed.Error(err.Error(), "Run the command as root.")
	}
	if dir := path.Dir(config.PauseFile); !a.Host.IsLink(dir) {
		// This works only where the directory held nothing else, as beside a DaemonSet.
		_ = a.Host.Remove(dir)
	}
	return nil
}

// Resume lifts both kinds of pause: the host's file, and the Node's annotation.
func (a *Agent) Resume(ctx context.Context) finding.List {
	r := a.newRound(a.readInput())
	found := r.liftNodePause(ctx)
	if err := a.removePause(); err != nil {
		found = append(found, code.WriteFailed.From(err, ""))
	}
	return found
}

func (r *round) liftNodePause(ctx context.Context) finding.List {
	if r.preview(ctx); !r.store.Node.Paused {
		return nil
	}
	byHand := fmt.Sprintf("kubectl annotate node %s %s-", cmp.Or(r.link.NodeName, "NODE"), nodeapi.PauseAnnotation)
	if r.link.Node != nil {
		patch := kube.NewPatch(r.link.Node)
		patch.Annotate(nodeapi.PauseAnnotation, "")
		if err := r.link.Patch(ctx, patch); err != nil {
			return finding.List{code.Paused.Error("the Node still has the annotation "+nodeapi.PauseAnnotation+": "+err.Error(),
				"Run resume on the host itself, with kubelet's credential, or run: "+byHand)}
		}
		return nil
	}
	if err := r.forgetNodePause(ctx); err != nil {
		return finding.List{code.WriteFailed.From(err, "Run the command as root.")}
	}
	return finding.List{code.Paused.Warning("the Node cannot be reached, so its annotation "+nodeapi.PauseAnnotation+" stays, and pauses the node again once the API server is back",
		"If the node should then go on, run resume again, or: "+byHand)}
}

// forgetNodePause changes what the state remembers of the Node, which counts until the Node is next read.
func (r *round) forgetNodePause(ctx context.Context) error {
	unlock, fault := r.lockAfterDaemon(ctx)
	if fault != nil {
		return *fault
	}
	defer unlock()
	if !r.openState(ctx) {
		return r.stateFaults[len(r.stateFaults)-1]
	}
	r.store.Node.Paused = false
	return r.store.Save()
}

// lockAfterDaemon takes state.ChangeLock, and sits out a change that a paused daemon still has to end.
func (r *round) lockAfterDaemon(ctx context.Context) (unlock func(), fault *finding.Finding) {
	if state.IsHeld(r.Host, state.ChangeLock) {
		r.Log.Info("waiting for the daemon to end what it is doing")
	}
	return r.lock(ctx, state.ChangeLock, lockWait+4*(r.settings.VerifyTimeout+r.settings.Settle))
}
