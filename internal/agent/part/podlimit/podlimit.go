// Package podlimit is the part that keeps all pods together to their share of ordinary memory. Kubelet sets
// that limit at each start, but counts the machine's huge pages in, by which pods could then overrun the guests' share.
package podlimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Systemd limits the memory of units.
type Systemd interface {
	SetMemoryMax(ctx context.Context, unit string, bytes int64) error
}

// Record is saved before the limit is set. It is zero while the limit is kubelet's own.
type Record struct {
	Limit ram.Bytes `json:"limitBytes,omitempty"`
}

// Part is the limit of the pods' cgroup.
type Part struct {
	plan.Repeatable[Record]
	// Systemd is nil for a saved host, which only gets the drop-in.
	Systemd Systemd
}

// Name implements plan.Part.
func (Part) Name() string { return "pods-limit" }

// Standing implements plan.Part.
func (Part) Standing(Record) plan.Standing { return plan.Standing{} }

// Observed is the limit at one moment.
type Observed struct {
	*plan.Snapshot
	tx     plan.Tx[Record]
	record Record
	// systemd is nil if it cannot be asked.
	systemd Systemd
	// group is the pods' slice, and dropIn the content of the agent's file for it, or nil.
	group      string
	dropIn     []byte
	unreadable error
}

// Observe implements plan.Part.
func (p Part) Observe(_ context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := &Observed{Snapshot: s, tx: tx, record: tx.Record(), group: s.Kubelet.PodCgroups()[0]}
	if !s.Booting {
		o.systemd = p.Systemd
	}
	o.dropIn, o.unreadable = s.Host.Read(o.dropInPath())
	return o, o.record
}

func (o *Observed) unit() string { return path.Base(o.group) }

func (o *Observed) dropInPath() string {
	return "/etc/systemd/system/" + o.unit() + ".d/90-kubelet-cpu-agent-memory.conf"
}

// Holds returns nothing, since kubelet's part claims the pods' memory.
func (o *Observed) Holds() plan.Claim { return plan.Claim{Tenant: layout.Pods} }

// Ongoing implements plan.Observed.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status { return plan.Status{} }

// Plan returns the step that brings the limit to a layout. It follows kubelet's, whose start opens the limit again.
func (o *Observed) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	if want == nil || want.Memory == nil || want.Memory.HugePages() == 0 || !want.HasNova() || !o.Kubelet.Config.LimitsPods() {
		return plan.Proposal{Steps: o.lift()}
	}
	// Kubelet evicts pods once they come within its threshold of the limit.
	limit := want.Memory.Default + o.Kubelet.Eviction(o.Kubelet.Config)
	if census.ChargesHugePages(o.Host) {
		// The limit must then have room for the pages that pods may have.
		limit += ram.Sum(ram.Pages(want.Memory.KeptPages))
	}
	if limit.IsNear(o.record.Limit) {
		// A threshold in percent follows the few kB by which the machine differs after a boot.
		limit = o.record.Limit
	}
	now, exists, unseen := census.MemoryLimit(o.Host, o.group)
	switch unseen = cmp.Or(unseen, o.unreadable); {
	case unseen != nil:
		return open(want, unseen.Error(), "Run the agent as root, with the host's /sys/fs/cgroup.")
	case !exists && o.Host.Live && o.Kubelet.Instance != nil:
		return open(want, "kubelet does not use the systemd cgroup driver", "Move kubelet to that driver, or give the machine no huge pages.")
	case !exists && o.Host.Live:
		return plan.Proposal{}
	case o.awaitsKubelet(want) && !o.Settings.MayRestart():
		// Until someone restarts it, the scheduler goes on filling the share that it has.
		return plan.Proposal{}
	case host.Same(o.dropIn, render(limit)) && (o.systemd == nil || !exists || now.IsNear(limit)):
		return plan.Proposal{}
	}
	if err := o.checkUse(limit); err != nil {
		p := open(want, err.Error(), "Move pods off the node, and the daemon sets the limit.")
		p.Steps = o.disarm()
		return p
	}
	p := plan.Proposal{Steps: []plan.Step{o.setStep(limit)}}
	switch {
	case want.IsNew || o.awaitsKubelet(want):
	case limit == o.record.Limit:
		p.Steps[0].Phase = plan.Repair
	default:
		p.Restore = p.Steps
	}
	return p
}

// awaitsKubelet reports whether the running kubelet has another share than the layout's.
func (o *Observed) awaitsKubelet(want *layout.Layout) bool {
	return o.Kubelet.Instance != nil && !o.Kubelet.Memory().Allocatable.IsNear(want.Memory.Default)
}

