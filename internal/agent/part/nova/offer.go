package nova

import (
	"context"
	"strings"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// offerStep returns the step that gives Nova these sets, on a route if it is not nil.
func (o *Observed) offerStep(id string, s sets, r *route) plan.Step {
	writes := o.writes(s)
	return plan.Step{ID: id, Changes: writes, Do: func(ctx context.Context) error {
		// The record comes before any write, so that no CPU is Nova's without the agent knowing.
		if err := o.recordOffer(s, r); err != nil {
			return err
		}
		for _, f := range writes {
			if err := o.write(f, s); err != nil {
				return err
			}
		}
		if !s.hasSameCPUs(o.offered) || s.memory == o.offered.memory {
			o.Log.Info("Nova's CPU sets changed", "dedicated", s.dedicated.String(), "shared", s.shared.String())
		}
		if s.memory != o.offered.memory {
			o.Log.Info("Nova's memory settings changed", "reservedMB", s.memory.ReservedMB, "reservedPages", strings.Join(s.memory.PageValues(), " "))
		}
		return o.publish(ctx, s)
	}}
}

func (o *Observed) recordOffer(s sets, r *route) error {
	return o.update(func(record *Record) {
		if !s.equals(o.offered) {
			record.Before = new(o.lastInEffect().text())
		}
		if h := record.Handover; h != nil && r != nil {
			h.Wanted, h.Revision, h.Restore = r.wanted.text(), r.revision, nil
		}
		record.Offer = &Offer{Offered: s.text(), File: o.fileName, Changed: o.Host.Now(), Unsettled: true, Withdrawn: o.withdrawnBy(s).String()}
	})
}

// lastInEffect returns the last of the agent's sets that nova-compute has run with.
func (o *Observed) lastInEffect() sets {
	if o.was.Unsettled && !o.runsWithOffered() {
		return o.before
	}
	return o.offered
}

// update saves a change of the record.
func (o *Observed) update(change func(*Record)) error { return o.tx.Save(o.changed(change)) }

func (o *Observed) changed(change func(*Record)) Record {
	record := o.tx.Record()
	if record.Handover != nil {
		record.Handover = new(*record.Handover)
	}
	change(&record)
	return record
}

// write replaces the agent's file, and notes which processes are older than the new one.
func (o *Observed) write(f state.File, s sets) error {
	if err := o.Host.Swap(f.Path, f.Before, f.After); err != nil {
		return state.WriteFailed(err)
	}
	computes, unseen := o.afterWrite(s)
	return o.update(func(record *Record) {
		record.Computes, record.Written = computes, time.Time{}
		if info, err := o.Host.Stat(f.Path); err == nil && unseen == nil {
			record.Written = info.ModTime()
		}
	})
}

func (o *Observed) publish(ctx context.Context, s sets) error {
	link := o.Link
	if !o.annotates || link.Node == nil {
		return nil
	}
	patch := kube.NewPatch(link.Node)
	patch.Annotate(nodeapi.NovaAnnotation, nodeapi.Encode(s.text()))
	if err := link.Patch(ctx, patch); err != nil {
		return kube.Behind(err)
	}
	return nil
}

// repairs put the offered sets back where someone has changed or removed them.
func (o *Observed) repairs() []plan.Step {
	var steps []plan.Step
	if o.fileHasDrifted() && len(o.checkFile()) == 0 {
		step := o.offerStep("nova: repair", o.offered, nil)
		step.Summary, step.Contests = "put Nova's CPU sets back into "+o.fileName, o.fileName
		steps = append(steps, step)
	}
	// Empty sets are published too: without the annotation, a pod keeps its old ones.
	if o.annotates && o.Node != nil && o.record.Offer != nil && o.annotation() != nodeapi.Encode(o.offered.text()) {
		steps = append(steps, plan.Step{
			ID: "nova: publish", Summary: "put Nova's CPU sets on the Node", Contests: "the annotation " + nodeapi.NovaAnnotation,
			Do: func(ctx context.Context) error { return o.publish(ctx, o.offered) },
		})
	}
	return steps
}

// restorable returns the sets to restore if the last change goes wrong. What pods have got since stays theirs.
// A first layout is recorded without waiting for Nova, so its pool may name CPUs that they have yet to get.
func (o *Observed) restorable() sets {
	stillNovas := o.offered.all()
	if !o.Settings.Override.Has(code.NovaHoldsCPUs) {
		stillNovas = stillNovas.Union(layout.CPUs(o.was.Withdrawn))
	}
	return o.before.without(layout.Recorded(o.Applied).CPUs(cpupool.RoleDefault).Difference(stillNovas)).withMemory(o.restorableMemory())
}

// slipped returns the guests that Nova has built between the agent's check and its own
// restart, for which the earlier sets would do and the offered ones do not.
func (o *Observed) slipped() []guest {
	earlier := o.restorable()
	if !o.was.Unsettled || !o.hasOffered() || o.annotates && earlier.isEmpty() || earlier.hasSameCPUs(o.offered) {
		return nil
	}
	overrides := o.Settings.Override
	return o.guestsThat(func(g guest) bool {
		isAccepted := overrides.Has(code.GuestPinned) && !g.pins.IsEmpty() || overrides.Has(code.GuestNeedsPool) && g.pins.IsSubsetOf(o.offered.dedicated)
		// Without sets, Nova takes any guest.
		return !isAccepted && !o.offered.suits(g) && (earlier.suits(g) || o.before.isEmpty())
	})
}

func (o *Observed) describeSlip() string {
	lost := func(g guest) cpuset.CPUSet { return g.pins.Difference(o.offered.dedicated) }
	return "Nova has built guests in the meantime that need its earlier sets: " + describe(o.slipped(), lost)
}

// restoreStep gives Nova earlier sets again. It takes no CPU from pods, and so waits for nobody.
func (o *Observed) restoreStep(s sets) plan.Step {
	step := o.offerStep("nova: restore "+s.String(), s, nil)
	step.Summary = "give Nova its earlier settings back: " + s.String()
	return step
}
