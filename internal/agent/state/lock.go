package state

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// The locks. The kernel drops one when its holder dies.
const (
	// ChangeLock is held by whoever may write the state or kubelet's files.
	ChangeLock = Dir + "/change.lock"
	// DaemonLock is held for life, so that two daemons with different settings
	// do not take turns.
	DaemonLock = Dir + "/daemon.lock"
)

const retryLock = 200 * time.Millisecond

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("another agent holds it")

// Lock waits for a lock until ctx ends, and returns the function that frees it. Without
// create, the error is fs.ErrNotExist if there is no lock, or if a revert removes it meanwhile.
func Lock(ctx context.Context, h *host.Host, name string, create bool) (unlock func(), err error) {
	local, err := h.Path(name)
	if err != nil {
		return nil, err
	}
	err = wait.PollUntilContextCancel(ctx, retryLock, true, func(context.Context) (isHeld bool, err error) {
		if create {
			err = h.MakeDir(Dir)
		}
		if err == nil {
			unlock, err = h.Disk.TryLock(local, create)
		}
		if create && errors.Is(err, fs.ErrNotExist) {
			// A revert has removed the directory just now.
			return false, nil
		}
		return unlock != nil, err
	})
	if wait.Interrupted(err) {
		return nil, ErrLocked
	}
	return unlock, err
}

// IsInUse reports whether an agent holds one of the locks, or may do so.
func IsInUse(h *host.Host) bool { return IsHeld(h, DaemonLock) || IsHeld(h, ChangeLock) }

// IsHeld reports whether an agent holds the lock, or may do so.
func IsHeld(h *host.Host, name string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	unlock, err := Lock(ctx, h, name, false)
	if err == nil {
		unlock()
	}
	return err != nil && !errors.Is(err, fs.ErrNotExist)
}

// DaemonRuns reports whether a daemon holds its lock. It asks twice, because whoever asks holds the lock for a moment.
func DaemonRuns(h *host.Host) bool {
	if !IsHeld(h, DaemonLock) {
		return false
	}
	time.Sleep(retryLock)
	return IsHeld(h, DaemonLock)
}
