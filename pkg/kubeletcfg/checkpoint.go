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
	// Containers holds those of each container, by its pod's UID and its name.
	Containers map[string]map[string]cpuset.CPUSet
}

// PinnedCPUs returns those that any pod has to itself.
func (c *Checkpoint) PinnedCPUs() cpuset.CPUSet {
	return cpuset.New().Union(slices.Collect(maps.Values(c.Pinned))...)
}

// ErrNoSharedCPUs is the conflict of a checkpoint that suits kubelet's settings, but in
// which every CPU is pinned. Under strict-cpu-reservation kubelet writes such a file itself.
var ErrNoSharedCPUs = errors.New("pinned pods hold all of its CPUs, and kubelet refuses an empty shared set")

// checkpointFile has PodEntries from kubelet 1.36. From 1.37 Data holds the whole of it
// once more, and the fields beside Data are only what an older kubelet can read.
type checkpointFile struct {
	PolicyName    string                       `json:"policyName"`
	DefaultCPUSet string                       `json:"defaultCpuSet"`
	Entries       map[string]map[string]string `json:"entries"`
	PodEntries    map[string]struct {
		CPUSet string `json:"cpuSet"`
	} `json:"podEntries"`
	Data string `json:"data"`
}

func decodeCheckpoint(data []byte) (checkpointFile, error) {
	var outer, inner checkpointFile
	if err := json.Unmarshal(data, &outer); err != nil || outer.Data == "" {
		return outer, err
	}
	err := json.Unmarshal([]byte(outer.Data), &inner)
	return inner, err
}

// ParseCheckpoint reads cpu_manager_state. It does not verify the checksum,
// which depends on kubelet's internal type names.
func ParseCheckpoint(data []byte) (*Checkpoint, error) {
	file, err := decodeCheckpoint(data)
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	if file.PolicyName == "" {
		return nil, errors.New("it is corrupt: it names no policy")
	}
	shared, err := cpupool.ParseList(file.DefaultCPUSet)
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	c := &Checkpoint{
		static: file.PolicyName == "static", shared: shared,
		Pinned: map[string]cpuset.CPUSet{}, Containers: map[string]map[string]cpuset.CPUSet{},
	}
	total := 0
	pin := func(pod, list string) (cpuset.CPUSet, error) {
		cpus, err := cpupool.ParseList(list)
		total += cpus.Size()
		// Containers of one pod can share CPUs, but no real file comes near this.
		if err != nil || total > 1<<17 {
			return cpus, fmt.Errorf("it is corrupt: pod %.40q has the CPUs %.40q", pod, list)
		}
		c.Pinned[pod] = cpus.Union(c.Pinned[pod])
		return cpus, nil
	}
	for pod, containers := range file.Entries {
		c.Containers[pod] = map[string]cpuset.CPUSet{}
		for name, list := range containers {
			cpus, err := pin(pod, list)
			if err != nil {
				return nil, err
			}
			c.Containers[pod][name] = cpus
		}
	}
	for pod, entry := range file.PodEntries {
		if _, err := pin(pod, entry.CPUSet); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Shared returns the CPUs on which the static policy runs the containers that it has not pinned.
func (c *Checkpoint) Shared() cpuset.CPUSet { return c.shared }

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
	if c.shared.IsEmpty() {
		return ErrNoSharedCPUs
	}
	return nil
}
