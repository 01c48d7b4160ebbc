package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// view is one look at the node, and the plan that follows from it.
type view struct {
	snapshot *plan.Snapshot
	// kubelet is nil, and status zero, if the CPUs or the state cannot be read.
	kubelet kubeletView
	status  plan.Status
	// shown is the layout to show, which may be one that was refused, or nil.
	shown *layout.Layout
	// inputFindings say what is wrong with the input itself, whatever the node is doing.
	inputFindings finding.List
	// awaitsKubelet says that nothing new is applied before a kubelet runs.
	awaitsKubelet bool
	// followsCanaries says that the node would start on a change, but the canaries have its config and go first.
	followsCanaries bool
	// kubeletIsUnseen says that one may run although none was found.
	kubeletIsUnseen bool
	// hasCachedPods says that its pods come from the API server's cache, and may be a moment behind.
	hasCachedPods bool
	// found and uses ask the parts at their first call. They are nil if kubelet is.
	found func() layout.Found
	uses  func() []layout.Use
	goal  plan.Goal
	plan  plan.Plan
}

// kubeletView is what the first part, which is kubelet's, can tell beyond the contract.
type kubeletView interface {
	Describe() outcome.Kubelet
	Compare(*layout.Layout) outcome.Kubelet
	Keys(*layout.Layout) ([]byte, finding.List)
	Render(*layout.Layout) ([]byte, finding.List)
}

// look takes one census, of which an idle round reads next to nothing.
func (r *round) look(ctx context.Context) view {
	var topology *cpupool.Topology
	topology, r.sysfsFault = cpupool.ReadTopology(r.Host.FS())
	// A whole fleet may be waiting, and would ask at every round.
	isCached := r.unattended && (r.turn == nil || r.memory.isHeldUp && !r.turn.HasBegun())
	c := r.newCensus(func() ([]corev1.Pod, error) { return r.listPods(ctx, isCached) })
	seen := r.standing().Kubelet
	v := r.lookAt(ctx, topology, c, seen)
	if seen != nil && len(v.plan.Steps)+len(v.plan.Stopped) > 0 {
		// Going by the kubelet that was seen last can pass over a second one.
		if _, err := kubeletfacts.Discover(ctx, r.finder(), c, nil); err != nil {
			v = r.lookAt(ctx, topology, c, nil)
		}
	}
	v.hasCachedPods = isCached
	return v
}

func (r *round) listPods(ctx context.Context, isCached bool) ([]corev1.Pod, error) {
	switch {
	case r.savedPods != nil:
		return r.podsOf(cmp.Or(r.link.NodeName, r.settings.NodeName), r.savedPods)
	case isCached:
		return r.link.CachedPods(ctx)
	}
	return r.link.Pods(ctx)
}

// lookAt reads the facts, chooses the layout, lets each part observe, and plans.
func (r *round) lookAt(ctx context.Context, topology *cpupool.Topology, c *census.Census, seen *kubeletfacts.Instance) view {
	found, undiscovered := kubeletfacts.Discover(ctx, r.finder(), c, seen)
	r.connect(found.Args.Value("hostname-override"), found.PathFlag("kubeconfig"))
	r.hearOperator(r.link.ReadNode(ctx))
	s := &plan.Snapshot{
		Site: r.site(), ReadOnly: !r.mayAct(), Now: r.Host.Now(), BootID: r.Host.BootID(),
		SettingsAreLost: r.settingsFault != nil || r.settings.IsBlank || layout.ConfigIsGone(r.settings, r.store.Applied),
		Topology:        topology, RAM: ram.Read(r.Host.FS()), Node: r.link.Node, Census: c, Applied: r.store.Applied,
		Kubelet: &kubeletfacts.Kubelet{Kubelet: found},
	}
	v := view{snapshot: s, inputFindings: r.faults(c), kubeletIsUnseen: undiscovered != nil}
	if topology == nil || code.Stops(r.stateFaults...) {
		v.goal, v.plan.Findings = plan.Goal{Unknown: true}, slices.Concat(v.inputFindings, r.checkPause())
		return v
	}
	s.Kubelet = kubeletfacts.Read(ctx, r.kubeletInput(s), found, undiscovered)
	v.found, v.uses = sync.OnceValue(func() layout.Found { return r.find(s) }), sync.OnceValue(func() []layout.Use { return r.uses(s) })
	v = r.aim(v)
	r.settings = r.allowed(v.revision())
	s.Settings, s.Want, s.Last, v.goal.Overrides = r.settings, v.goal.Want, v.goal.Last, r.settings.Override

	observed := make([]plan.Observed, len(r.parts))
	for i, part := range r.parts {
		observed[i] = part.Observe(ctx, s)
		v.status = v.status.Join(observed[i].Status())
	}
	v.kubelet = observed[0].(kubeletView)
	return r.makePlan(ctx, v, observed)
}

