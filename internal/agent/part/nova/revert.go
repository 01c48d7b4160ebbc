package nova

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// planRevert takes the agent's settings away only where Nova can do without them. A nova-compute without
// sets offers every CPU, or does not start beside a pinned guest, and a wired pod does not start at all.
func (o *Observed) planRevert() plan.Proposal {
	var p plan.Proposal
	if o.record.Handover != nil {
		// A handover would put the settings back.
		p.Steps = append(p.Steps, plan.Step{ID: "nova: give up", Phase: plan.Grow, Do: func(context.Context) error {
			return o.update(func(record *Record) { record.Handover = nil })
		}})
	}
	switch name := cmp.Or(o.was.File, o.fileName); {
	case o.file == nil || o.fileIsForeign():
	case o.needsFile(name):
		p.Findings = append(p.Findings, code.NovaUnmanaged.Warning(name+" stays, because Nova's own files do not give it the same CPU sets",
			"The file is now yours. Move its settings into nova.conf if you like, and then remove it."))
	default:
		p.Steps = append(p.Steps, o.removeFileStep(name))
	}
	switch {
	case o.annotation() == "":
	case o.needsAnnotation():
		p.Findings = append(p.Findings, code.NovaUnmanaged.Warning("the Node keeps its annotation "+nodeapi.NovaAnnotation+", because nova-compute's pod does not start without it",
			"Give the sets to the Nova chart with nova-workload-controller values --cpu-sets, as docs/upgrade.md shows, and then remove the annotation."))
	default:
		p.Steps = append(p.Steps, o.removeAnnotationStep())
	}
	return p
}

// mayBePresent is isPresent for a decision that needs a certain no.
func (o *Observed) mayBePresent() bool {
	return o.isPresent() || o.computeFault != nil || o.guestFault() != nil
}

func (o *Observed) needsFile(name string) bool {
	config := novafacts.NextConfig(o.Host, name)
	if len(o.computes) > 0 {
		config = o.computes[0].Config
	}
	given, _ := configuredSets(config)
	own, isValid := configuredSets(config.Without(name))
	// A container may have a copy under another name, which would then count as the site's own.
	canDoWithout := isValid && slices.Contains(config.Files, name) && own.hasSameCPUs(given)
	return o.mayBePresent() && !canDoWithout
}

func (o *Observed) needsAnnotation() bool {
	// A wired pod is missing for a moment while it is replaced.
	return o.pod() != nil || o.areUnlisted() || len(o.computes) == 0 && o.mayBePresent()
}

func (o *Observed) removeFileStep(name string) plan.Step {
	return plan.Step{
		ID: "nova: remove the file", Summary: "remove " + name, Phase: plan.Grow, Changes: []state.File{{Path: name, Before: o.file}},
		Do: func(context.Context) error {
			if err := o.Host.Swap(name, o.file, nil); err != nil {
				return state.WriteFailed(err)
			}
			return nil
		},
	}
}

func (o *Observed) removeAnnotationStep() plan.Step {
	return plan.Step{ID: "nova: remove the annotation", Phase: plan.Grow, Do: func(ctx context.Context) error {
		patch := kube.NewPatch(o.Link.Node)
		patch.Annotate(nodeapi.NovaAnnotation, "")
		if err := o.Link.Patch(ctx, patch); err != nil {
			return kube.Behind(err)
		}
		return nil
	}}
}
