package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Dir is the state directory on the host.
const Dir = "/var/lib/kubelet-cpu-agent"

// Path is the state file.
const Path = Dir + "/state.json"

// OldCheckpoint is the cpu_manager_state that was last set aside.
const OldCheckpoint = Dir + "/cpu_manager_state.old"

const (
	version = 1
	// maxSize leaves room for six copies of the largest kubelet file.
	maxSize = 16 << 20
)

// Store holds a host's State.
type Store struct {
	State
	host  *host.Host
	saved []byte
}

// Open reads the state; a host that has none gives the empty one.
func Open(h *host.Host) (*Store, error) {
	s := &Store{host: h, State: State{Version: version}}
	data, err := h.ReadUpTo(Path, maxSize)
	if err != nil {
		return s, finding.Error("state-unreadable", err.Error(), "Run the agent as root.")
	}
	if data != nil {
		var stored State
		// A later format may not fit the types, but its version is still decoded.
		err := json.Unmarshal(data, &stored)
		switch {
		case stored.Version > version:
			return s, finding.Error("state-too-new",
				fmt.Sprintf("%s has format %d, and this agent reads only up to %d", Path, stored.Version, version),
				"Run the newer agent that wrote it.")
		case err != nil || stored.Version < 1:
			return s, finding.Error("state-invalid",
				fmt.Sprintf("%s is damaged: %v", Path, cmp.Or(err, errors.New("it has no version"))),
				"Restore it, or move it away; revert then no longer knows the earlier values.")
		}
		s.State = stored
	}
	s.saved, err = s.encode()
	return s, err
}

func (s *Store) encode() ([]byte, error) {
	data, err := json.MarshalIndent(s.State, "", "  ")
	return append(data, '\n'), err
}

// Save writes the state, if it has changed.
func (s *Store) Save() error {
	data, err := s.encode()
	if err != nil || bytes.Equal(data, s.saved) {
		return err
	}
	// It holds copies of kubelet's files, which may be for root only.
	if err := s.host.Write(Path, bytes.NewReader(data), 0o600); err != nil {
		return err
	}
	s.saved = data
	return nil
}

// Erase removes the state directory, locks and all. The Store is of no use after.
func (s *Store) Erase() error {
	entries, err := s.host.List(Dir)
	for _, e := range entries {
		err = errors.Join(err, s.host.Remove(Dir+"/"+e.Name()))
	}
	// The directory itself may be a mount point.
	_ = s.host.Remove(Dir)
	return err
}

// The locks. The kernel drops one when its holder dies.
const (
	// ChangeLock is held by whoever may write the state or kubelet's files.
	ChangeLock = Dir + "/change.lock"
	// DaemonLock is held for life, so that two daemons with different settings
	// do not take turns.
	DaemonLock = Dir + "/daemon.lock"
)

// Lock waits for a lock until ctx ends, and returns the function that frees it.
func Lock(ctx context.Context, h *host.Host, name string) (unlock func(), err error) {
	local, err := h.Path(name)
	if err == nil {
		err = h.MakeDir(Dir)
	}
	// Only the first try may create the file, or a waiter would bring it back
	// after a revert.
	for create := true; err == nil; create = false {
		if unlock, err = h.Disk.TryLock(local, create); unlock != nil {
			return unlock, nil
		} else if err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return nil, finding.Error("locked", "another agent holds "+name,
				"Wait until its change is over. Of two daemons on a node, the second stands by.")
		case <-time.After(200 * time.Millisecond):
		}
	}
	return nil, finding.Error("write-failed", "cannot take the lock: "+err.Error(),
		"Run the agent as root, with "+Dir+" writable.")
}