func open(want *layout.Layout, cause, remedy string) plan.Proposal {
	return plan.Proposal{Findings: finding.List{code.MemoryPromisedTwice.Warning(
		fmt.Sprintf("the kernel lets pods use %s more than their share, which is the size of the huge pages: %s", want.Memory.HugePages(), cause), remedy)}}
}

// checkUse finds why a limit could kill.
func (o *Observed) checkUse(limit ram.Bytes) error {
	used, isKnown := census.WorkingSet(o.Host, o.group)
	pages := census.ChargedHugePages(o.Host, o.group)
	switch {
	case !isKnown && o.Host.Live:
		return errors.New("their cgroup does not show how much they use")
	case used.WithMargin()+pages > limit:
		return fmt.Errorf("they use %s, which with a margin does not fit into %s", (used + pages).Roughly(), limit)
	}
	return nil
}

func render(limit ram.Bytes) []byte {
	return fmt.Appendf(nil, "# Written by kubelet-cpu-agent. Change its memory setting instead.\n[Slice]\nMemoryMax=%d\n", limit)
}

func (o *Observed) setStep(limit ram.Bytes) plan.Step {
	step := plan.Step{ID: fmt.Sprint("pods-limit: ", limit), Summary: fmt.Sprintf("limit all pods together to %s of ordinary memory", limit), Phase: plan.Grow}
	if !host.Same(o.dropIn, render(limit)) {
		step.Changes = []state.File{{Path: o.dropInPath(), Before: o.dropIn, After: render(limit)}}
	}
	step.Do = func(ctx context.Context) error {
		if err := o.tx.Save(Record{Limit: limit}); err != nil {
			return err
		}
		if err := o.write(step.Changes); err != nil {
			return err
		}
		return o.set(ctx, limit)
	}
	return step
}

// disarm removes the drop-in, with which a reload of systemd would lower the limit whatever is in use.
func (o *Observed) disarm() []plan.Step {
	if o.dropIn == nil {
		return nil
	}
	removal := []state.File{{Path: o.dropInPath(), Before: o.dropIn}}
	return []plan.Step{{ID: "pods-limit: disarm", Changes: removal, Do: func(context.Context) error { return o.write(removal) }}}
}

// lift gives the pods kubelet's own limit again, which is never lower.
func (o *Observed) lift() []plan.Step {
	if o.dropIn == nil && o.record.Limit == 0 {
		return nil
	}
	step := plan.Step{ID: "pods-limit: lift", Summary: "leave the limit on all pods to kubelet", Phase: plan.Grow}
	if o.dropIn != nil {
		step.Changes = []state.File{{Path: o.dropInPath(), Before: o.dropIn}}
	}
	step.Do = func(ctx context.Context) error {
		if err := o.write(step.Changes); err != nil {
			return err
		}
		kubelets := o.RAM.Total - o.Kubelet.Memory().Withheld + o.Kubelet.Eviction(o.Kubelet.Config)
		now, exists, unseen := census.MemoryLimit(o.Host, o.group)
		if unseen != nil {
			return plan.Unseen("which limit the pods have on their memory", unseen)
		}
		if exists && kubelets.Exceeds(now) {
			if err := o.set(ctx, kubelets); err != nil {
				return err
			}
		}
		return o.tx.Save(Record{})
	}
	return []plan.Step{step}
}

func (o *Observed) write(files []state.File) error {
	for _, f := range files {
		if err := o.Host.Swap(f.Path, f.Before, f.After); err != nil {
			return state.WriteFailed(err)
		}
		if f.After == nil {
			o.Host.RemoveDirOf(f.Path)
		}
	}
	return nil
}

// set takes only the kernel's word that it has worked.
func (o *Observed) set(ctx context.Context, limit ram.Bytes) error {
	if o.systemd == nil {
		return nil
	}
	err := o.systemd.SetMemoryMax(ctx, o.unit(), int64(limit))
	if now, exists, unseen := census.MemoryLimit(o.Host, o.group); err == nil && exists && !now.IsNear(limit) {
		err = fmt.Errorf("the kernel has %s", now)
	} else {
		err = cmp.Or(err, unseen)
	}
	if err != nil {
		return code.FenceFailed.Error(fmt.Sprintf("cannot limit %s to %s: %s", o.unit(), limit, err), "Check that D-Bus runs. The daemon tries again.")
	}
	return nil
}
