package state

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff"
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

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("another agent holds it")

// Lock waits for a lock until ctx ends, and returns the function that frees it.
// Without create, or if a revert removes the lock meanwhile, the error can be fs.ErrNotExist.
func Lock(ctx context.Context, h *host.Host, name string, create bool) (unlock func(), err error) {
	local, err := h.Path(name)
	if err == nil && create {
		err = h.MakeDir(Dir)
	}
	// Only the first try may create the file, or a waiter would bring it back after a revert.
	for ; err == nil; create = false {
		unlock, err = h.Disk.TryLock(local, create)
		if unlock != nil || err != nil {
			break
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return nil, ErrLocked
		}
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
