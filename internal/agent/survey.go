package agent

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Find returns the pools that the node runs with, whatever the settings ask for. Without them, the findings say why.
func (a *Agent) Find(ctx context.Context) (*layout.Found, finding.List) {
	v := a.newRound(a.readInput()).preview(ctx)
	if v.found == nil {
		return nil, v.inputFindings
	}
	return new(v.found()), nil
}

// Stock returns how the node's pools are used. Without any pools, the findings say why.
func (a *Agent) Stock(ctx context.Context) (*outcome.Stock, finding.List) {
	v := a.newRound(a.readInput()).preview(ctx)
	l := v.present()
	if l == nil {
		return nil, v.plan.Findings
	}
	// The balances say what could not be read.
	guests, _ := v.snapshot.Census.Guests().Get()
	return &outcome.Stock{Topology: v.snapshot.Topology, Layout: l, Balances: l.Balances(v.snapshot.Topology, v.uses()), Guests: guests}, nil
}

// present returns the layout that is in force, or before there is one that which is wanted, or nil.
func (v view) present() *layout.Layout { return cmp.Or(v.goal.Last, v.goal.Want) }

func (r *round) find(s *plan.Snapshot) layout.Found {
	var all layout.Survey
	for _, part := range r.parts {
		all = all.Join(part.Survey(s))
	}
	return layout.Find(s.Topology, r.store.Machine, all, s.Kubelet.Config.CPU())
}

func (r *round) uses(s *plan.Snapshot) []layout.Use {
	var all []layout.Use
	for _, part := range r.parts {
		all = append(all, part.Uses(s)...)
	}
	return all
}

// nodeName is "" while a cluster may know the node by another name than its host's.
func (r *round) nodeName() string {
	if name := cmp.Or(r.link.NodeName, r.settings.NodeName); name != "" || !r.link.IsUnused() {
		return name
	}
	return strings.ToLower(r.Host.Hostname())
}

// balanceSheet is the daemon's last look at how the pools are used.
type balanceSheet struct {
	balances []layout.Balance
	stamp    string
	at       time.Time
}

// takeStock adds what the node runs with to an outcome, until the agent has applied anything, and for a daemon the balances.
func (r *round) takeStock(v view, o *outcome.Outcome) {
	if v.found == nil || r.revert || r.booting {
		return
	}
	if r.store.Applied == nil || r.settings.Observe {
		o.Found = new(v.found())
	}
	l := v.present()
	if !r.unattended || l == nil {
		return
	}
	stamp := fmt.Sprint(l.Record.Pools, v.snapshot.Topology.Online, r.link.Node != nil, census.GuestsStamp(r.Host, nil))
	if info, err := r.Host.Stat(path.Join(v.snapshot.Kubelet.RootDir(), "pods")); err == nil {
		stamp += fmt.Sprint(info.ModTime())
	}
	if last := &r.memory.sheet; last.stamp != stamp || time.Since(last.at) >= r.settings.AuditInterval {
		*last = balanceSheet{l.Balances(v.snapshot.Topology, v.uses()), stamp, time.Now()}
	}
	o.Balances = r.memory.sheet.balances
}
