package state

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"

// IRQRecord is the content of the file at IRQPath: where the agent has steered interrupts.
type IRQRecord struct {
	Version int `json:"version"`
	// CPUs are those inside the fence, and "" while it is off.
	CPUs string `json:"cpus,omitempty"`

	// The rest holds only for one boot.
	BootID string `json:"bootID,omitempty"`
	// Affinities holds each of the kernel's settings that the agent has seen, by its file.
	Affinities map[string]Affinity `json:"affinities,omitempty"`
	// Bans holds the CPUs that each irqbalance process, by its ID, was told to leave alone.
	Bans map[string]string `json:"bans,omitempty"`
}

// Format implements Record.
func (r IRQRecord) Format() int { return r.Version }

// Affinity is saved before it is written, so the kernel may have either Found or Written.
type Affinity struct {
	// Original is the last value that was not the agent's.
	Original string `json:"original"`
	Found    string `json:"found"`
	Written  string `json:"written"`
	// IsRefused says that the kernel did not take Written.
	IsRefused bool `json:"isRefused,omitempty"`
}

// IRQStore holds a host's IRQRecord.
type IRQStore struct {
	IRQRecord
	*Versioned[IRQRecord]
}

// OpenIRQ reads the record, without what it says of an earlier boot.
func OpenIRQ(h *host.Host) (*IRQStore, error) {
	s := &IRQStore{IRQRecord: IRQRecord{Version: 1}}
	var err error
	s.Versioned, err = OpenVersioned(h, IRQPath, &s.IRQRecord)
	if s.BootID != "" && s.BootID != h.BootID() {
		s.IRQRecord = IRQRecord{Version: s.Version, CPUs: s.CPUs}
	}
	return s, err
}
