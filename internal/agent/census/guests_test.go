package census_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestWhatIsAGuest(t *testing.T) {
	vcpu := map[string]string{"CPU 0/KVM": "4"}
	for command, c := range map[string]struct {
		threads map[string]string
		isGuest bool
	}{
		"qemu-system-aarch64 -name a":                   {nil, true},
		"qemu-kvm.real -name guest=a":                   {nil, true},
		".qemu-system-x86_64-wrapped -name guest=a":     {nil, true},
		"hypervisor -name guest=a":                      {vcpu, true},
		"hypervisor -machine q35":                       {vcpu, true},
		"sudo qemu-system-x86_64 -name guest=a -M q35":  {nil, false},
		"qemu-system-x86_64 -machine none,accel=kvm":    {nil, false},
		"qemu-system-x86_64 -M type=none":               {nil, false},
		"qemu-img convert a b":                          {nil, false},
		"swtpm socket --tpmstate dir=/var/lib/libvirt/": {nil, false},
	} {
		h := fakenode.NewLiveHost(t, fakenode.R)
		h.Spawn(fakenode.Process{PID: 9, Cgroup: "/system.slice/a.service", Argv: strings.Fields(command), CPUs: "0-15", Threads: c.threads})
		if guests := must(t, census.New(h.Attach(nil), nil).Guests()); len(guests) == 1 != c.isGuest {
			t.Errorf("%s gives the guests %v", command, guests)
		}
	}
}

func TestDefinitionsAreReadWhereLibvirtHasThem(t *testing.T) {
	for name, c := range map[string]struct {
		dir  string
		uid  int
		env  []string
		want int
	}{
		"in a container":          {dir: "/proc/9/root/etc/libvirt/qemu", want: 1},
		"in a snap":               {dir: "/var/snap/a/common/etc/libvirt/qemu", env: []string{"SNAP_COMMON=/var/snap/a/common"}, want: 1},
		"on the host, only once":  {dir: "/etc/libvirt/qemu", want: 1},
		"not of a user's session": {dir: "/proc/9/root/etc/libvirt/qemu", uid: 1000},
	} {
		h := fakenode.NewLiveHost(t, fakenode.R)
		h.Spawn(fakenode.Process{PID: 9, UID: c.uid, Cgroup: "/system.slice/a.service", Argv: []string{"libvirtd"}, Env: c.env})
		(&fakenode.Libvirt{Host: h, Dir: c.dir}).Build(fakenode.Guest{Pins: []int{4}, IsOff: true})
		seen := census.New(h.Attach(nil), nil)
		if guests, homes := must(t, seen.Guests()), must(t, seen.Homes()); len(guests) != c.want || len(homes) != c.want {
			t.Errorf("%s: the guests are %v, in %d places", name, guests, len(homes))
		}
	}
}

// statDenied is a disk on which one name cannot be looked up.
type statDenied struct {
	host.Disk
	name string
}

func (d statDenied) Stat(name string) (fs.FileInfo, error) {
	if name == d.name {
		return nil, syscall.EACCES
	}
	return d.Disk.Stat(name)
}

func TestALibvirtOutOfReachHidesTheGuests(t *testing.T) {
	node := fakenode.NewLiveHost(t, fakenode.R)
	node.Spawn(fakenode.Process{PID: 9, Cgroup: "/system.slice/a.service", Argv: []string{"virtqemud"}})
	h := node.Attach(nil)
	h.Disk = statDenied{h.Disk, "/proc/9/root"}
	if _, err := census.New(h, nil).Guests().Get(); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("the error is %v", err)
	}
}

func TestASosreportShowsNeitherGuestsNorThreads(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "proc/9")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"status": "Name:\tqemu-system-x86\nThreads:\t5\nCpus_allowed_list:\t4\n", "cgroup": "0::/machine.slice/a.scope\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	c := census.New(host.Saved(root), nil)
	if _, err := c.Guests().Get(); err == nil || !strings.Contains(err.Error(), "the command line of qemu-system-x86") {
		t.Errorf("the guests' error is %v", err)
	}
	if threads, err := process(c, 9).Threads().Get(); len(threads) != 1 || err == nil {
		t.Errorf("the threads are %v, with the error %v", threads, err)
	}
}
