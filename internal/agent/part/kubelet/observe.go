// Package kubelet is the part that holds the pods' CPUs and memory. It works out the keys that a
// layout needs, the files that take them, and whether a restart would do harm.
//
// Kubelet counts CPUs, memory and huge pages only at its start. So a CPU of the pods that goes offline needs a restart and no
// write, and one of the guests a write and no restart. A checkpoint that kubelet would refuse is set aside while kubelet is
// stopped, and its checksum is not verified. Kubelet itself writes such a one if pinned pods fill the whole pool.
package kubelet

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Record is what the part remembers.
type Record = change.Record

// Part is the node's kubelet.
type Part struct {
	Systemd change.Systemd
	// Healthy asks kubelet's health check.
	Healthy func(ctx context.Context, url string) error

	// loaded is the last config that was seen to be the running kubelet's, by which
	// the keys of a later edit can be named.
	loaded *kubeletcfg.Config
	// mostUsed is the pods' highest working set that this process has seen.
	mostUsed ram.Bytes
}

// Name implements plan.Part.
func (*Part) Name() string { return "kubelet" }

// Standing implements plan.Part.
func (*Part) Standing(record Record) plan.Standing {
	s := plan.Standing{HasFailed: record.Failed != nil, Rollback: record.Failed, Restarts: record.Restarts, Kubelet: record.Running}
	for _, f := range record.Owned {
		s.Files = append(s.Files, f.Path)
	}
	if j := record.Journal; j != nil {
		s.Open = &plan.OpenChange{Revision: j.Revision, Undoing: ptr.Deref(j.Undoing, state.Failure{}).Cause}
		if restart := j.Restart; restart != nil {
			s.Open.IsRestart, s.Open.NodeName, s.Open.Kubeconfig = true, restart.NodeName, restart.Kubeconfig
		}
	}
	return s
}

// Retry implements plan.Part.
func (*Part) Retry(record Record) Record {
	record.Failed = nil
	return record
}

// Recover ends the change whose journal is open, if there is one.
func (p *Part) Recover(ctx context.Context, site plan.Site, tx plan.Tx[Record]) error {
	if tx.Record().Journal == nil {
		return nil
	}
	return p.runner(site, tx).Recover(ctx)
}

func (p *Part) runner(site plan.Site, tx plan.Tx[Record]) *change.Runner {
	return &change.Runner{Site: site, Tx: tx, Systemd: p.Systemd, Healthy: p.Healthy}
}

// Observed is kubelet and its files at one moment.
type Observed struct {
	*plan.Snapshot
	part   *Part
	runner *change.Runner
	record Record

	// running is nil if no kubelet runs. Memory is its own, or else that of the files.
	running *kubeletfacts.Instance
	memory  kubeletfacts.Memory

	// pods and staged are read when a gate first asks. Staged holds what else a restart would bring into effect.
	pods   func() *pods
	staged func() finding.List

	// targets spares parsing the files again for each question about a layout.
	targets map[*layout.Layout]*target
}

// Observe implements plan.Part.
func (p *Part) Observe(ctx context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	k := s.Kubelet
	o := &Observed{
		Snapshot: s, part: p, runner: p.runner(s.Site, tx), record: tx.Record(),
		running: k.Instance, memory: k.Memory(), targets: map[*layout.Layout]*target{},
	}
	o.pods = sync.OnceValue(o.readPods)
	o.staged = sync.OnceValue(func() finding.List { return k.Pending(ctx, s.Host, k.Version) })
	if o.running != nil && o.running.Runtime.Rest == k.Config.Digest() {
		p.loaded = k.Config
	}
	o.noteUse()
	o.record.Running = cmp.Or(o.running, o.record.Running)
	return o, o.record
}

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status {
	status := plan.Status{Watch: o.Kubelet.Watch}
	if failed := o.record.Failed; failed != nil && failed.Stuck != "" && o.running == nil {
		status.Outage = finding.List{failed.Finding()}
	}
	return status
}