func (r *round) kubeletInput(s *plan.Snapshot) kubeletfacts.Input {
	own := r.parts[0].Standing()
	return kubeletfacts.Input{
		Host: r.Host, Settings: r.settings, SettingsAreLost: s.SettingsAreLost, ReadOnly: s.ReadOnly, Booting: r.booting,
		Topology: s.Topology, RAM: s.RAM, Census: s.Census, Node: s.Node,
		Applied: s.Applied, Edited: own.Files, Seen: own.Kubelet, Parser: r.Parser, Versions: r.versions,
	}
}

// aim returns the view with its goal.
func (r *round) aim(v view) view {
	s, k := v.snapshot, v.snapshot.Kubelet
	in := &layout.Input{
		Settings: r.settings, Unattended: r.unattended, Facts: r.facts, FactsFault: r.factsFault,
		Topology: s.Topology, RAM: s.RAM, Node: s.Node, KubeReserved: k.KubeReserved(), Template: k.Template,
		IsStatic: k.Config.CPU().Static, HidesCgroups: !census.CgroupExists(r.Host, "/"),
		CallsForSplit: func() bool {
			return slices.ContainsFunc(r.parts, func(p plan.Opened) bool { return p.CallsForSplit(s) })
		},
		ClaimedPages: func() nodeapi.HugePages { return r.claimedPages(s) },
		Demand:       func() ram.Demand { return r.demand(s) },
		Applied:      s.Applied, Machine: r.store.Machine, Derived: r.store.DerivedMemory, Profile: r.store.Node.Profile,
		NodeName: r.nodeName(), Found: v.found, Uses: v.uses, Chosen: r.store.Chosen, HasFailed: r.standing().HasFailed || r.store.Turn.Failure != "",
	}
	v.goal = plan.Goal{Last: layout.Last(in, r.standing().Isolation), Unknown: true}
	found := k.Findings
	switch {
	case r.revert:
		// Kubelet's faults count only if it has something to take back, which is for its part to say.
		v.goal.Last, v.goal.Unknown, found = nil, code.Stops(v.inputFindings...), nil
	case r.settingsFault != nil:
	case r.unattended && k.AwaitsStart():
		v.shown, v.awaitsKubelet = v.goal.Last, true
		found = append(found, code.KubeletDown.Warning("no kubelet runs, so the agent keeps the last applied pools and applies nothing new",
			"Start kubelet, and the agent then checks and applies the new pools. Or run apply, which writes them without verifying that kubelet starts."))
	default:
		choice := layout.Choose(in)
		r.rememberChoice(choice)
		v.shown, v.inputFindings = choice.Layout, slices.Concat(v.inputFindings, choice.Findings, choice.Objections)
		if !code.Stops(choice.Findings...) {
			v.goal.Want, v.goal.Unknown = choice.Layout, false
		}
	}
	v.goal.Findings = code.Join(found, r.checkPause(), v.inputFindings)
	return v
}

func (r *round) demand(s *plan.Snapshot) ram.Demand {
	var all ram.Demand
	for _, part := range r.parts {
		all = all.Join(part.Demand(s))
	}
	return all
}

func (r *round) claimedPages(s *plan.Snapshot) nodeapi.HugePages {
	var all nodeapi.HugePages
	for _, part := range r.parts {
		all = ram.Most(all, part.ClaimedPages(s))
	}
	return all
}

func (r *round) rememberChoice(choice layout.Choice) {
	r.store.Machine, r.store.DerivedMemory = cmp.Or(choice.Machine, r.store.Machine), cmp.Or(choice.Derived, r.store.DerivedMemory)
	if choice.Layout != nil {
		r.store.Chosen = choice.Chosen
	}
	if choice.Profile != nil {
		r.store.Node.Profile = choice.Profile
	}
}

// makePlan plans again if the work that it finds may not begin.
func (r *round) makePlan(ctx context.Context, v view, observed []plan.Observed) view {
	v.plan = plan.Make(v.goal, observed)
	if r.settings.IsBlank && !r.revert && v.plan.HasNewWork() {
		// A node that already runs with the defaults is not troubled, but none moves to them.
		lost := r.Settings.Lost(r.settings)
		v.inputFindings, v.goal.Findings = append(v.inputFindings, lost), append(v.goal.Findings, lost)
		v.goal.Want, v.goal.Unknown = nil, true
		v.plan = plan.Make(v.goal, observed)
	}
	if canaries := r.checkCanaries(ctx, v); len(canaries.Findings) > 0 {
		v.goal.Findings = code.Join(v.goal.Findings, canaries.Findings)
		v.plan = plan.Make(v.goal, observed)
		v.followsCanaries = canaries.HaveConfig && !v.plan.HasNewWork()
	}
	return v
}

// handover returns the node's step in a handover, or the zero value.
func (v view) handover() nodeapi.Handover { return ptr.Deref(v.status.Handover, nodeapi.Handover{}) }

// faults returns the findings of all that comes before the parts.
func (r *round) faults(c *census.Census) finding.List {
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
	if r.savedPods != nil {
		if _, err := c.Pods().Get(); err != nil {
			found = append(found, code.PodsInvalid.From(err, ""))
		}
	}
	return found
}
