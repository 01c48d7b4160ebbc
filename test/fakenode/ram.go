package fakenode

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// MemoryCheckpoint is the file of kubelet's memory manager.
const MemoryCheckpoint = "/var/lib/kubelet/memory_manager_state"

// RAM is a host's memory, in equal parts on its NUMA nodes.
type RAM struct {
	Total ram.Bytes
	// Nodes is 1 if it is left out.
	Nodes int
	// PagesPerNode counts huge pages of 1 GiB.
	PagesPerNode int64
}

func (r RAM) hugePages() ram.Bytes { return ram.Bytes(r.PagesPerNode) * ram.Bytes(r.Nodes) * ram.GiB }

func (r RAM) perNode() ram.Bytes { return r.Total / ram.Bytes(r.Nodes) / ram.KiB * ram.KiB }

// SetRAM gives the host memory, which it keeps through boots. Without any, kubelet reports none.
func (h Host) SetRAM(r RAM) {
	r.Nodes = cmp.Or(r.Nodes, 1)
	*h.ram = r
	h.showRAM()
}

func (h Host) showRAM() {
	const pages = "/hugepages/hugepages-1048576kB/nr_hugepages"
	r := *h.ram
	if r.Total == 0 {
		return
	}
	h.Write("/proc/meminfo", fmt.Sprintf("MemTotal:       %d kB\nMemFree:        1024 kB\n", r.Total/ram.KiB))
	h.Write("/sys/kernel/mm"+pages, fmt.Sprintln(int64(r.hugePages()/ram.GiB)))
	for node := range r.Nodes {
		dir := fmt.Sprint("/sys/devices/system/node/node", node)
		h.Write(dir+"/meminfo", fmt.Sprintf("Node %d MemTotal:       %d kB\n", node, r.perNode()/ram.KiB))
		h.Write(dir+pages, fmt.Sprintln(r.PagesPerNode))
	}
}

// UseMemory sets how much a cgroup uses, beside some idle page cache.
func (h Host) UseMemory(group string, used ram.Bytes) {
	const cache = ram.GiB
	h.Write("/sys/fs/cgroup"+group+"/memory.current", fmt.Sprintln(int64(used+cache)))
	h.Write("/sys/fs/cgroup"+group+"/memory.stat", fmt.Sprintf("anon %d\ninactive_file %d\n", used, cache))
}

// MemoryStatus is what a kubelet reports of memory. It is zero on a host without RAM.
type MemoryStatus struct{ Capacity, HugePages, Allocatable ram.Bytes }

func (h Host) limitMemory(group string, limit ram.Bytes) {
	h.Write("/sys/fs/cgroup"+group+"/memory.max", fmt.Sprintln(int64(limit)))
}

// reserved returns kubelet's two reservations together.
func (r RAM) reserved(c *kubeletcfg.Config) ram.Bytes {
	return r.amount(c.Get("systemReserved.memory").Value) + r.amount(c.Get("kubeReserved.memory").Value)
}

// withheld also has its eviction threshold.
func (r RAM) withheld(c *kubeletcfg.Config) ram.Bytes {
	return r.reserved(c) + r.amount(c.EvictionHard("memory.available"))
}

func (r RAM) amount(text string) ram.Bytes {
	var percent float64
	if _, err := fmt.Sscanf(text, "%f%%", &percent); err == nil {
		return ram.Bytes(float64(r.Total) * percent / 100)
	}
	return ram.Of(new(resource.MustParse(cmp.Or(text, "0"))))
}

func (r RAM) status(c *kubeletcfg.Config) MemoryStatus {
	if r.Total == 0 {
		return MemoryStatus{}
	}
	return MemoryStatus{r.Total, r.hugePages(), max(0, r.Total-r.hugePages()-r.withheld(c))}
}

// startMemoryManager reports whether the Static policy accepts its reservation and its checkpoint.
func (h Host) startMemoryManager(c *kubeletcfg.Config) bool {
	r := *h.ram
	if r.Total == 0 || !c.HasStaticMemory() {
		return true
	}
	reserve, old := c.NUMAReserve(), h.Read(MemoryCheckpoint)
	var nodes []string
	for node := range r.Nodes {
		nodes = append(nodes, fmt.Sprintf(`"%d":{"memoryMap":{"hugepages-1Gi":{"total":%d},"memory":{"total":%d,"systemReserved":%d}}}`,
			node, ram.Bytes(r.PagesPerNode)*ram.GiB, r.perNode(), reserve[node]))
	}
	machine := `{"policyName":"Static","machineState":{` + strings.Join(nodes, ",") + "}"
	if ram.Bytes(reserve.Sum()) != r.withheld(c) || old != "" && !strings.HasPrefix(old, machine) {
		return false
	}
	h.Write(MemoryCheckpoint, cmp.Or(old, machine+"}"))
	return true
}

// PinMemory adds a pod to the memory manager's checkpoint.
func (h Host) PinMemory(uid types.UID) {
	h.Write(MemoryCheckpoint, fmt.Sprintf(`%s,"entries":{"%s":{"main":[]}}}`, strings.TrimSuffix(h.Read(MemoryCheckpoint), "}"), uid))
}

// SetSpare shows what a NUMA node has free and in its cache, beside some files in tmpfs.
func (h Host) SetSpare(node int, free, cache ram.Bytes) {
	h.Write(fmt.Sprintf("/sys/devices/system/node/node%d/meminfo", node), fmt.Sprintf(
		"Node %d MemTotal: %d kB\nNode %[1]d MemFree: %[3]d kB\nNode %[1]d Inactive(file): %[4]d kB\nNode %[1]d FilePages: %[5]d kB\n",
		node, h.ram.perNode()/ram.KiB, free/ram.KiB, cache/ram.KiB, (cache+ram.GiB)/ram.KiB))
}

// Touch shows how much memory a process has touched.
func (h Host) Touch(pid int, amount ram.Bytes) {
	name := fmt.Sprintf("/proc/%d/status", pid)
	h.Write(name, fmt.Sprintf("RssAnon:\t%d kB\n%s", amount/ram.KiB, h.Read(name)))
}

// SetOOMScore sets a process's oom_score_adj.
func (h Host) SetOOMScore(pid, score int) {
	h.Write(fmt.Sprintf("/proc/%d/oom_score_adj", pid), fmt.Sprintln(score))
}

// OOMScore returns that.
func (h Host) OOMScore(pid int) string {
	return strings.TrimSpace(h.Read(fmt.Sprintf("/proc/%d/oom_score_adj", pid)))
}
