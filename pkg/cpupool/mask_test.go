package cpupool_test

import (
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

func TestMasks(t *testing.T) {
	for mask, cpus := range map[string]cpuset.CPUSet{"0": cpuset.New(), "f1": cpuset.New(0, 4, 5, 6, 7), "1,00000000,80000001": cpuset.New(0, 31, 64)} {
		if got := cpupool.FormatMask(cpus); got != mask {
			t.Errorf("CPUs %s give the mask %s, want %s", cpus, got, mask)
		}
		if got, err := cpupool.ParseMask("00000000," + mask); err != nil || !got.Equals(cpus) {
			t.Errorf("the mask %s gives CPUs %s, %v", mask, got, err)
		}
	}
}
