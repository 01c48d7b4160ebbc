package fence

import (
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Retry lets a default fence be tried again, and the slices that were spared.
func (Part) Retry(record Record) Record {
	record.KeptOff, record.Spared = "", nil
	return record
}

// planByDefault is planFence for a fence that nobody has asked for. What would refuse it leaves it out instead.
func (o *Observed) planByDefault(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	if o.record.KeptOff != "" {
		return plan.Proposal{Findings: o.missing(want, o.record.KeptOff, "Once that is mended, "+askAgain)}
	}
	p := o.planFence(want, rivals)
	obstacles := o.Settings.Override.Apply(p.Findings...).Errors()
	if len(obstacles) == 0 && len(p.Steps) > 0 {
		if err := o.askSystemd(); err != nil {
			obstacles = finding.List{code.BusUnavailable.From(err, "")}
		}
	}
	if len(obstacles) == 0 {
		return p
	}
	first := obstacles[0]
	if !code.FenceMovesTask.IsIn(obstacles) && !code.FenceCoversGuest.IsIn(obstacles) {
		return plan.Proposal{Findings: o.missing(want, first.Message, first.Remedy)}
	}
	// A pod that pins itself looks like any other while it starts, as after each boot.
	// So it takes a person to say that it is gone.
	remember := plan.Step{ID: "fence: keep off", Do: func(context.Context) error { return o.tx.Save(Record{KeptOff: first.Message}) }}
	return plan.Proposal{Steps: []plan.Step{remember}, Findings: o.missing(want, first.Message, first.Remedy+" Then "+askAgain)}
}

const askAgain = "set fence: [pods], or " + nodeapi.HowToRetry

func (o *Observed) missing(want *layout.Layout, cause, remedy string) finding.List {
	if want.Record.Reserve == config.ReserveStrict {
		// Kubelet itself keeps pods inside their pool.
		return nil
	}
	return finding.List{code.FenceMissing.Warning("pods can still run on the guests' CPUs: "+cause, remedy+" To accept the risk, set fence: [].")}
}
