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
