package fence

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// hostGroups returns the cgroups of the host fence: those of services, logins and PID 1, and its other members.
func (o *Observed) hostGroups() []string {
	return append([]string{"/system.slice", "/user.slice", "/init.scope"}, o.members...)
}

// findMembers adds those that have the agent's drop-in, which a lost record no longer names.
func (o *Observed) findMembers() {
	entries, err := o.Host.List(unitDir)
	o.unreadable = cmp.Or(o.unreadable, err)
	for _, e := range entries {
		unit, _ := strings.CutSuffix(e.Name(), ".d")
		if path.Ext(unit) == ".slice" && unit != everyPodSlice && !slices.Contains(o.hostGroups(), "/"+unit) && o.Host.Exists(dropInPath(unit)) {
			o.members = append(slices.Clip(o.members), "/"+unit)
		}
	}
	if len(o.members) > len(o.record.Members) {
		o.readDropIns()
	}
}

// beyond is the top-level cgroups that are neither inside the host fence nor a tenant's.
type beyond struct {
	// joining are the slices that the fence can take in, and spared those that it must leave alone.
	joining, spared []string
	// open describes those that stay outside, and have something that runs on both sides of the fence.
	open   []string
	unseen error
}

// outsider is what runs in one of them.
type outsider struct {
	isTenants bool
	// pinned names something that has chosen CPUs outside the fence, and floating something that merely may run there.
	pinned, floating string
}

// lookBeyond sorts the other top-level cgroups, for a fence of these CPUs.
func (o *Observed) lookBeyond(cpus cpuset.CPUSet) {
	var faults host.Faults
	tops, err := o.Census.Tops().Get()
	faults.Add(err)
	for _, top := range tops {
		if slices.Contains(o.hostGroups(), top) || o.isSetAside(top) {
			continue
		}
		found, err := o.readOutsider(top, cpus)
		faults.Add(err)
		if found != nil && !found.isTenants && err == nil {
			o.beyond.add(top, *found)
		}
	}
	o.beyond.unseen = faults.Err()
	if o.isOn() {
		o.record.Spared = o.beyond.spared
	}
	if len(o.beyond.joining) > 0 {
		o.wide = o.widen()
	}
}

// isSetAside reports whether a top-level cgroup is by its name for pods, for guests, or for services that pin themselves.
func (o *Observed) isSetAside(top string) bool {
	aside := []string{census.PinnedSlice, "/machine.slice", "/machine"}
	for _, group := range o.Kubelet.PodCgroups() {
		aside = append(aside, census.TopOf(group))
	}
	return slices.Contains(aside, top) || strings.HasPrefix(top, "/kubepods")
}

func (b *beyond) add(top string, found outsider) {
	isSlice := path.Ext(top) == ".slice"
	if isSlice && found.pinned != "" && !slices.Contains(b.spared, top) {
		b.spared = append(slices.Clip(b.spared), top)
	}
	switch {
	case isSlice && !slices.Contains(b.spared, top):
		b.joining = append(b.joining, top)
	case found.floating == "":
	case !isSlice:
		b.open = append(b.open, fmt.Sprintf("%s (in %s, which is no slice)", found.floating, top))
	default:
		b.open = append(b.open, fmt.Sprintf("%s (in %s, beside %s)", found.floating, path.Base(top), cmp.Or(found.pinned, "something that was pinned")))
	}
}

// readOutsider returns nil for a cgroup without a process.
func (o *Observed) readOutsider(top string, cpus cpuset.CPUSet) (*outsider, error) {
	var faults host.Faults
	processes, err := o.Census.Processes().Get()
	faults.Add(err)
	reach, err := o.Census.Effective(top).Get()
	faults.Add(err)
	isPinned, isInside := o.pinTest(cpus), census.PerList(func(affinity cpuset.CPUSet) bool { return affinity.IsSubsetOf(cpus) })
	isApart := census.PerList(func(affinity cpuset.CPUSet) bool { return !layout.Overlap(affinity, cpus) })
	var found *outsider
	for _, p := range processes {
		if census.TopOf(p.Group) != top {
			continue
		}
		found = cmp.Or(found, &outsider{})
		guest, err := p.Guest().Get()
		// A libvirt in a cgroup that was made by hand, as OpenStack-Helm's is, starts its guests there.
		if guest != nil || p.InPod || p.Owner == census.Machine || p.IsLibvirt() && path.Ext(top) != ".slice" {
			return &outsider{isTenants: true}, nil
		}
		faults.Add(err)
		threads, err := p.Threads().Get()
		faults.Add(err)
		for _, t := range threads {
			switch {
			case isInside(t.CPUList):
			case isApart(t.CPUList) || isPinned(t, reach.CPUList):
				found.pinned = cmp.Or(found.pinned, fmt.Sprintf("the pinned thread %q of %s", t.Name, p.OwnerName()))
			default:
				found.floating = cmp.Or(found.floating, p.Name)
			}
		}
	}
	if found != nil && found.pinned == "" && path.Ext(top) == ".slice" {
		services, err := o.servicesOutside(cpus, func(s systemd.Placement) bool { return s.Top() == top })
		faults.Add(err)
		found.pinned = strings.Join(services, ", ")
	}
	return found, faults.Err()
}

func (o *Observed) widen() *Observed {
	wide := *o
	wide.members, wide.beyond.joining = slices.Concat(o.members, o.beyond.joining), nil
	wide.readDropIns()
	var unseenSlices, unseenBefore error
	wide.slices, unseenSlices = wide.readSlices(o.Census)
	wide.before, unseenBefore = wide.readBefore(o.beyond.joining)
	maps.Copy(wide.before, o.before)
	wide.unseen = cmp.Or(o.unseen, unseenSlices, unseenBefore)
	return &wide
}
