package kubeletcfg

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Checkpoint is the content of kubelet's cpu_manager_state.
type Checkpoint struct {
	static bool
	shared cpuset.CPUSet
	// Pinned holds the CPUs that each pod, by UID, has to itself.
	Pinned map[string]cpuset.CPUSet
}

// ParseCheckpoint reads cpu_manager_state. It does not verify the checksum,
// which depends on kubelet's internal type names.
func ParseCheckpoint(data []byte) (*Checkpoint, error) {
	var file struct {
		PolicyName    string                       `json:"policyName"`
		DefaultCPUSet string                       `json:"defaultCpuSet"`
		Entries       map[string]map[string]string `json:"entries"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	if file.PolicyName == "" {
		return nil, errors.New("it is corrupt: it names no policy")
	}
	shared, err := cpupool.ParseList(file.DefaultCPUSet)
	c := &Checkpoint{static: file.PolicyName == "static", shared: shared, Pinned: map[string]cpuset.CPUSet{}}
	total := 0
	for pod, containers := range file.Entries {
		for _, list := range containers {
			cpus, listErr := cpupool.ParseList(list)
			// Containers of one pod can share CPUs, but no real file comes near this.
			if total += cpus.Size(); listErr != nil || total > 1<<17 {
				return nil, fmt.Errorf("it is corrupt: pod %.40q has the CPUs %.40q", pod, list)
			}
			c.Pinned[pod] = cpus.Union(c.Pinned[pod])
		}
	}
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	return c, nil
}

// Conflict returns why kubelet would refuse to start from the checkpoint with
// these settings and online CPUs, or nil.
func (c *Checkpoint) Conflict(cpu CPU, online cpuset.CPUSet) error {
	if c.static != cpu.Static {
		return errors.New("it was written under another CPU manager policy")
	}
	if !cpu.Static || c.shared.IsEmpty() && len(c.Pinned) == 0 {
		return nil
	}
	pinned := cpuset.New().Union(slices.Collect(maps.Values(c.Pinned))...)
	if both := pinned.Intersection(cpu.Reserved); !both.IsEmpty() {
		return fmt.Errorf("it pins containers to CPUs %s, which would be reserved", both)
	}
	want := online
	if cpu.Strict {
		want = online.Difference(cpu.Reserved)
	}
	if have := c.shared.Union(pinned); !have.Equals(want) {
		return fmt.Errorf("it gives pods CPUs %s, and kubelet would expect %s", have, want)
	}
	return nil
}
