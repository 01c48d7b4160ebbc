package agent

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// hearOperator notes the Node's pause and retry annotations. The state keeps them,
// so that a pause lasts while the Node cannot be read.
func (r *round) hearOperator(node *corev1.Node) {
	if node == nil {
		return
	}
	was := r.store.Node
	pause, hasPause := node.Annotations[nodeapi.PauseAnnotation]
	r.store.Node = state.Node{
		Profile: was.Profile, Retry: node.Annotations[nodeapi.RetryAnnotation],
		Paused: hasPause && !strings.EqualFold(strings.TrimSpace(pause), "false"),
	}
	if retry := r.store.Node.Retry; retry != "" && retry != was.Retry {
		r.forgetFailures()
	}
}

// forgetFailures lets a change that was rolled back be tried again.
func (r *round) forgetFailures() {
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
