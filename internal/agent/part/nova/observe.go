// Package nova is the part that holds the guests' CPUs. It gives Nova its two CPU
// sets, on the Node or in a file, and knows when Nova has let go of a CPU.
package nova

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Part is the node's Nova, for one round.
type Part struct {
	Host  *host.Host
	Store *state.Store
	Link  *kube.Link
	Log   *slog.Logger
}

// Observed is Nova at one moment. It is a plan.Part.
type Observed struct {
	*snapshot.Snapshot
	part Part

	// was is what the agent has told Nova, and offered its sets.
	was     state.Nova
	offered sets
	// The sets go into the Node's annotation if annotates is set, and into fileName if that is not "".
	annotates bool
	fileName  string
	// file is the present content of fileName, or of the file that the agent wrote.
	file       []byte
	unreadable error
	// neighbours are the files that Nova reads beside the agent's.
	neighbours []kubeletcfg.File
	// guests and computes are empty without a workload in the snapshot.
	guests   []workload.Guest
	computes []compute

	// Watch names the files that were read.
	Watch []string
}

// Observe makes all of the part's reads.
func (p Part) Observe(s *snapshot.Snapshot) *Observed {
	o := &Observed{Snapshot: s, part: p, was: ptr.Deref(s.State.Nova, state.Nova{}), annotates: s.Settings.Nova, fileName: s.Settings.NovaConfig}
	o.offered = parseSets(o.was.Offered)
	// Without the settings, sets that have followed the pools so far are taken to be managed.
	if s.SettingsAreLost && s.State.Nova != nil && o.offered.all().IsSubsetOf(setsOf(layout.Recorded(s.State.Applied)).all()) {
		o.annotates, o.fileName = o.annotates || o.was.File == "" || o.annotation() != "", o.was.File
	}
	if name := cmp.Or(o.was.File, o.fileName); name != "" {
		o.file, o.unreadable = p.Host.Read(name)
		o.Watch = []string{name}
	}
	if s.Workload == nil {
		return o
	}
	if o.fileName != "" {
		o.neighbours = readNeighbours(p.Host, o.fileName)
	}
	for _, process := range s.Workload.Processes {
		if guest, ok := workload.AsGuest(process); ok {
			o.guests = append(o.guests, guest)
		} else if c, ok := asCompute(process); ok {
			o.computes = append(o.computes, c)
		}
	}
	return o
}

func (o *Observed) isManaged() bool { return o.annotates || o.fileName != "" }

func (o *Observed) annotation() string {
	if o.Node == nil {
		return ""
	}
	return o.Node.Annotations[nodeapi.NovaAnnotation]
}

// Holds returns the CPUs on which Nova may still put a guest.
func (o *Observed) Holds() plan.Claim {
	claim := plan.Claim{Side: plan.Guests, Explain: func(wanted cpuset.CPUSet) finding.Finding {
		return finding.Error("nova-holds-cpus", fmt.Sprintf("CPUs %s go to pods only after Nova has let go of them", wanted),
			"The agent takes them out of Nova's sets. Then restart nova-compute, and the daemon goes ahead.")
	}}
	if o.isManaged() {
		claim.CPUs = o.offered.all().Union(o.lingering())
	}
	return claim
}

// lingering returns the CPUs that Nova may have though the agent no longer offers them.
func (o *Observed) lingering() cpuset.CPUSet {
	var held cpuset.CPUSet
	if o.annotates {
		// A new nova-compute pod gets what the Node says, whatever the agent meant.
		var published nodeapi.NovaCPUs
		_ = json.Unmarshal([]byte(o.annotation()), &published)
		held = parseSets(published).all()
	}
	isUnsure := o.annotates && (o.Node == nil || o.Workload != nil && o.Workload.Unlisted != nil) || o.fileHasDrifted() || o.isBetweenStarts()
	for _, c := range o.outdatedComputes() {
		held, isUnsure = held.Union(c.Dedicated, c.Shared), isUnsure || !c.FromEnv
	}
	if isUnsure {
		held = held.Union(layout.CPUs(o.was.Withdrawn))
	}
	return held.Difference(o.offered.all())
}

// isBetweenStarts reports a pod that gets Nova's sets but has no nova-compute
// now. While the controller is down, it would come back with old ones.
func (o *Observed) isBetweenStarts() bool {
	return o.Workload != nil && len(o.computes) == 0 && slices.ContainsFunc(o.Workload.ActivePods(), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == dedicatedSetVariable })
		})
	})
}

// outdatedComputes returns those that run with other sets than are offered.
func (o *Observed) outdatedComputes() []compute {
	if o.was.Changed.IsZero() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.computes), func(c compute) bool {
		if c.FromEnv {
			return (sets{c.Dedicated, c.Shared}).text() == o.was.Offered
		}
		return !c.Started.Before(o.was.Changed)
	})
}

// Record returns what the state is to keep of Nova. Once no nova-compute can have the
// withdrawn CPUs any more, they are forgotten, and an idle round need not look for one.
func (o *Observed) Record() *state.Nova {
	if !o.was.Unsettled || !o.isManaged() || o.Workload == nil || len(o.outdatedComputes()) > 0 || !o.lingering().IsEmpty() {
		return o.State.Nova
	}
	settled := o.was
	settled.Withdrawn, settled.Unsettled = "", false
	return &settled
}
