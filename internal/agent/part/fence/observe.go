// Package fence is the part that keeps pods, or the host's own processes, off the guests'
// CPUs. It sets AllowedCPUs on their slices: live through systemd, and in drop-ins for the
// slices of pods yet to come and for the next boot.
//
// The pods' drop-in is on the prefix kubepods-.slice, and so reaches both QoS slices and every pod's. Systemd reports success
// even when the kernel has refused, so each move reads cpuset.cpus.effective. An affinity that a thread has only inherited, or
// that io_uring gave a worker, is no pin. Before systemd 252 a slice with a drop-in cannot be transient, and its settings stay
// in /run/systemd/system.control after its pod has ended, where the part removes them.
package fence

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// Systemd sets and reads the CPUs of units.
type Systemd interface {
	SetAllowedCPUs(ctx context.Context, unit string, cpus cpuset.CPUSet) error
	AllowedCPUs(ctx context.Context, slice string) (cpuset.CPUSet, error)
}

// Part is one of the two fences that are made of cgroups.
type Part struct {
	plan.Repeatable[Record]
	Fence config.Fence
	// Systemd is nil for a saved host. Only the drop-ins are written then, and while the host boots.
	Systemd Systemd
}

// Name implements plan.Part.
func (p Part) Name() string { return string(p.Fence) + "-fence" }

// Standing implements plan.Part.
func (p Part) Standing(record Record) plan.Standing {
	if !record.isOn() {
		return plan.Standing{}
	}
	return plan.Standing{Isolation: config.Fences{p.Fence}}
}

// Observed is one fence at one moment.
type Observed struct {
	*plan.Snapshot
	name   config.Fence
	tx     plan.Tx[Record]
	record Record
	// systemd is nil if it cannot be asked.
	systemd    Systemd
	askSystemd func() error
	// placements returns the services whose units name CPUs.
	placements func() ([]systemd.Placement, error)
	// dropIns holds the content of each unit's drop-in, which is nil if it has none.
	dropIns    map[string][]byte
	unreadable error

	// The rest is read only if the fence is on, or is to be.
	kernel kernel
	// slices holds the CPUs that the kernel gives each cgroup that the fence sets, which for PID 1 is a scope.
	slices map[string]census.CPUList
	// ceiling is what the cgroup above the slices has.
	ceiling cpuset.CPUSet
	// before is the record's, or what it would be if the fence went on now.
	before map[string]string
	// unseen says why those three may be incomplete.
	unseen error
	// fenced is what a slice would start with now.
	fenced census.CPUList

	// members are the top-level slices that the host fence encloses besides its usual ones, and beyond is what it leaves out.
	members []string
	beyond  beyond
	// wide is the fence as it would be with the slices that can join it, and nil if none can.
	wide *Observed
}

// Observe implements plan.Part.
func (p Part) Observe(ctx context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := p.glance(s, tx.Record())
	o.tx, o.beyond.spared = tx, o.record.Spared
	if !s.Booting {
		o.systemd = p.Systemd
	}
	o.askSystemd = sync.OnceValue(func() error { return o.checkSystemd(ctx) })
	o.readDropIns()
	if !o.hasTraces() && !o.isWantedBy(s.Want) {
		return o, o.record
	}
	if !o.isForPods() {
		o.findMembers()
	}
	o.readCgroups()
	o.record.IsNew = o.record.IsNew && !o.isAsRecorded()
	if !o.isForPods() && o.isWantedBy(s.Want) {
		o.lookBeyond(s.Want.Inside(o.name, s.Topology))
	}
	return o, o.record
}

func (o *Observed) readCgroups() {
	var unseenSlices, unseenCeiling, unseenBefore error
	o.kernel, o.before, o.fenced = readKernel(o.Host), o.record.Before, o.Census.ListOf(o.Topology.Online)
	o.slices, unseenSlices = o.readSlices(o.Census)
	o.ceiling, unseenCeiling = o.readCeiling()
	if !o.hasTraces() && !o.isForPods() {
		o.before, unseenBefore = o.readBefore(slices.Collect(maps.Keys(o.slices)))
	}
	if o.isOn() {
		o.fenced = o.Census.ListOf(layout.CPUs(o.record.CPUs).Intersection(o.Topology.Online))
	}
	o.unseen = cmp.Or(unseenSlices, unseenCeiling, unseenBefore)
}

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status {
	var status plan.Status
	if o.slices == nil {
		return status
	}
	for _, unit := range o.unitsWithDropIn() {
		status.Watch = append(status.Watch, dropInPath(unit))
	}
	if !o.isForPods() && o.isOn() {
		// Whoever opens a slice, as kubelet may at its start, wakes the daemon.
		for _, group := range o.hostGroups() {
			status.Watch = append(status.Watch, census.CpusetFile(group))
		}
	}
	if o.isInEffect() {
		status.Isolation = config.Fences{o.name}
	}
	return status
}

