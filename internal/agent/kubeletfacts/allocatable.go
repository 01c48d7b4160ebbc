package kubeletfacts

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const defaultMaxPods = 110

// Machine is what kubelet counts, once, when it starts.
type Machine struct {
	Online cpuset.CPUSet
	// Capacity holds memory, ephemeral storage and huge pages, as far as they are known.
	Capacity corev1.ResourceList
	// IgnoresEviction is kubelet's --experimental-allocatable-ignore-eviction.
	IgnoresEviction bool
}

// Allocatable returns what a kubelet that started now would offer, of each resource that is known.
func (m Machine) Allocatable(c *kubeletcfg.Config) corev1.ResourceList {
	offered := corev1.ResourceList{
		corev1.ResourceCPU:  *resource.NewMilliQuantity(int64(c.CPU().Allocatable(m.Online)), resource.DecimalSI),
		corev1.ResourcePods: *resource.NewQuantity(m.maxPods(c), resource.DecimalSI),
	}
	var hugePages int64
	for name, amount := range m.Capacity {
		if IsHugePages(name) {
			offered[name] = amount
			hugePages += amount.Value()
		}
	}
	for name, taken := range map[corev1.ResourceName]int64{corev1.ResourceMemory: hugePages, corev1.ResourceEphemeralStorage: 0} {
		if capacity, isKnown := m.Capacity[name]; isKnown {
			offered[name] = *resource.NewQuantity(max(0, capacity.Value()-taken-m.Reserved(c, name)), resource.BinarySI)
		}
	}
	return offered
}

func (m Machine) maxPods(c *kubeletcfg.Config) int64 {
	limit, _ := strconv.ParseInt(c.Get("maxPods").Value, 10, 32)
	if limit <= 0 {
		limit = defaultMaxPods
	}
	if perCPU, _ := strconv.ParseInt(c.Get("podsPerCore").Value, 10, 32); perCPU > 0 {
		return min(limit, perCPU*int64(m.Online.Size()))
	}
	return limit
}

// Reserved returns the bytes of memory or of ephemeral storage that a config keeps from pods.
func (m Machine) Reserved(c *kubeletcfg.Config, name corev1.ResourceName) int64 {
	reserved := ParseBytes(c.Get(kubeletcfg.Key("systemReserved."+name)).Value) + ParseBytes(c.Get(kubeletcfg.Key("kubeReserved."+name)).Value)
	if m.IgnoresEviction {
		return reserved
	}
	return reserved + m.Threshold(c, name)
}

// Threshold returns the bytes of memory or of ephemeral storage below which kubelet evicts at once.
func (m Machine) Threshold(c *kubeletcfg.Config, name corev1.ResourceName) int64 {
	signal := "memory.available"
	if name == corev1.ResourceEphemeralStorage {
		signal = "nodefs.available"
	}
	text, isShare := strings.CutSuffix(c.EvictionHard(signal), "%")
	if !isShare {
		return ParseBytes(text)
	}
	// Kubelet takes 100% to mean that the signal is off.
	percent, err := strconv.ParseFloat(text, 64)
	if err != nil || text == "100" {
		return 0
	}
	capacity := m.Capacity[name]
	return int64(float64(capacity.Value()) * percent / 100)
}

// ParseBytes reads as zero what kubelet would not start with.
func ParseBytes(text string) int64 {
	amount, _ := resource.ParseQuantity(text)
	return amount.Value()
}

// IsHugePages reports whether the resource is huge pages of some size.
func IsHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
