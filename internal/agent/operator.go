package agent

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// hearOperator notes the Node's pause, retry and allow annotations. The state keeps them,
// so that a pause lasts while the Node cannot be read.
func (r *round) hearOperator(node *corev1.Node) {
	if node == nil {
		return
	}
	was := r.store.Node
	pause, hasPause := node.Annotations[nodeapi.PauseAnnotation]
	r.store.Node = state.Node{
		Profile: was.Profile, Retry: node.Annotations[nodeapi.RetryAnnotation], Allow: node.Annotations[nodeapi.AllowAnnotation],
		Paused: hasPause && !strings.EqualFold(strings.TrimSpace(pause), "false"),
	}
	if retry := r.store.Node.Retry; retry != "" && retry != was.Retry {
		r.forgetFailures()
	}
}

// forgetFailures lets a change that was rolled back be tried again, and accepts one that has cost pods their readiness.
func (r *round) forgetFailures() {
	r.store.Turn.UnreadyUnder = ""
	for _, part := range r.parts {
		part.Retry()
	}
}

func (r *round) checkPause() finding.List {
	switch {
	case r.rescue || r.proposing:
		return nil
	case r.Host.Exists(config.PauseFile):
		return finding.List{code.Paused.Error(config.PauseFile+" exists, which stops all changes", "To go on, run kubelet-cpu-agent resume on the node, or remove the file.")}
	case r.store.Node.Paused:
		return finding.List{code.Paused.Error("the Node has the annotation "+nodeapi.PauseAnnotation+", which stops all changes",
			"To go on, remove the annotation, or run kubelet-cpu-agent resume on the node.")}
	}
	return nil
}

// allowed returns the settings with the overrides that a person has allowed for a revision.
func (r *round) allowed(revision string) *config.Config {
	allowance := nodeapi.ParseAllowance(r.store.Node.Allow)
	if len(allowance.Codes) == 0 || allowance.Revision != revision {
		return r.given
	}
	settings := *r.given
	for _, name := range allowance.Codes {
		if c, _ := code.Named(name); c.Overridable {
			settings.Override = append(slices.Clip(settings.Override), name)
		}
	}
	return &settings
}

// spendAllowance removes an allowance that is for another revision than the wanted one, or whose change is over.
// It stays for as long as the node would be held up again without it.
func (r *round) spendAllowance(ctx context.Context, revision string, isOver bool, warnings finding.List) error {
	text := r.store.Node.Allow
	allowance := nodeapi.ParseAllowance(text)
	isNeeded := allowance.Revision == revision && (!isOver || slices.ContainsFunc(allowance.Codes, warnings.Has))
	if text == "" || isNeeded || r.link.Node == nil {
		return nil
	}
	return r.link.Edit(ctx, func(patch *kube.Patch) {
		if r.link.Node.Annotations[nodeapi.AllowAnnotation] == text {
			patch.IfUnchanged()
			patch.Annotate(nodeapi.AllowAnnotation, "")
		}
	})
}
