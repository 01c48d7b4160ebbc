package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// news returns what every outcome tells the Node.
func (r *round) news(ctx context.Context, o *outcome.Outcome) rollout.News {
	var proposal nodeapi.Proposal
	if r.link.Node != nil {
		proposal = r.proposal(ctx, o)
	}
	d := r.details(o.Layout, code.Join(o.Warnings, o.Findings.Errors()), proposal)
	d.Today, d.Spare = o.Today(), o.Spare()
	if o.Found != nil && r.settings.Observe {
		d.Found = new(o.Found.Import())
	}
	return rollout.News{Status: o.Status, Details: d}
}

// details describes the node on its way to a layout, which may be nil.
func (r *round) details(l *layout.Layout, found finding.List, proposal nodeapi.Proposal) nodeapi.Details {
	d := nodeapi.Details{
		Version: r.Version, InPod: r.Host.InPod, Config: r.settings.ID,
		Obstacles: obstacles(found), Warnings: code.Remarks(code.Warnings(found), warningLength), Proposal: proposal,
	}
	if l != nil {
		d.Source = fmt.Sprintf("%.*s", warningLength, l.Record.Source)
	}
	if applied := r.store.Applied; l != nil && (r.settings.Observe || applied == nil || !maps.Equal(applied.Pools, l.Record.Pools)) {
		d.Planned = l.Record.Pools
	}
	if r.link.Node != nil {
		d.SawAllocatable = kube.Allocatable(r.link.Node).String()
	}
	// A file that is still being written has not been rejected.
	if f := cmp.Or(r.rejected, r.settingsFault); f != nil && code.ClassOf(*f) == code.Refuse {
		d.Rejected = nodeapi.Rejection{Config: r.rejectedID, Cause: fmt.Sprintf("%.*s", obstacleLength, f.Message)}
	}
	return d
}

// obstacles returns the errors, starting with the one that decides the node's state.
func obstacles(found finding.List) []nodeapi.Remark {
	stops := found.Errors()
	slices.SortStableFunc(stops, func(a, b finding.Finding) int { return cmp.Compare(code.ClassOf(b), code.ClassOf(a)) })
	return code.Remarks(stops, obstacleLength)
}

func (r *round) publisher() rollout.Publisher {
	return rollout.Publisher{Link: &r.link, Memory: &r.memory.publish, Log: r.Log}
}

// publish reports whether the Node now shows the news.
func (r *round) publish(ctx context.Context, o *outcome.Outcome, news rollout.News) bool {
	isShown, found := r.publisher().Publish(ctx, news)
	o.Findings, r.isBehind = code.Join(o.Findings, found), r.isBehind || !isShown
	return isShown
}

// announce is publish, with an Event for what is new.
func (r *round) announce(ctx context.Context, o *outcome.Outcome, news rollout.News) bool {
	before := r.link.Node
	isShown := r.publish(ctx, o, news)
	if isShown && before != nil {
		r.publisher().Announce(ctx, before, o)
	}
	return isShown
}
