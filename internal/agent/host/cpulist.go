package host

import (
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// CPUList is a set of CPUs beside its text. The zero value has no CPU.
type CPUList struct {
	// List is as the kernel prints it. Equal sets have equal lists, so it serves as their key.
	List string
	CPUs cpuset.CPUSet
}

// CPULists holds the lists that have been parsed, by their text. A host has thousands of threads and
// interrupts but few different lists, and a set takes time and memory for each of its CPUs.
type CPULists map[string]CPUList

// Parse returns the one set that all spellings of a list share.
func (known CPULists) Parse(text string) (CPUList, error) {
	if l, isKnown := known[text]; isKnown {
		return l, nil
	}
	cpus, err := cpupool.ParseList(text)
	if err != nil {
		return CPUList{}, err
	}
	l := known.Of(cpus)
	// The text may be a small part of a file, which it would keep in memory.
	known[strings.Clone(text)] = l
	return l, nil
}

// Of returns the list of a set.
func (known CPULists) Of(cpus cpuset.CPUSet) CPUList {
	text := cpus.String()
	if _, isKnown := known[text]; !isKnown {
		known[text] = CPUList{List: text, CPUs: cpus}
	}
	return known[text]
}
