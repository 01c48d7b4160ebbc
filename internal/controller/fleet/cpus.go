package fleet

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// maxCPUs is the most CPUs that Linux can be built for.
const maxCPUs = 8192

// parseCPUs bounds a list before cpuset.Parse, which expands whatever ranges
// it is given, sees it.
func parseCPUs(list string) (cpuset.CPUSet, error) {
	if list == "" {
		return cpuset.New(), nil
	}
	total := uint64(0)
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 16)
		last, errLast := strconv.ParseUint(to, 10, 16)
		total += last - first + 1
		if errFirst != nil || errLast != nil || first > last || last >= maxCPUs || total > maxCPUs {
			return cpuset.New(), fmt.Errorf("a CPU list is not of the form 0-3,8 with ids below %d", maxCPUs)
		}
	}
	return cpuset.Parse(list)
}

// Sizes returns how many CPUs are in the Node's dedicated and shared sets.
func (n Node) Sizes() (dedicated, shared int) {
	// Parse has printed both lists, so they can be read.
	d, _ := parseCPUs(n.CPUs.Dedicated)
	s, _ := parseCPUs(n.CPUs.Shared)
	return d.Size(), s.Size()
}
