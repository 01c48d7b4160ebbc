package state

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"

// FenceRecord is the content of the file at FencePath: the fences that are made of cgroups.
type FenceRecord struct {
	Version int `json:"version"`
	// Fences holds those that are on, or not yet wholly off, by name.
	Fences map[string]Fence `json:"fences,omitempty"`
	// Pins are kept on a kernel that erases them. MayBeErased says that they have yet to be put back.
	Pins        []Pin `json:"pins,omitempty"`
	MayBeErased bool  `json:"mayBeErased,omitempty"`
}

// Format implements Record.
func (r FenceRecord) Format() int { return r.Version }

// Fence is saved before anything is changed, so it says where the fence is going.
type Fence struct {
	CPUs string `json:"cpus"`
	// IsMoving says that it has not been verified there, and IsLifting that it is coming off.
	IsMoving  bool `json:"isMoving,omitempty"`
	IsLifting bool `json:"isLifting,omitempty"`
	// Before holds the CPUs of each unit that someone else had already confined.
	Before map[string]string `json:"before,omitempty"`
}

// Pin is the CPUs that a thread has chosen for itself.
type Pin struct {
	PID int `json:"pid"`
	// ProcessID tells the process from a later one with its PID.
	ProcessID string `json:"processID"`
	TID       int    `json:"tid"`
	CPUs      string `json:"cpus"`
}

// FenceStore holds a host's FenceRecord.
type FenceStore struct {
	FenceRecord
	*Versioned[FenceRecord]
}

// OpenFences reads the record; a host that has none gives the empty one.
func OpenFences(h *host.Host) (*FenceStore, error) {
	s := &FenceStore{FenceRecord: FenceRecord{Version: 1}}
	var err error
	s.Versioned, err = OpenVersioned(h, FencePath, &s.FenceRecord)
	return s, err
}
