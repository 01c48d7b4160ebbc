package state

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"

// Dir is the state directory on the host.
const Dir = "/var/lib/kubelet-cpu-agent"

// The files in Dir, beside the locks.
const (
	// Path holds the Document and the parts' records, and BootPath what of those holds for only one boot.
	Path     = Dir + "/state.json"
	BootPath = Dir + "/boot.json"
	// HistoryPath holds the History.
	HistoryPath = Dir + "/history.json"
	// OldCheckpoint and OldMemoryCheckpoint are kubelet's checkpoints as they were last set aside.
	OldCheckpoint       = Dir + "/cpu_manager_state.old"
	OldMemoryCheckpoint = Dir + "/memory_manager_state.old"
	// GuardProgram is the copy of the agent that the rollback guard runs.
	GuardProgram = Dir + "/rollback-guard"
	// A daemon leaves these for commands on the host: its DaemonRecord, and copies
	// of its config, of the proposed one and of itself.
	DaemonPath   = Dir + "/daemon.json"
	ConfigCopy   = Dir + "/config.yaml"
	ProposalCopy = Dir + "/proposed.yaml"
	ProgramCopy  = Dir + "/kubelet-cpu-agent"
)

// Forget drops the records of all that the agent has changed. The turn stays, for a daemon to end.
func (s *Store) Forget() error {
	s.Document = Document{Turn: s.Turn}
	for _, empty := range s.clears {
		empty()
	}
	if err := s.Save(); err != nil {
		return err
	}
	return removeAll(s.host, OldCheckpoint, OldMemoryCheckpoint)
}

// Erase removes the agent's files from the state directory, and the directory if nothing else is in it.
func (s *Store) Erase() error {
	// Without the state file, those of format 1 would count again, so they go first.
	names := append(s.leftovers(), OldCheckpoint, OldMemoryCheckpoint, BootPath, Path, HistoryPath)
	if !DaemonRuns(s.host) {
		// One that has started meanwhile keeps what is its own.
		names = append(names, DaemonPath, ConfigCopy, ProposalCopy, ProgramCopy, DaemonLock)
	}
	// The lock goes last: a guard takes a missing lock to mean that all is gone.
	if err := removeAll(s.host, append(names, ChangeLock)...); err != nil {
		return err
	}
	if !s.host.IsLink(Dir) {
		// It may be a mount point.
		_ = s.host.Remove(Dir)
	}
	return nil
}

func removeAll(h *host.Host, names ...string) error {
	for _, name := range names {
		if err := h.Remove(name); err != nil {
			return err
		}
	}
	return nil
}
