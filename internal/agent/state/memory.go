package state

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// MemoryRecord is the content of the file at MemoryPath. It adds to the State what that has no
// place for, and so names the revision, the process or the change that each entry belongs to.
type MemoryRecord struct {
	Version int `json:"version"`
	// Splits holds the split of each revision that the State names, if it has one.
	Splits  map[string]ram.Split `json:"splits,omitempty"`
	Kubelet *KubeletMemory       `json:"kubelet,omitempty"`
	Change  *MemoryChange        `json:"change,omitempty"`
}

// Format implements Record.
func (r MemoryRecord) Format() int { return r.Version }

// SplitOf returns the split of an applied input, or nil.
func (r MemoryRecord) SplitOf(applied *Applied) *ram.Split {
	if applied == nil {
		return nil
	}
	if split, isSplit := r.Splits[applied.Revision]; isSplit {
		return &split
	}
	return nil
}

// KubeletMemory is what the kubelet process with this ID runs with.
type KubeletMemory struct {
	ID string `json:"id"`
	// Withheld is the sum of the two reservations and the eviction threshold.
	Withheld    ram.Bytes `json:"withheldBytes"`
	Allocatable ram.Bytes `json:"allocatableBytes"`
	// PerNode is reservedMemory, under the Static memory manager.
	PerNode string `json:"perNode,omitempty"`
	// Rest is Runtime.Rest without the memory keys that the agent sets, or "" if that is not known.
	Rest string `json:"rest,omitempty"`
}

// MemoryChange is what a Journal needs to verify or undo a change of kubelet's memory.
type MemoryChange struct {
	// Change ties it to one journal.
	Change string `json:"change"`
	// New is what the new kubelet must run with. It has no ID yet.
	New KubeletMemory `json:"new"`
	// Checkpoint is kubelet's memory_manager_state, if the change sets it aside.
	// Before is what a rollback puts there.
	Checkpoint *File `json:"checkpoint,omitempty"`
}

// MemoryStore holds a host's MemoryRecord.
type MemoryStore struct {
	MemoryRecord
	*Versioned[MemoryRecord]
}

// OpenMemory reads the record; a host that has none gives the empty one.
func OpenMemory(h *host.Host) (*MemoryStore, error) {
	s := &MemoryStore{MemoryRecord: MemoryRecord{Version: 1}}
	var err error
	s.Versioned, err = OpenVersioned(h, MemoryPath, &s.MemoryRecord)
	return s, err
}

// Remember saves the split of a revision that is about to be applied, if it has one,
// and forgets those that the state can no longer return to.
func (s *MemoryStore) Remember(now State, revision string, split *ram.Split) error {
	kept := []*Applied{now.Applied}
	if now.Unverified != nil {
		kept = append(kept, now.Unverified.Applied)
	}
	splits := map[string]ram.Split{}
	for _, applied := range kept {
		if old := s.SplitOf(applied); old != nil {
			splits[applied.Revision] = *old
		}
	}
	if split != nil {
		splits[revision] = *split
	}
	s.Splits = splits
	return s.Save()
}
