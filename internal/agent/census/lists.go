package census

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// CPUList is a set of CPUs beside its text. Within a census, equal lists share one set.
type CPUList = host.CPUList

// ParseList returns the census's set for a list from elsewhere, such as a record.
func (c *Census) ParseList(text string) (CPUList, error) { return c.lists.Parse(text) }

// ListOf returns the list of a set that a caller has worked out.
func (c *Census) ListOf(cpus cpuset.CPUSet) CPUList { return c.lists.Of(cpus) }

// Union returns the CPUs of some lists. It costs no more for a list that is given many times.
func Union(lists ...CPUList) cpuset.CPUSet {
	distinct := map[string]cpuset.CPUSet{}
	for _, l := range lists {
		distinct[l.List] = l.CPUs
	}
	return cpuset.New().Union(slices.Collect(maps.Values(distinct))...)
}

// Join is Union as a list of the census's own.
func (c *Census) Join(lists ...CPUList) CPUList {
	var texts []string
	for _, l := range lists {
		texts = append(texts, l.List)
	}
	// Lists that the kernel could have printed still parse when they are strung together.
	joined, _ := c.lists.Parse(strings.Join(texts, ","))
	return joined
}

// PerList returns a function that calls judge once for each different list. Work on a set
// grows with its CPUs, so to do it for each thread would cost threads times CPUs.
func PerList[T any](judge func(cpuset.CPUSet) T) func(CPUList) T {
	answers := map[string]T{}
	return func(l CPUList) T {
		answer, isKnown := answers[l.List]
		if !isKnown {
			answer = judge(l.CPUs)
			answers[l.List] = answer
		}
		return answer
	}
}

// PerPair is PerList for two lists, such as a thread's and its cgroup's.
func PerPair[T any](judge func(a, b cpuset.CPUSet) T) func(a, b CPUList) T {
	given := PerList(func(a cpuset.CPUSet) func(CPUList) T {
		return PerList(func(b cpuset.CPUSet) T { return judge(a, b) })
	})
	return func(a, b CPUList) T { return given(a)(b) }
}
