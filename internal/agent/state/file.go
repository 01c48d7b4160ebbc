package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// maxSize leaves room for six copies of the largest kubelet file.
const maxSize = 16 << 20

// Versioned is a JSON file in the state directory that has a "version" key. An
// older agent drops the keys that it does not know, so each new kind of record
// gets such a file of its own.
type Versioned[T any] struct {
	host  *host.Host
	path  string
	value *T
	saved []byte
}

// OpenVersioned reads a file into value. If there is no file, or an error, value
// stays as it is, and should hold the version.
func OpenVersioned[T any](h *host.Host, path string, version int, value *T) (*Versioned[T], error) {
	v := &Versioned[T]{host: h, path: path, value: value}
	data, err := h.ReadUpTo(path, maxSize)
	if err != nil {
		return v, Unreadable{finding.Error("state-unreadable", err.Error(), "Run the agent as root.")}
	}
	if data != nil {
		var stored T
		if err := decode(path, data, version, &stored); err != nil {
			return v, err
		}
		*value = stored
	}
	v.saved, err = json.Marshal(value)
	return v, err
}

// Unreadable is the error for a state file that may be whole, but cannot be read.
type Unreadable struct{ finding.Finding }

func (u Unreadable) Unwrap() error { return u.Finding }

func decode[T any](path string, data []byte, version int, value *T) error {
	// A later format may not fit the types, so its version is read alone.
	var head struct{ Version int }
	err := json.Unmarshal(data, &head)
	switch {
	case head.Version > version:
		return finding.Error("state-too-new", fmt.Sprintf("%s has format %d, and this agent reads only up to %d", path, head.Version, version),
			"Run the newer agent that wrote it.")
	case err == nil && head.Version < 1:
		err = errors.New("it has no version")
	case err == nil:
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		return finding.Error("state-invalid", fmt.Sprintf("%s is damaged: %v", path, err),
			"Restore it, or move it away; the agent then no longer knows what the file recorded, such as the values that revert would put back.")
	}
	return nil
}

// Save writes the value, if it has changed.
func (v *Versioned[T]) Save() error {
	data, err := json.Marshal(v.value)
	if err != nil || bytes.Equal(data, v.saved) {
		return err
	}
	var text bytes.Buffer
	if err := json.Indent(&text, data, "", "  "); err != nil {
		return err
	}
	text.WriteByte('\n')
	// A write can fail after its rename, so the file is then not known to hold either.
	v.saved = nil
	// The state holds copies of kubelet's files, which may be for root only.
	if err := v.host.Write(v.path, &text, 0o600); err != nil {
		return err
	}
	v.saved = data
	return nil
}

// WriteFailed describes a write of the agent's that did not succeed.
func WriteFailed(err error) finding.Finding {
	if errors.Is(err, host.ErrEdited) {
		return finding.Error("edit-conflict", err.Error(), "That edit was kept. Plan again; the daemon does so by itself.")
	}
	return finding.Error("write-failed", err.Error(), "Free some space, or make the directory writable for the agent.")
}
