package ovs

import (
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// ParseMask gives no CPU for a mask that is not hexadecimal, as the switch does.
func ParseMask(mask string) cpuset.CPUSet {
	cpus, _ := cpupool.ParseMask(strings.TrimPrefix(strings.ToLower(mask), "0x"))
	return cpus
}

// FormatMask returns some CPUs, of which there must be one, as a mask.
func FormatMask(cpus cpuset.CPUSet) string {
	return "0x" + strings.TrimLeft(strings.ReplaceAll(cpupool.FormatMask(cpus), ",", ""), "0")
}
