package host_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func newHost(t *testing.T) (fakenode.Host, *host.Host) {
	files := fakenode.NewHost(t, fakenode.R)
	h, err := host.New(files.Root, true)
	if err != nil || h.Live {
		t.Fatalf("a copy of a host counts as live, even from a pod: %v", err)
	}
	return files, h
}

func TestSwapKeepsLinkModeAndOwner(t *testing.T) {
	files, h := newHost(t)
	files.Write("/srv/real.yaml", "old")
	files.Symlink("/srv/real.yaml", "/etc/config.yaml")
	target, owner := files.Path("/srv/real.yaml"), os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	if err := errors.Join(os.Chown(target, owner, -1), os.Chmod(target, 0o640), h.Swap("/etc/config.yaml", []byte("old"), []byte("new"))); err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(target)
	if got := files.Files("/etc", "/srv"); len(got) != 2 || got["/etc/config.yaml"] != "/srv/real.yaml" || got["/srv/real.yaml"] != "new" ||
		info.Mode() != 0o640 || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("got %v with mode %s", got, info.Mode())
	}
	if err := h.Swap("/etc/config.yaml", []byte("old"), nil); !errors.Is(err, host.ErrEdited) {
		t.Errorf("got %v", err)
	}
}

func TestReadStaysUnderTheRootAndWithinBounds(t *testing.T) {
	files, h := newHost(t)
	files.Symlink("../../../../../../../etc/passwd", "/out")
	if data, err := h.Read("/out"); data != nil || err != nil {
		t.Errorf("read %d bytes from outside the root: %v", len(data), err)
	}
	files.Write("/big", strings.Repeat("x", 1<<20+1))
	if err := syscall.Mkfifo(files.Path("/pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, cause := range map[string]string{"/big": "limit of 1024 KiB", "/pipe": "not a regular file", "/sys": "not a regular file"} {
		if _, err := h.Read(name); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAFileIsNoInputUntilItsWriterHasClosedIt(t *testing.T) {
	files, h := newHost(t)
	writer, err := os.Create(files.Path("/pools.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := h.ReadInput("/pools.yaml"); !errors.Is(err, host.ErrBeingWritten) {
		t.Errorf("while it is open, got %v", err)
	}
	_, err = writer.WriteString("whole")
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	if data, err := h.ReadInput("/pools.yaml"); err != nil || string(data) != "whole" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestWhatIsMadeCanBeReadUnderAnyUmask(t *testing.T) {
	files, h := newHost(t)
	defer syscall.Umask(syscall.Umask(0o077))
	if err := h.Swap("/etc/nova.conf.d/cpu.conf", nil, []byte("x")); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]os.FileMode{"/etc": 0o755, "/etc/nova.conf.d": 0o755, "/etc/nova.conf.d/cpu.conf": 0o644} {
		if info, _ := os.Stat(files.Path(name)); info.Mode().Perm() != want {
			t.Errorf("%s has mode %s", name, info.Mode())
		}
	}
}

func TestAWriteSurvivesAPowerCut(t *testing.T) {
	for _, flushed := range []bool{false, true} {
		files := fakenode.NewLiveHost(t, fakenode.Machine{})
		h := files.Attach(nil)
		err := errors.Join(h.Swap("/new/dir/file", nil, []byte("synced")), h.Disk.Create("/new/unsynced", strings.NewReader("lost"), "", 0o644))
		files.Memory.CutPower(func() bool { return flushed })
		if got := files.Files("/new"); err != nil || got["/new/dir/file"] != "synced" || got["/new/unsynced"] != "" {
			t.Errorf("got %v, %v", got, err)
		}
	}
}