func (o *Observed) isForPods() bool { return o.name == config.FencePods }

func (o *Observed) isWantedBy(l *layout.Layout) bool { return l != nil && l.Fences.Has(o.name) }

func (o *Observed) isOn() bool { return o.record.isOn() }

// hasTraces reports whether there is anything to lift, even if the record was lost.
func (o *Observed) hasTraces() bool {
	return o.record.exists() || slices.ContainsFunc(o.unitsWithDropIn(), func(unit string) bool { return o.dropIns[unit] != nil })
}

// groups returns the cgroups to set. It leaves out kubepods.slice itself, which kubelet opens again at every start. A slice
// of the host's that is not in use is among them, because systemd may have loaded it before its drop-in was written.
func (o *Observed) groups(c *census.Census) ([]string, error) {
	if o.isForPods() {
		return c.Slices(census.PodsSlice).Get()
	}
	return o.hostGroups(), nil
}

func (o *Observed) readSlices(c *census.Census) (map[string]census.CPUList, error) {
	groups, unseen := o.groups(c)
	all := make(map[string]census.CPUList, len(groups))
	for _, group := range groups {
		effective, err := c.Effective(group).Get()
		if effective.Exists {
			all[group] = effective.CPUList
		}
		unseen = cmp.Or(unseen, err)
	}
	return all, unseen
}

func (o *Observed) readCeiling() (cpuset.CPUSet, error) {
	parent := "/"
	if o.isForPods() {
		parent = census.PodsSlice
	}
	effective, err := o.Census.Effective(parent).Get()
	if !effective.Exists {
		return o.Topology.Online, err
	}
	return effective.CPUs, err
}

// readBefore finds the units that someone else has confined. The fence never widens those.
func (o *Observed) readBefore(groups []string) (before map[string]string, unseen error) {
	before = map[string]string{}
	for _, group := range groups {
		asked, err := o.Census.Asked(group).Get()
		if !asked.CPUs.IsEmpty() && !o.Topology.Online.IsSubsetOf(asked.CPUs) {
			before[path.Base(group)] = asked.CPUs.String()
		}
		unseen = cmp.Or(unseen, err)
	}
	return before, unseen
}

// allowed returns what a unit is set to under a fence of these CPUs.
func (o *Observed) allowed(unit string, cpus cpuset.CPUSet) cpuset.CPUSet {
	if before, isConfined := o.before[unit]; isConfined {
		return cpus.Intersection(layout.CPUs(before))
	}
	return cpus
}

// astray returns, in order, the slices whose CPUs are not those of a fence, by the kernel's word.
func (o *Observed) astray(all map[string]census.CPUList, cpus cpuset.CPUSet) []string {
	isUsual := census.PerList(cpus.Intersection(o.ceiling).Equals)
	var groups []string
	for group, effective := range all {
		isInPlace := isUsual(effective)
		if _, isConfined := o.before[path.Base(group)]; isConfined {
			isInPlace = effective.CPUs.Equals(o.allowed(path.Base(group), cpus).Intersection(o.ceiling))
		}
		if !isInPlace {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return groups
}

// reach returns the CPUs of the innermost slice that a cgroup lies in. For one that does
// not exist yet, or was not saved, those are what it would start with.
func (o *Observed) reach(group string) census.CPUList {
	for ; len(group) > 1; group = path.Dir(group) {
		if effective, isSlice := o.slices[group]; isSlice {
			return effective
		}
	}
	return o.fenced
}

// effective returns the CPUs that any of the slices has.
func (o *Observed) effective() cpuset.CPUSet {
	return census.Union(slices.Collect(maps.Values(o.slices))...)
}

// narrowsTo reports whether anything would lose a CPU to a fence.
func (o *Observed) narrowsTo(cpus cpuset.CPUSet) bool {
	return !o.fenced.CPUs.IsSubsetOf(cpus) || !o.effective().IsSubsetOf(cpus)
}

// isInEffect reports whether the fence is on and verified, and is still as it was recorded.
func (o *Observed) isInEffect() bool {
	hasNoSlices := !o.kernel.hasV2 || o.isForPods() && o.kernel.hasPodDir && !o.kernel.hasPodSlice
	return o.isOn() && !o.record.IsMoving && !hasNoSlices && o.isAsRecorded()
}

// isAsRecorded reports whether the drop-ins and the kernel have the record's CPUs.
func (o *Observed) isAsRecorded() bool {
	cpus := layout.CPUs(o.record.CPUs)
	return o.unseen == nil && len(o.writes(cpus)) == 0 && len(o.astray(o.slices, cpus)) == 0
}
