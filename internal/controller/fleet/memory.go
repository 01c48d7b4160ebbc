package fleet

import (
	"errors"
	"fmt"
	"math"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// maxReservedMB is the largest number that Placement stores.
const maxReservedMB = math.MaxInt32

// checkMemory lets through only text that nodeapi would print itself, since it becomes
// part of nova.conf.
func checkMemory(m nodeapi.NovaMemory) error {
	if m.ReservedMB < 0 || m.ReservedMB > maxReservedMB {
		return fmt.Errorf("its reserved memory is not between 0 and %d MiB", maxReservedMB)
	}
	// The parser's error quotes the input.
	for _, list := range []string{m.ReservedPages, m.ReservedCells} {
		if _, err := nodeapi.ParseHugePages(list); err != nil {
			return errors.New("its reserved huge pages are not a sorted list of values such as node:0,size:2048,count:64")
		}
	}
	return nil
}
