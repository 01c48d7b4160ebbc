package state

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"

// Dir is the state directory on the host.
const Dir = "/var/lib/kubelet-cpu-agent"

// The files in Dir, beside the locks.
const (
	// Path holds the State.
	Path = Dir + "/state.json"
	// TurnPath holds the node's turn in a rollout.
	TurnPath = Dir + "/turn.json"
	// PodsPath holds the pods that must outlive the restart that is under way.
	PodsPath = Dir + "/pods.json"
	// LimitsPath holds the limits on memory that a rollback of that restart would lower.
	LimitsPath = Dir + "/limits.json"
	// NovaPath holds the NovaRecord.
	NovaPath = Dir + "/nova.json"
	// FencePath holds the FenceRecord, and IRQPath the IRQRecord.
	FencePath = Dir + "/fence.json"
	IRQPath   = Dir + "/irq.json"
	// MemoryPath holds the MemoryRecord.
	MemoryPath = Dir + "/memory.json"
	// CanaryPath holds the CanaryRecord, and HistoryPath the History.
	CanaryPath  = Dir + "/canary.json"
	HistoryPath = Dir + "/history.json"
	// OldCheckpoint and OldMemoryCheckpoint are kubelet's checkpoints as they were last set aside.
	OldCheckpoint       = Dir + "/cpu_manager_state.old"
	OldMemoryCheckpoint = Dir + "/memory_manager_state.old"
	// GuardProgram is the copy of the agent that the rollback guard runs.
	GuardProgram = Dir + "/rollback-guard"
	// A daemon leaves these for commands on the host: its DaemonRecord, copies of its
	// config and of the proposed one, and from a pod a copy of itself.
	DaemonPath   = Dir + "/daemon.json"
	ConfigCopy   = Dir + "/config.yaml"
	ProposalCopy = Dir + "/proposed.yaml"
	ProgramCopy  = Dir + "/kubelet-cpu-agent"
)

const version = 1

// Format implements Record.
func (s State) Format() int { return s.Version }

// Store holds a host's State.
type Store struct {
	State
	*Versioned[State]
}

// Open reads the state; a host that has none gives the empty one.
func Open(h *host.Host) (*Store, error) {
	s := &Store{State: State{Version: version}}
	var err error
	s.Versioned, err = OpenVersioned(h, Path, &s.State)
	return s, err
}

// Forget removes the records of all that the agent has changed. What a daemon still needs stays.
func Forget(h *host.Host) error {
	return removeAll(h, GuardProgram, OldCheckpoint, OldMemoryCheckpoint, PodsPath, LimitsPath, NovaPath, FencePath, IRQPath, MemoryPath, CanaryPath, Path)
}

func removeAll(h *host.Host, names ...string) error {
	for _, name := range names {
		if err := h.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// Erase removes the agent's files from the state directory, and the directory
// if nothing else is in it.
func Erase(h *host.Host) error {
	if err := Forget(h); err != nil {
		return err
	}
	names := []string{TurnPath, HistoryPath}
	// A daemon that has started meanwhile keeps what is its own.
	if !DaemonRuns(h) {
		names = append(names, DaemonPath, ConfigCopy, ProposalCopy, ProgramCopy, DaemonLock)
	}
	// The lock goes last: a guard takes a missing lock to mean that all is gone.
	if err := removeAll(h, append(names, ChangeLock)...); err != nil {
		return err
	}
	if !h.IsLink(Dir) {
		// It may be a mount point.
		_ = h.Remove(Dir)
	}
	return nil
}
