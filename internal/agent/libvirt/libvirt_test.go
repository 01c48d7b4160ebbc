package libvirt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/cpuset"
)

const someUUID = "6d1f1d0e-3c0b-4a59-8a36-0d6c1b7f2e44"

func stay(now cpuset.CPUSet) cpuset.CPUSet { return now }

// The test against a real libvirtd has only two CPUs, and so only one byte.
func TestBitmaps(t *testing.T) {
	for _, c := range []struct {
		cpus     cpuset.CPUSet
		hostCPUs int
		bitmap   []byte
	}{
		{cpuset.New(0), 1, []byte{0x01}},
		{cpuset.New(1, 7), 8, []byte{0x82}},
		{cpuset.New(8), 9, []byte{0x00, 0x01}},
		{cpuset.New(0, 9, 23), 32, []byte{0x01, 0x02, 0x80, 0x00}},
	} {
		if got := toBitmap(c.cpus, c.hostCPUs); !slices.Equal(got, c.bitmap) {
			t.Errorf("CPUs %s of %d are %x, want %x", c.cpus, c.hostCPUs, got, c.bitmap)
		}
		if got := fromBitmap(c.bitmap); !got.Equals(c.cpus) {
			t.Errorf("%x is CPUs %s, want %s", c.bitmap, got, c.cpus)
		}
	}
}

func TestPinsInXML(t *testing.T) {
	moves := []pin{{thread{virtualCPU, 1}, cpuset.New(6, 7)}, {thread{kind: emulator}, cpuset.New(6)}}
	for name, c := range map[string]struct{ body, before, after string }{
		"no cpuset": {
			"  <vcpu>2</vcpu>\n",
			"virtual CPU 0=0-7 virtual CPU 1=0-7 the emulator=0-7",
			"virtual CPU 0=0-7 virtual CPU 1=6-7 the emulator=6",
		},
		"a cpuset, and counted I/O threads": {
			"  <vcpu cpuset='4-7'>2</vcpu>\n  <iothreads>1</iothreads>\n",
			"virtual CPU 0=4-7 virtual CPU 1=4-7 the emulator=4-7 I/O thread 1=4-7",
			"virtual CPU 0=4-7 virtual CPU 1=6-7 the emulator=6 I/O thread 1=4-7",
		},
		"pins, and listed I/O threads": {
			"  <vcpu>2</vcpu>\n  <iothreads>1</iothreads>\n  <iothreadids>\n    <iothread id='5'/>\n  </iothreadids>\n  <cputune>\n" +
				"    <vcpupin vcpu='0' cpuset='2'/>\n    <vcpupin vcpu='1' cpuset='3'/>\n" +
				"    <emulatorpin cpuset='4-5'/>\n    <iothreadpin iothread='5' cpuset='4'/>\n  </cputune>\n",
			"virtual CPU 0=2 virtual CPU 1=3 the emulator=4-5 I/O thread 5=4",
			"virtual CPU 0=2 virtual CPU 1=6-7 the emulator=6 I/O thread 5=4",
		},
	} {
		t.Run(name, func(t *testing.T) {
			text := "<domain>\n" + c.body + "</domain>\n"
			if got := describe(t, text); got != c.before {
				t.Errorf("read %s, want %s", got, c.before)
			}
			text, err := withPins(text, moves)
			if err != nil {
				t.Fatal(err)
			}
			if got := describe(t, text); got != c.after {
				t.Errorf("wrote %s, want %s:\n%s", got, c.after, text)
			}
		})
	}
	if text, err := withPins("<domain><vcpu>2</vcpu></domain>", moves); err == nil {
		t.Errorf("XML of another layout became %s", text)
	}
}

func describe(t *testing.T, text string) string {
	t.Helper()
	pins, err := pinsInXML(text, firstCPUs(8))
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for _, p := range pins {
		words = append(words, fmt.Sprintf("%s=%s", p.thread, p.cpus))
	}
	return strings.Join(words, " ")
}

func TestErrorsNameTheGuestAndTheCause(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	err := Move(t.Context(), socket, someUUID, stay)
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), someUUID) || !strings.Contains(err.Error(), socket) {
		t.Errorf("without a socket: %v", err)
	}
	err = Move(t.Context(), socket, "instance-00000001", stay)
	if err == nil || err.Error() != "move guest instance-00000001: that is not a UUID" {
		t.Errorf("with a name for a UUID: %v", err)
	}
}

func TestSilentSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := Ping(ctx, socket); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
