package census

import (
	"fmt"
	"math"
	"path"
	"regexp"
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

// WorkingSet returns the ordinary memory that some cgroups use, as kubelet measures it for eviction,
// and whether that is known: one of them shows it, and none is unreadable. It reads version 1 too.
func WorkingSet(h *host.Host, groups ...string) (sum ram.Bytes, isKnown bool) {
	return usedBesides(h, groups, "inactive_file")
}

// Unreclaimable is WorkingSet without any of the caches.
func Unreclaimable(h *host.Host, groups ...string) (sum ram.Bytes, isKnown bool) {
	return usedBesides(h, groups, "inactive_file", "active_file", "slab_reclaimable")
}

func usedBesides(h *host.Host, groups []string, caches ...string) (sum ram.Bytes, isKnown bool) {
	for _, group := range groups {
		for _, v := range []struct{ dir, usage, prefix string }{
			{cgroupMount + group, "/memory.current", ""},
			{cgroupMount + "/memory" + group, "/memory.usage_in_bytes", "total_"},
		} {
			used, exists, err := readBytes(h, v.dir+v.usage)
			if err != nil {
				return sum, false
			}
			if !exists {
				continue
			}
			// Without a field, all of that counts as used.
			stat, _ := h.Get(v.dir + "/memory.stat")
			for _, cache := range caches {
				used -= ram.Bytes(number(stat, v.prefix+cache+" "))
			}
			sum, isKnown = sum+max(0, used-chargedHugePages(h, group, stat)), true
		}
	}
	return sum, isKnown
}

// number returns the one that follows the start of some line, or 0.
func number(text, start string) int64 {
	_, rest, _ := strings.Cut("\n"+text, "\n"+start)
	var n int64
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// ChargesHugePages reports whether the kernel counts huge pages against the cgroups' limits on memory, as it does under systemd 259.
func ChargesHugePages(h *host.Host) bool {
	mounts, _ := h.Process(1).ReadMounts()
	return strings.Contains(mounts, "memory_hugetlb_accounting")
}

// ChargedHugePages returns how much of a cgroup's memory.current is huge pages.
func ChargedHugePages(h *host.Host, group string) ram.Bytes {
	stat, _ := h.Get(cgroupMount + group + "/memory.stat")
	return chargedHugePages(h, group, stat)
}

func chargedHugePages(h *host.Host, group, stat string) ram.Bytes {
	// The kernel has this line only while it charges them, and from 6.13 on.
	if strings.Contains("\n"+stat, "\nhugetlb ") {
		return ram.Bytes(number(stat, "hugetlb "))
	}
	var sum ram.Bytes
	entries, _ := h.List(cgroupMount + group)
	for _, e := range entries {
		if hugePagesInUse.MatchString(e.Name()) {
			used, _, _ := readBytes(h, path.Join(cgroupMount, group, e.Name()))
			sum += used
		}
	}
	if sum == 0 || !ChargesHugePages(h) {
		return 0
	}
	return sum
}

var hugePagesInUse = regexp.MustCompile(`^hugetlb\.\w+\.current$`)

// OOMKills returns how many processes beneath the cgroups of guests the kernel has killed for lack of memory. It needs version 2.
func OOMKills(h *host.Host) int64 {
	var kills int64
	for _, group := range []string{"/machine.slice", "/machine"} {
		events, _ := h.Get(cgroupMount + group + "/memory.events")
		kills += number(events, "oom_kill ")
	}
	return kills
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
