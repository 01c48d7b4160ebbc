package state

import (
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// CanaryRecord is the content of the file at CanaryPath. It is empty while the config names no canary.
type CanaryRecord struct {
	Version int `json:"version"`
	// Started is the ID of the config that the node has begun to apply, after which it waits for no canary.
	Started string `json:"started,omitempty"`
	// Soak is set on a canary while it is healthy.
	Soak Soak `json:"soak,omitzero"`
}

// Soak says since when one kubelet process has been healthy under one config, by the host's clock.
type Soak struct {
	Config    string    `json:"config"`
	KubeletID string    `json:"kubeletID"`
	Since     time.Time `json:"since"`
}

// Format implements Record.
func (r CanaryRecord) Format() int { return r.Version }

// CanaryStore holds a host's CanaryRecord.
type CanaryStore struct {
	CanaryRecord
	*Versioned[CanaryRecord]
}

// OpenCanary reads the record; a host that has none gives the empty one.
func OpenCanary(h *host.Host) (*CanaryStore, error) {
	s := &CanaryStore{CanaryRecord: CanaryRecord{Version: 1}}
	var err error
	s.Versioned, err = OpenVersioned(h, CanaryPath, &s.CanaryRecord)
	return s, err
}
