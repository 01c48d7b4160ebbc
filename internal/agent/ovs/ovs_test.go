package ovs

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/cpuset"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

func TestParseMask(t *testing.T) {
	for mask, want := range map[string]string{"0x6": "1-2", "0X6": "1-2", "10": "4", "082082": "1,7,13,19", "0xC000000000000000F": "0-3,66-67", "0": "", "zz": "", "": ""} {
		if got := ParseMask(mask).String(); got != want {
			t.Errorf("%q has CPUs %s, want %s", mask, got, want)
		}
	}
}

func TestAMaskHasItsCPUs(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		cpus := cpuset.New(rapid.SliceOfN(rapid.IntRange(0, 600), 1, 8).Draw(t, "cpus")...)
		if mask := FormatMask(cpus); !ParseMask(mask).Equals(cpus) {
			t.Errorf("CPUs %s give %s", cpus, mask)
		}
	})
}

func TestParseThreads(t *testing.T) {
	got := parseThreads(`Displaying last 60 seconds pmd usage %
pmd thread numa_id 0 core_id 2:
  isolated : false
  port: dpdk0             queue-id:  0 (enabled)   pmd usage: 20 %
  port: a-name-that-is-too-long  queue-id: 11 (disabled)  pmd usage:  0 %
  overhead:  5 %
pmd thread numa_id 1 core_id 70:
  isolated : true
  port: dpdk1             queue-id:  1 (enabled)   pmd usage: NOT AVAIL
  overhead: NOT AVAIL
pmd thread numa_id 1 core_id 71:
  isolated : false
`)
	want := []Thread{
		{2, []Queue{{"dpdk0", 0}, {"a-name-that-is-too-long", 11}}, new(0.25)}, {70, []Queue{{"dpdk1", 1}}, nil}, {71, nil, new(0.0)},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
