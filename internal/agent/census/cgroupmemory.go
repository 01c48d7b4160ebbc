package census

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// PodCgroupsUnder returns the cgroups that hold all pods under kubelet's cgroupRoot, one for each cgroup
// driver. A newer kubelet takes its driver from the container runtime, so its config does not tell.
func PodCgroupsUnder(root string) []string {
	plain := path.Join("/", strings.TrimSuffix(root, ".slice"), "kubepods")
	slice, name := "", ""
	for element := range strings.SplitSeq(plain[1:], "/") {
		name += strings.ReplaceAll(element, "-", "_")
		slice, name = slice+"/"+name+".slice", name+"-"
	}
	return []string{slice, plain}
}

// WorkingSet returns the memory that some cgroups use, as kubelet measures it for eviction,
// and whether that is known: one of them shows it, and none is unreadable. It reads version 1 too.
func WorkingSet(h *host.Host, groups ...string) (sum ram.Bytes, isKnown bool) {
	for _, group := range groups {
		for _, v := range []struct{ dir, usage, idle string }{
			{cgroupMount + group, "/memory.current", "inactive_file"},
			{cgroupMount + "/memory" + group, "/memory.usage_in_bytes", "total_inactive_file"},
		} {
			used, exists, err := readBytes(h, v.dir+v.usage)
			if err != nil {
				return sum, false
			}
			if !exists {
				continue
			}
			stat, _ := h.Get(v.dir + "/memory.stat")
			_, rest, _ := strings.Cut("\n"+stat, "\n"+v.idle+" ")
			var idle ram.Bytes
			// Without the field, all of it counts as used.
			_, _ = fmt.Sscan(rest, &idle)
			sum, isKnown = sum+max(0, used-idle), true
		}
	}
	return sum, isKnown
}

// HugePages returns the memory that some cgroups have touched or reserved in huge pages of one size.
// Beside an error, it returns what could be read.
func HugePages(h *host.Host, size ram.Bytes, groups ...string) (ram.Bytes, error) {
	name := "/hugetlb." + strings.ToUpper(strings.TrimSuffix(size.Quantity().String(), "i")) + "B"
	var sum ram.Bytes
	var faults host.Faults
	for _, group := range groups {
		var most ram.Bytes
		for _, file := range []string{
			cgroupMount + group + name + ".current", cgroupMount + group + name + ".rsvd.current",
			cgroupMount + "/hugetlb" + group + name + ".usage_in_bytes",
		} {
			used, _, err := readBytes(h, file)
			faults.Add(err)
			most = max(most, used)
		}
		sum += most
	}
	return sum, faults.Err()
}

func readBytes(h *host.Host, name string) (amount ram.Bytes, exists bool, err error) {
	text, exists, err := h.ReadValue(name)
	if !exists {
		return 0, false, err
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, false, fmt.Errorf("%s: %w", name, err)
	}
	return ram.Bytes(n), true, nil
}

// MemoryLimit returns the kernel's limit on a cgroup of either version, and false if the cgroup does not show one.
func MemoryLimit(h *host.Host, group string) (limit ram.Bytes, exists bool, err error) {
	name := cgroupMount + group + "/memory.max"
	if text, _ := h.Get(name); text == "max" {
		return math.MaxInt64, true, nil
	}
	if limit, exists, err = readBytes(h, name); exists || err != nil {
		return limit, exists, err
	}
	return readBytes(h, cgroupMount+"/memory"+group+"/memory.limit_in_bytes")
}
