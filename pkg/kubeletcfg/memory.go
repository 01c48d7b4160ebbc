package kubeletcfg

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

// The keys that decide how much memory kubelet offers to pods.
const (
	SystemReservedMemory Key = "systemReserved.memory"
	KubeReservedMemory   Key = "kubeReserved.memory"
	// ReservedMemory takes a value that NUMAReserve.String has made.
	ReservedMemory      Key = "reservedMemory"
	MemoryManagerPolicy Key = "memoryManagerPolicy"
)

// NUMAReserve is the bytes of ordinary memory that the Static memory manager keeps from pods, by NUMA node.
type NUMAReserve map[int]int64

type reserveEntry struct {
	Limits   map[string]resource.Quantity `json:"limits"`
	NUMANode int                          `json:"numaNode"`
}

// ParseNUMAReserve reads the value of reservedMemory. One that kubelet would not load gives none.
func ParseNUMAReserve(value string) NUMAReserve {
	var entries []reserveEntry
	if quantity.CheckJSON[[]reserveEntry]([]byte(value)) != nil || json.Unmarshal([]byte(value), &entries) != nil {
		return nil
	}
	reserve := NUMAReserve{}
	for _, entry := range entries {
		if amount := entry.Limits["memory"]; !amount.IsZero() {
			reserve[entry.NUMANode] += amount.Value()
		}
	}
	return reserve
}

// Sum returns the bytes on all nodes.
func (r NUMAReserve) Sum() int64 {
	var sum int64
	for _, amount := range r {
		sum += amount
	}
	return sum
}

// String returns the value of reservedMemory, as JSON.
func (r NUMAReserve) String() string {
	entries := []reserveEntry{}
	for _, node := range slices.Sorted(maps.Keys(r)) {
		entries = append(entries, reserveEntry{map[string]resource.Quantity{"memory": *resource.NewQuantity(r[node], resource.BinarySI)}, node})
	}
	text, _ := json.Marshal(entries)
	return string(text)
}

func parseReserveFlag(values []string) NUMAReserve {
	reserve := NUMAReserve{}
	for node, text := range reserveFlagAmounts(values) {
		amount, _ := quantity.Parse(text)
		reserve[node] += amount.Value()
	}
	return reserve
}

// reserveFlagAmounts yields the NUMA nodes and amounts of --reserved-memory, as in 0:memory=1Gi;1:memory=2Gi.
func reserveFlagAmounts(values []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for entry := range strings.SplitSeq(strings.Join(values, ";"), ";") {
			id, limits, _ := strings.Cut(entry, ":")
			node, _ := strconv.Atoi(strings.TrimSpace(id))
			for limit := range strings.SplitSeq(limits, ",") {
				if text, isMemory := strings.CutPrefix(strings.TrimSpace(limit), "memory="); isMemory && !yield(node, text) {
					return
				}
			}
		}
	}
}

// HasStaticMemory reports whether the memory manager's policy is Static.
func (c *Config) HasStaticMemory() bool { return c.Get(MemoryManagerPolicy).Value == "Static" }

// NUMAReserve returns what the memory manager keeps from pods, which is nothing unless it is Static.
func (c *Config) NUMAReserve() NUMAReserve {
	if !c.HasStaticMemory() {
		return nil
	}
	return ParseNUMAReserve(c.Get(ReservedMemory).Value)
}

// LimitsPods reports whether kubelet limits the memory of all pods together, as it does by default.
func (c *Config) LimitsPods() bool {
	// Kubelet fills its default in for a missing list, and not for an empty one.
	return c.enforcedEntries() == nil || c.enforced("pods") != ""
}

// ReservedCgroups returns the cgroups on which kubelet enforces a reservation, by the keys that name them.
func (c *Config) ReservedCgroups() map[Key]string {
	cgroups := map[Key]string{}
	for _, owner := range []string{"system", "kube"} {
		if key := Key(owner + "ReservedCgroup"); c.enforced(owner+"-reserved") != "" {
			cgroups[key] = c.Get(key).Value
		}
	}
	return cgroups
}

// LimitsSystem reports whether kubelet limits the memory of systemReservedCgroup to its reservation.
func (c *Config) LimitsSystem() bool { return c.enforced("system-reserved") == "system-reserved" }

// DigestWithoutMemory is Digest without systemReserved.memory and reservedMemory.
func (c *Config) DigestWithoutMemory() string { return c.digestWithoutMemory }

// MemoryCheckpoint is the content of kubelet's memory_manager_state.
type MemoryCheckpoint struct {
	static    bool
	reserve   NUMAReserve
	hugePages int64
	// Totals holds the bytes that each NUMA node had, if it had any.
	Totals map[int]int64
	// Pinned holds the UIDs of the pods whose memory is bound to NUMA nodes, sorted.
	Pinned []string
}

// memoryCheckpointFile may hold the whole of itself once more in Data, as the CPU manager's does.
type memoryCheckpointFile struct {
	PolicyName   string `json:"policyName"`
	MachineState map[int]struct {
		MemoryMap map[string]struct {
			Total          int64 `json:"total"`
			SystemReserved int64 `json:"systemReserved"`
		} `json:"memoryMap"`
	} `json:"machineState"`
	Entries    map[string]json.RawMessage `json:"entries"`
	PodEntries map[string]json.RawMessage `json:"podEntries"`
	Data       string                     `json:"data"`
}

// ParseMemoryCheckpoint reads memory_manager_state. It does not verify the checksum.
func ParseMemoryCheckpoint(data []byte) (*MemoryCheckpoint, error) {
	var file memoryCheckpointFile
	err := json.Unmarshal(data, &file)
	if err == nil && file.Data != "" {
		err = json.Unmarshal([]byte(file.Data), &file)
	}
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	if file.PolicyName == "" {
		return nil, errors.New("it is corrupt: it names no policy")
	}
	c := &MemoryCheckpoint{static: file.PolicyName == "Static", reserve: NUMAReserve{}, Totals: map[int]int64{}}
	for node, state := range file.MachineState {
		if total := state.MemoryMap["memory"].Total; total > 0 {
			c.Totals[node] = total
		}
		for name, table := range state.MemoryMap {
			if name != "memory" {
				c.hugePages += table.Total
			} else if table.SystemReserved > 0 {
				c.reserve[node] = table.SystemReserved
			}
		}
	}
	uids := slices.AppendSeq(slices.Collect(maps.Keys(file.Entries)), maps.Keys(file.PodEntries))
	slices.Sort(uids)
	c.Pinned = slices.Compact(uids)
	return c, nil
}

// Conflict returns why kubelet would refuse to start from the checkpoint with this
// config, on a machine whose huge pages take so many bytes, or nil.
func (c *MemoryCheckpoint) Conflict(config *Config, hugePages int64) error {
	return c.conflict(&MemoryCheckpoint{static: config.HasStaticMemory(), reserve: config.NUMAReserve(), hugePages: hugePages})
}

// IsLike reports whether a kubelet that starts from the one starts from the other too.
func (c *MemoryCheckpoint) IsLike(other *MemoryCheckpoint) bool { return c.conflict(other) == nil }

func (c *MemoryCheckpoint) conflict(want *MemoryCheckpoint) error {
	switch {
	case c.static != want.static:
		return errors.New("it was written under another memory manager policy")
	case !c.static:
		return nil
	case !maps.Equal(c.reserve, want.reserve):
		return errors.New("it was written under another reservedMemory")
	case c.hugePages != want.hugePages:
		return errors.New("it was written when the machine had other huge pages")
	}
	return nil
}
