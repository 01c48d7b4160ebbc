package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// view is one look at the node, and the plan that follows from it.
type view struct {
	snapshot *snapshot.Snapshot
	// kubelet and nova are nil if the CPUs or the state cannot be read.
	kubelet *kubelet.Observed
	nova    *nova.Observed
	// fences holds those that are in effect.
	fences config.Fences
	// shown is the layout to show, which may be one that was refused, or nil.
	shown *layout.Layout
	// inputFindings say what is wrong with the input itself, whatever the node is doing.
	inputFindings finding.List
	// awaitsKubelet says that nothing new is applied before a kubelet runs.
	awaitsKubelet bool
	// followsCanaries says that the node would start on a new config, but the canaries have it and go first.
	followsCanaries bool
	// kubeletIsUnseen says that one may run although none was found.
	kubeletIsUnseen bool
	goal            plan.Goal
	plan            plan.Plan
	// watch names the host's files that the plan depends on.
	watch []string
}

// look reads the pods and processes only if the plan asks for that, or the last one
// did, which keeps an idle round cheap.
func (r *round) look(ctx context.Context) view {
	// On a large machine this is the longest read, so a second, closer look shares it.
	var topology *cpupool.Topology
	topology, r.sysfsFault = cpupool.ReadTopology(r.Host.FS())

	// A process that has not yet seen Nova's guests is sure to ask.
	isSureToAsk := !r.memory.hasLooked && r.settings.ManagesNova()
	v := r.lookOnce(ctx, topology, r.memory.needsWorkload || isSureToAsk)
	if v.plan.NeedsWorkload && v.snapshot.Workload == nil {
		v = r.lookOnce(ctx, topology, true)
	}
	r.memory.hasLooked, r.memory.needsWorkload = true, v.plan.NeedsWorkload
	return v
}

func (r *round) lookOnce(ctx context.Context, topology *cpupool.Topology, closely bool) view {
	s, undiscovered := r.snapshot(ctx, topology, closely)
	v := view{snapshot: s, inputFindings: r.faults(s), kubeletIsUnseen: undiscovered != nil}
	if s.Topology == nil || code.Stops(r.stateFaults...) {
		v.goal, v.plan.Findings = plan.Goal{Unknown: true}, slices.Concat(v.inputFindings, r.checkPause())
		return v
	}

	v.kubelet = r.kubeletPart().Observe(ctx, s, undiscovered)
	v.nova = r.novaPart(v.kubelet.OfferedMemory()).Observe(ctx, s)

	// What was seen is remembered whether or not anything may be changed.
	r.store.Kubelet = cmp.Or(v.kubelet.Running(), r.store.Kubelet)
	if len(r.splits.Splits) > 0 {
		r.splits.Kubelet = cmp.Or(v.kubelet.RunningMemory(), r.splits.Kubelet)
	}
	r.store.Nova, r.nova.NovaRecord = v.nova.Records()
	v = r.aim(v)
	fences := r.observeFences(v)
	// Within a phase, steps go in this order. So Nova gets a CPU after the fences have let go of it.
	parts := []plan.Part{v.kubelet, fences.pods, fences.host, fences.irq, v.nova}
	v.watch = slices.Concat(v.kubelet.Watch, fences.pods.Watch, fences.host.Watch, fences.irq.Watch, v.nova.Watch)
	v.fences = fences.inEffect()
	v.plan = plan.Make(v.goal, parts)
	if s.Settings.IsBlank && !r.revert && v.plan.HasNewWork() {
		// A node that already runs with the defaults is not troubled, but none moves to them.
		lost := r.Settings.Lost(s.Settings)
		v.inputFindings, v.goal.Findings = append(v.inputFindings, lost), append(v.goal.Findings, lost)
		v.goal.Want, v.goal.Unknown = nil, true
		v.plan = plan.Make(v.goal, parts)
	}
	if canaries := r.checkCanaries(ctx, v); len(canaries.Findings) > 0 {
		v.goal.Findings = code.Join(v.goal.Findings, canaries.Findings)
		v.plan = plan.Make(v.goal, parts)
		v.followsCanaries = canaries.HaveConfig && !v.plan.HasNewWork()
	}
	return v
}

func (r *round) kubeletPart() kubelet.Part {
	return kubelet.Part{Host: r.Host, Runner: r.runner, Parser: r.Parser, Memory: &r.memory.kubelet, Versions: r.versions, Booting: r.booting}
}

func (r *round) novaPart(podsMemory ram.Bytes) nova.Part {
	p := nova.Part{
		Host: r.Host, Store: r.store, Records: r.nova, Link: &r.link, Libvirt: r.Libvirt, Halt: r.turn.Record,
		PodsMemory: podsMemory, Memory: &r.memory.nova, Log: r.Log,
	}
	if !r.booting {
		p.Systemd = r.Systemd
	}
	return p
}

// handover returns the node's step with Nova.
func (v view) handover() nodeapi.Handover {
	if v.nova == nil {
		return nodeapi.Handover{}
	}
	return v.nova.Handover()
}

