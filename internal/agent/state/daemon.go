package state

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// DaemonRecord is the content of the file at DaemonPath: how the last daemon that enforced was run.
type DaemonRecord struct {
	Version int `json:"version"`
	// Agent is the daemon's version, and InPod says that kubelet may start it again at any time.
	Agent string `json:"agent"`
	InPod bool   `json:"inPod,omitempty"`
	// ConfigPath is the value of its --config, and ConfigID identifies the config that is in force.
	ConfigPath string `json:"configPath,omitempty"`
	ConfigID   string `json:"configID,omitempty"`
	// Given holds the values of its flags and its environment, by flag name.
	Given map[string]string `json:"given,omitempty"`
	// Warnings are those of its last round.
	Warnings finding.List `json:"warnings,omitempty"`
}

// DaemonStore holds a host's DaemonRecord.
type DaemonStore struct {
	DaemonRecord
	*Versioned[DaemonRecord]
}

// OpenDaemon reads the record; a host that has none gives the empty one.
func OpenDaemon(h *host.Host) (*DaemonStore, error) {
	s := &DaemonStore{DaemonRecord: DaemonRecord{Version: 1}}
	var err error
	s.Versioned, err = openVersioned(h, DaemonPath, &s.DaemonRecord)
	return s, err
}
