package libvirt

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/cpuset"
)

const someUUID = "6d1f1d0e-3c0b-4a59-8a36-0d6c1b7f2e44"

func stay(now cpuset.CPUSet) cpuset.CPUSet { return now }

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
