package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// memoryFormulas prints how the machine's memory is split, and the settings that follow from that.
func (t Terminal) memoryFormulas(s ram.Split, kubelet *outcome.KubeletMemory, hasNova bool) {
	taken := []term{{"huge pages", s.HugePages().String()}, {"default", s.Default.String()}, {"vm", s.VM.String()}}
	if s.Devices > 0 {
		taken = slices.Insert(taken, 0, term{"nodes without CPUs", s.Devices.String()})
	}
	t.difference(term{"platform memory", s.Platform().String()}, term{"total", s.Total.String()}, taken...)
	if kubelet != nil {
		t.difference(term{"system-reserved memory", kubelet.SystemReserved.String()},
			term{"total", s.Total.String()}, term{"huge pages", s.HugePages().String()}, term{"default", s.Default.String()},
			term{"kube-reserved", kubelet.KubeReserved.String()}, term{"eviction", kubelet.Eviction.String()})
	}
	if hasNova {
		inMiB := func(amount ram.Bytes) string { return fmt.Sprint(int64(amount / ram.MiB)) }
		t.difference(term{"reserved_host_memory_mb", fmt.Sprint(s.Nova().ReservedMB)},
			term{"total", inMiB(s.Total)}, term{"vm", inMiB(s.VM)}, term{"Nova's huge pages", inMiB(ram.Sum(s.NovaPages()))})
	}
	if pages := s.Nova().ReservedPages; hasNova && pages != "" {
		t.line(plain, "  reserved_huge_pages  =  "+pages)
		t.gap()
	}
}

// cells prints the split on each NUMA node, if there are several.
func (t Terminal) cells(cells []ram.Cell) {
	if len(cells) == 0 {
		return
	}
	rows := [][]string{{"NUMA NODE", "PLATFORM", "DEFAULT", "VM"}}
	for _, c := range cells {
		rows = append(rows, []string{strconv.Itoa(c.Node), c.Platform.String(), c.Default.String(), c.VM.String()})
	}
	t.table("  ", rows)
	t.gap()
}

// nodeMemory prints the NUMA nodes, if guests are bound to any.
func (t Terminal) nodeMemory(nodes []census.NodeMemory) {
	if !slices.ContainsFunc(nodes, func(n census.NodeMemory) bool { return n.Guests > 0 }) {
		return
	}
	rows := [][]string{{"NUMA NODE", "ORDINARY MEMORY", "BOUND TO IT", "HEADROOM"}}
	for _, n := range nodes {
		headroom := "unknown"
		if n.Headroom != nil {
			headroom = n.Headroom.String()
		}
		rows = append(rows, []string{strconv.Itoa(n.Node), n.Ordinary.String(), fmt.Sprintf("%s of %s", n.Bound, count(n.Guests, "guest")), headroom})
	}
	t.gap()
	t.table("", rows)
}

// memoryClause completes a sentence about allocatable CPU, on a node that splits its memory.
func memoryClause(k outcome.Kubelet, showsChange bool) string {
	switch m := k.Memory; {
	case m == nil:
		return ""
	case showsChange:
		return fmt.Sprintf(", and memory from %s to %s", m.Allocatable, m.Want)
	default:
		return fmt.Sprintf(", and memory %s", m.Want)
	}
}

// shareList returns "" for a node that does not split its memory.
func shareList(m nodeapi.MemorySplit) string {
	if m == (nodeapi.MemorySplit{}) {
		return ""
	}
	return fmt.Sprintf("default=%.12s vm=%.12s", m.Default, m.VM)
}
