package host_test

import (
	"bytes"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// The tests against the real libvirtd and systemd have at most eight CPUs, and so only one byte.
func TestBothWays(t *testing.T) {
	for _, c := range []struct {
		cpus cpuset.CPUSet
		size int
		bits []byte
	}{
		{cpuset.New(), 0, []byte{}},
		{cpuset.New(0, 7), 0, []byte{0x81}},
		{cpuset.New(1, 8), 0, []byte{0x02, 0x01}},
		{cpuset.New(1), host.BitmapSize(17), []byte{0x02, 0, 0}},
	} {
		if got := host.EncodeBitmap(c.cpus, c.size); !bytes.Equal(got, c.bits) {
			t.Errorf("CPUs %s give %x, want %x", c.cpus, got, c.bits)
		}
		if got := host.DecodeBitmap(c.bits); !got.Equals(c.cpus) {
			t.Errorf("%x gives CPUs %s, want %s", c.bits, got, c.cpus)
		}
	}
}
