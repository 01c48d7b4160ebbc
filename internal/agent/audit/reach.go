package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
)

// reach is where the tasks of one thing may run: their different lists, by their text.
// It is never made into one set, which each of thousands of things would have a copy of.
type reach map[string]census.CPUList

// reaches holds the reach of things by their names.
type reaches map[string]reach

func (r reaches) add(name string, cpus census.CPUList) {
	if r[name] == nil {
		r[name] = reach{}
	}
	r[name][cpus.List] = cpus
}

// area is the CPUs of a pool, or those in none. It works on each different list once.
type area struct {
	// partOf returns those of a list's CPUs that lie in the area.
	partOf   func(census.CPUList) census.CPUList
	isSubset func(part, whole census.CPUList) bool
	// unions holds the text of each union, by the texts of its parts.
	unions map[string]string
}

func newArea(cpus cpuset.CPUSet) area {
	partOf := func(other cpuset.CPUSet) census.CPUList {
		part := other.Intersection(cpus)
		return census.CPUList{List: part.String(), CPUs: part}
	}
	return area{partOf: census.PerList(partOf), isSubset: census.PerPair(cpuset.CPUSet.IsSubsetOf), unions: map[string]string{}}
}

// touchedBy returns the names of the things that reach into the area, in order.
func (a area) touchedBy(all reaches) []string {
	names := []string{}
	for name, r := range all {
		for _, cpus := range r {
			if a.partOf(cpus).List != "" {
				names = append(names, name)
				break
			}
		}
	}
	slices.Sort(names)
	return names
}

// reachedBy returns the list of the area's CPUs that a thing can run on.
func (a area) reachedBy(r reach) string {
	parts := a.partsOf(r)
	if len(parts) == 0 {
		return ""
	}
	// A pinned thread seldom adds a CPU to those of its unpinned siblings.
	widest := slices.MaxFunc(slices.Collect(maps.Values(parts)), func(a, b census.CPUList) int { return cmp.Compare(a.CPUs.Size(), b.CPUs.Size()) })
	maps.DeleteFunc(parts, func(list string, part census.CPUList) bool { return list != widest.List && a.isSubset(part, widest) })
	key := strings.Join(slices.Sorted(maps.Keys(parts)), " ")
	if _, isKnown := a.unions[key]; !isKnown {
		a.unions[key] = parts.union().String()
	}
	return a.unions[key]
}

// floatedOverBy returns the list of the area's CPUs that a thing can run on without a thread that is pinned there.
func (a area) floatedOverBy(r reach) string {
	pins, floats := reach{}, reach{}
	for list, cpus := range r {
		if cpus.CPUs.Size() == 1 {
			pins[list] = cpus
		} else {
			floats[list] = cpus
		}
	}
	pinned := a.partsOf(pins).union()
	if pinned.IsEmpty() {
		return a.reachedBy(floats)
	}
	return a.partsOf(floats).union().Difference(pinned).String()
}

// partsOf cuts a reach down to the area.
func (a area) partsOf(r reach) reach {
	parts := reach{}
	for _, cpus := range r {
		if part := a.partOf(cpus); part.List != "" {
			parts[part.List] = part
		}
	}
	return parts
}

func (r reach) union() cpuset.CPUSet {
	var sets []cpuset.CPUSet
	for _, cpus := range r {
		sets = append(sets, cpus.CPUs)
	}
	return cpuset.New().Union(sets...)
}
