package host

import (
	"fmt"

	"k8s.io/utils/cpuset"
)

// Governors returns some CPUs by the governor of their frequency. A CPU whose frequency is not scaled has none.
func (h *Host) Governors(cpus cpuset.CPUSet) map[string]cpuset.CPUSet {
	lists := map[string][]int{}
	for _, cpu := range cpus.List() {
		if name, exists := h.Get(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/cpufreq/scaling_governor", cpu)); exists {
			lists[name] = append(lists[name], cpu)
		}
	}
	governors := map[string]cpuset.CPUSet{}
	for name, list := range lists {
		governors[name] = cpuset.New(list...)
	}
	return governors
}