// aim returns the view with its goal.
func (r *round) aim(v view) view {
	k := v.kubelet
	v.goal = plan.Goal{Last: k.Last, Unknown: true, Overrides: r.settings.Override}
	found := k.Findings
	switch {
	case r.revert:
		v.goal.Last, v.goal.Unknown = nil, code.Stops(v.inputFindings...)
		if len(r.store.Owned) == 0 {
			found = nil
		}
	case r.settingsFault != nil:
	case r.unattended && k.AwaitsStart():
		v.shown, v.awaitsKubelet = k.Last, true
		found = append(found, code.KubeletDown.Warning("no kubelet runs, so the agent keeps the last applied pools and applies nothing new",
			"Start kubelet, and the agent then checks and applies the new pools. Or run apply, which writes them without verifying that kubelet starts."))
	default:
		choice := layout.Choose(v.snapshot, k.KubeReserved())
		r.rememberChoice(choice)
		v.shown, v.inputFindings = choice.Layout, append(v.inputFindings, choice.Findings...)
		if !code.Stops(choice.Findings...) {
			v.goal.Want, v.goal.Unknown = choice.Layout, false
		}
	}
	v.goal.Findings = code.Join(found, r.checkPause(), v.inputFindings)
	return v
}

func (r *round) rememberChoice(choice layout.Choice) {
	r.store.Machine = cmp.Or(choice.Machine, r.store.Machine)
	if choice.Profile != nil {
		r.store.Node.Profile = choice.Profile
	}
}

// snapshot also returns the error of finding kubelet.
func (r *round) snapshot(ctx context.Context, topology *cpupool.Topology, closely bool) (*snapshot.Snapshot, error) {
	c := r.settings
	s := &snapshot.Snapshot{
		Settings: c, Unattended: r.unattended, ReadOnly: r.runner == nil, Facts: r.facts, FactsFault: r.factsFault,
		SettingsAreLost: r.settingsFault != nil || c.IsBlank || layout.ConfigIsGone(c, r.store.Applied),
		Now:             r.Host.Now(), BootID: r.Host.BootID(), Topology: topology,
	}
	var undiscovered error
	if closely {
		// The quick way can pass over a second kubelet.
		s.Workload = &workload.Workload{Processes: r.Host.Processes()}
		s.Kubelet, undiscovered = r.finder().Find(ctx, s.Workload.Processes)
	} else {
		s.Kubelet, undiscovered = r.discover(ctx)
	}
	r.connect(s.Kubelet.Args.Value("hostname-override"), s.Kubelet.PathFlag("kubeconfig"))
	s.Node = r.link.ReadNode(ctx)
	r.hearOperator(s.Node)
	s.State, s.Fences, s.Splits = r.store.State, r.recordedFences(), r.splits.MemoryRecord
	s.RAM = ram.Read(r.Host.FS())
	if w := s.Workload; w != nil && r.savedPods != nil {
		w.Pods, w.Unlisted = r.podsOf(cmp.Or(r.link.NodeName, c.NodeName), r.savedPods)
	} else if w != nil {
		w.Pods, w.Unlisted = r.link.Pods(ctx)
	}
	return s, undiscovered
}

// discover spares the scan of all processes while the known kubelet lives.
func (r *round) discover(ctx context.Context) (distro.Kubelet, error) {
	if known := r.store.Kubelet; known != nil && r.Host.Process(known.PID).ID() == known.ID {
		k, err := r.finder().Find(ctx, []host.Process{r.Host.Process(known.PID)})
		if err == nil && k.Running != nil {
			return k, nil
		}
	}
	return r.finder().Find(ctx, r.Host.Processes())
}

// finder asks systemd only on a live host, and never at boot, when the bus may not be up yet.
func (r *round) finder() distro.Finder {
	f := distro.Finder{Host: r.Host, Unit: r.settings.KubeletUnit}
	if r.Host.Live && !r.booting {
		f.Systemd = r.Systemd
	}
	return f
}

// connect takes the Node's name and the kubeconfig from kubelet, where the settings give none.
func (r *round) connect(nodeName, kubeconfig string) {
	r.link = kube.Link{Fault: kube.ErrBooting}
	if !r.booting {
		r.link = r.dial(r.credentials(r.settings, nodeName, kubeconfig))
	}
}

// faults returns the findings of all that comes before the parts.
func (r *round) faults(s *snapshot.Snapshot) finding.List {
	found := slices.Concat(r.notes, r.stateFaults)
	if r.settingsFault != nil && r.revert {
		// Broken settings are a common reason to revert, and the state has what it takes.
		found = append(found, code.AsWarnings(*r.settingsFault)...)
	} else if r.settingsFault != nil {
		found = append(found, *r.settingsFault)
	}
	if r.sysfsFault != nil {
		found = append(found, code.SysfsUnreadable.Error(
			fmt.Sprintf("cannot read the CPUs under %s: %s", r.Host.Root, r.sysfsFault), "Check that --host-root holds the host's /sys."))
	}
	if s.Workload != nil {
		if f, ok := errors.AsType[finding.Finding](s.Workload.Unlisted); ok {
			found = append(found, f)
		}
	}
	return found
}
