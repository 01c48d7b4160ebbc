package rollout

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Canaries is what a config's canaries mean for this node.
type Canaries struct {
	// Findings say why it may not yet start on its change.
	Findings finding.List
	// HaveConfig says that one of them reports that config. Nodes that still have an earlier one then wait too.
	HaveConfig bool
	// Revisions are those of their layouts. There are none if this node is a canary.
	Revisions []string
}

// CheckCanaries looks at the canaries that a config names.
// Each canary times its own soak, so the nodes' clocks need not agree. No message holds
// a time or a count, or every waiting node would keep rewriting its status.
func CheckCanaries(ctx context.Context, link *kube.Link, c *config.Config) Canaries {
	if link.Node != nil && c.Canary.Matches(link.Node.Labels) {
		return Canaries{}
	}
	canaries, err := listCanaries(ctx, link, c.Canary)
	if err != nil {
		return Canaries{Findings: finding.List{code.WaitingForCanary.From(err, "The daemon goes ahead once it can read them.")}}
	}
	var all Canaries
	for i := range canaries {
		row := newRow(&canaries[i])
		found := checkCanary(&canaries[i], row, c)
		if code.Stops(found...) && !code.IsRoutine(found) {
			return Canaries{Findings: found}
		}
		all.Findings, all.HaveConfig = code.Join(all.Findings, found), all.HaveConfig || row.Config == c.ID
		all.Revisions = append(all.Revisions, row.Revision)
	}
	return all
}

func listCanaries(ctx context.Context, link *kube.Link, canary *config.Canary) ([]corev1.Node, error) {
	if link.Node == nil {
		return nil, fmt.Errorf("the canaries go first, and cannot be read: %w", link.Fault)
	}
	nodes, err := link.API.CachedNodes(ctx, canary.NodeLabels.String())
	switch {
	case apierrors.IsForbidden(err):
		return nil, code.CanaryMissing.Error("the config names canaries, and the agent's credential may not list Nodes",
			"Let units take turns, as docs/install.md shows, or remove canary from the config.")
	case err != nil:
		return nil, fmt.Errorf("the canaries go first, and cannot be read: %w", err)
	case len(nodes) == 0:
		return nil, code.CanaryMissing.Error("no Node has the canary's labels "+canary.NodeLabels.String(),
			"Label a Node that runs the agent, or correct canary in the config.")
	}
	return nodes, nil
}

func checkCanary(node *corev1.Node, row NodeStatus, c *config.Config) finding.List {
	failed := func(why string) finding.List {
		return finding.List{code.CanaryFailed.Error(fmt.Sprintf("this node does not start on its change, because the canary %s %s", node.Name, why),
			"Correct the config, or repair that node. kubelet-cpu-agent status shows its reason.")}
	}
	row = row.checked(node, signs{isAtWork: row.State == nodeapi.Applying})
	switch {
	case row.State == NoAgent:
		return finding.List{code.CanaryMissing.Error("the canary "+node.Name+" has no agent", "Run the agent there, or take the canary's labels off that Node.")}
	case row.Rejected.Config == c.ID:
		return failed("has rejected it")
	case row.State == Stale || row.State == nodeapi.KubeletDown:
		return failed("is " + string(row.State))
	case row.Config != c.ID:
		// What it says is about another config.
	case row.IsDone() && row.Soaked && kube.IsReady(node):
		return nil
	case row.State == nodeapi.RolledBack || row.State == nodeapi.Blocked || row.State == nodeapi.Paused:
		return failed("is " + string(row.State))
	}
	return WaitForCanaries(c)
}

// WaitForCanaries is the finding of a node that does.
func WaitForCanaries(c *config.Config) finding.List {
	return finding.List{code.WaitingForCanary.Error(
		fmt.Sprintf("the Nodes with the labels %s go first, and must then be healthy for %s", c.Canary.NodeLabels, c.Canary.Soak),
		"The daemon then goes ahead. They must have the very same config as this node, whose ID is "+c.ID+".")}
}
