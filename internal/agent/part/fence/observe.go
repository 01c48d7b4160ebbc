// Package fence is the part that keeps pods, or the host's own processes, off the guests'
// CPUs. It sets AllowedCPUs on their slices: live through systemd, and in drop-ins for the
// slices of pods yet to come and for the next boot.
package fence

import (
	"cmp"
	"context"
	"log/slog"
	"path"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Systemd sets and reads the CPUs of units.
type Systemd interface {
	SetAllowedCPUs(ctx context.Context, unit string, cpus cpuset.CPUSet) error
	AllowedCPUs(ctx context.Context, slice string) (cpuset.CPUSet, error)
}

// Kubelet is what the pods' fence needs to know of kubelet.
type Kubelet interface {
	// ConfigFor returns the config that kubelet has under a layout.
	ConfigFor(*layout.Layout) *kubeletcfg.Config
	// AwaitsPerson reports whether kubelet gets to a layout only when someone restarts it.
	AwaitsPerson(*layout.Layout) bool
	// Checkpoint returns that of the CPU manager, or nil.
	Checkpoint() *kubeletcfg.Checkpoint
}

// Part is the node's cgroups, for one look.
type Part struct {
	Host  *host.Host
	Store *state.FenceStore
	// Systemd is nil while the host boots, and on a saved host. Only the drop-ins are written then.
	Systemd Systemd
	Kubelet Kubelet
	// Busy are the CPUs that guests hold.
	Busy cpuset.CPUSet
	Log  *slog.Logger
}

// Observed is one fence at one moment. It is a plan.Part.
type Observed struct {
	*snapshot.Snapshot
	part Part
	name config.Fence

	// record is what the agent has done, if isRecorded is set.
	record     state.Fence
	isRecorded bool
	// dropIns holds the content of each unit's drop-in, which is nil if it has none.
	dropIns    map[string][]byte
	unreadable error

	// The rest is read only if the fence is on, or is to be.
	kernel kernel
	slices []slice
	// ceiling is what the cgroup above the slices has.
	ceiling cpuset.CPUSet
	// before is the record's, or what it would be if the fence went on now.
	before map[string]string
	// inmates is nil unless the fence is to narrow, and the snapshot has a workload.
	inmates *inmates

	// Watch names the files that were read.
	Watch []string
}

// slice is a cgroup that the fence sets, which for PID 1 is a scope.
type slice struct {
	group     string
	effective cpuset.CPUSet
}

func (s slice) unit() string { return path.Base(s.group) }

// Observe makes all of a fence's reads that plans for these layouts need. Any of them may be nil.
func (p Part) Observe(s *snapshot.Snapshot, name config.Fence, layouts ...*layout.Layout) *Observed {
	o := &Observed{Snapshot: s, part: p, name: name, dropIns: map[string][]byte{}}
	o.record, o.isRecorded = p.Store.Fences[string(name)]
	for _, unit := range o.unitsWithDropIn() {
		data, err := p.Host.Read(dropInPath(unit))
		o.dropIns[unit], o.unreadable = data, cmp.Or(o.unreadable, err)
	}
	if !o.hasTraces() && !slices.ContainsFunc(layouts, o.isWantedBy) {
		return o
	}
	for _, unit := range o.unitsWithDropIn() {
		o.Watch = append(o.Watch, dropInPath(unit))
	}
	o.kernel, o.slices, o.ceiling = readKernel(p.Host), o.readSlices(), o.readCeiling()
	o.before = o.record.Before
	if !o.hasTraces() && !o.isForPods() {
		o.before = o.readBefore()
	}
	narrows := func(l *layout.Layout) bool { return o.isWantedBy(l) && o.narrowsTo(o.aim(l)) }
	if s.Workload != nil && slices.ContainsFunc(layouts, narrows) {
		o.inmates = o.readInmates()
	}
	return o
}

func (o *Observed) isForPods() bool { return o.name == config.FencePods }

func (o *Observed) isWantedBy(l *layout.Layout) bool { return l != nil && l.Fences.Has(o.name) }

func (o *Observed) isOn() bool { return o.isRecorded && !o.record.IsLifting }

// hasTraces reports whether there is anything to lift, even if the record was lost.
func (o *Observed) hasTraces() bool {
	return o.isRecorded || slices.ContainsFunc(o.unitsWithDropIn(), func(unit string) bool { return o.dropIns[unit] != nil })
}

// readSlices leaves out kubepods.slice itself, which kubelet opens again at every start.
func (o *Observed) readSlices() []slice {
	groups := cgroup.Hosts()
	if o.isForPods() {
		groups = cgroup.SlicesBeneath(o.part.Host, cgroup.Pods)
	}
	var all []slice
	for _, group := range groups {
		if effective, exists := cgroup.Effective(o.part.Host, group); exists {
			all = append(all, slice{group, effective})
		}
	}
	return all
}

func (o *Observed) readCeiling() cpuset.CPUSet {
	parent := "/"
	if o.isForPods() {
		parent = cgroup.Pods
	}
	if cpus, exists := cgroup.Effective(o.part.Host, parent); exists {
		return cpus
	}
	return o.Topology.Online
}

// readBefore finds the units that someone else has confined. The fence never widens those.
func (o *Observed) readBefore() map[string]string {
	before := map[string]string{}
	for _, s := range o.slices {
		if asked := cgroup.Asked(o.part.Host, s.group); !asked.IsEmpty() && !o.Topology.Online.IsSubsetOf(asked) {
			before[s.unit()] = asked.String()
		}
	}
	return before
}

// allowed returns what a unit is set to under a fence of these CPUs.
func (o *Observed) allowed(unit string, cpus cpuset.CPUSet) cpuset.CPUSet {
	if before, isConfined := o.before[unit]; isConfined {
		return cpus.Intersection(layout.CPUs(before))
	}
	return cpus
}

// astray returns the slices whose CPUs are not those of a fence, by the kernel's word.
func (o *Observed) astray(all []slice, cpus cpuset.CPUSet) []slice {
	return slices.DeleteFunc(slices.Clone(all), func(s slice) bool {
		return s.effective.Equals(o.allowed(s.unit(), cpus).Intersection(o.ceiling))
	})
}

// reach returns the CPUs of the innermost slice that a cgroup lies in. For one that does
// not exist yet, or was not saved, those are what it would start with.
func (o *Observed) reach(group string) cpuset.CPUSet {
	for _, s := range slices.Backward(o.slices) {
		if cgroup.Contains(s.group, group) {
			return s.effective
		}
	}
	if o.isOn() {
		return layout.CPUs(o.record.CPUs).Intersection(o.Topology.Online)
	}
	return o.Topology.Online
}

// narrowsTo reports whether anything would lose a CPU to a fence.
func (o *Observed) narrowsTo(cpus cpuset.CPUSet) bool {
	return !o.reach("").IsSubsetOf(cpus) || slices.ContainsFunc(o.slices, func(s slice) bool { return !s.effective.IsSubsetOf(cpus) })
}

// IsInEffect reports whether the fence is on, and the kernel has it as it was recorded.
func (o *Observed) IsInEffect() bool {
	cpus := layout.CPUs(o.record.CPUs)
	hasNoSlices := !o.kernel.hasV2 || o.isForPods() && o.kernel.hasPodDir && !o.kernel.hasPodSlice
	return o.isOn() && !o.record.IsMoving && !hasNoSlices && len(o.writes(cpus)) == 0 && len(o.astray(o.slices, cpus)) == 0
}
