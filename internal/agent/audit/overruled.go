package audit

import (
	"fmt"
	"regexp"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
)

// pollThread matches the names that Open vSwitch, DPDK and VPP give to threads which need a CPU each.
var pollThread = regexp.MustCompile(`^(pmd-c\d+|pmd\d+|lcore-(worker|slave)-\d+|dpdk-worker\d+|vpp_wk_\d+)`)

// overruled collects what started inside a fence and asked for CPUs outside it. The kernel
// gives it the whole fence instead, and many programs run on like that.
type overruled struct {
	breaches   []Breach
	isReported map[string]bool
	areApart   func(a, b census.CPUList) bool
}

func newOverruled() *overruled {
	areApart := func(a, b cpuset.CPUSet) bool { return a.Intersection(b).IsEmpty() }
	return &overruled{isReported: map[string]bool{}, areApart: census.PerPair(areApart)}
}

// check takes the threads of one process of a pod or a service, and what its cgroup is set to.
func (o *overruled) check(name string, asked census.CPUList, threads []census.Thread) {
	if o.isReported[name] {
		return
	}
	if has := threads[0].CPUList; asked.List != "" && o.areApart(asked, has) {
		o.report(name, has.List, fmt.Sprintf("%s is set to CPUs %s, and the fence runs it on %s", name, asked.List, has.List))
		return
	}
	for _, t := range threads {
		if t.CPUs.Size() > 1 && pollThread.MatchString(t.Name) {
			o.report(name, t.List, fmt.Sprintf("the poll thread %q of %s has no CPU of its own, and floats over %s inside the fence", t.Name, name, t.List))
			return
		}
	}
}

func (o *overruled) report(name, cpus, message string) {
	o.isReported[name] = true
	o.breaches = append(o.breaches, Breach{PinOverruled, "", cpus, name, message,
		"Run it outside the fence, as docs/fences.md shows for a DPDK pod and for a service. Under the static CPU manager, keep one CPU free of Guaranteed pods."})
}
