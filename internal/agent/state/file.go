package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// maxSize leaves room for six copies of the largest kubelet file.
const maxSize = 16 << 20

// Record is a value that says which version of its format it has.
type Record interface{ Format() int }

// Versioned is a JSON file in the state directory that holds a Record. An
// older agent drops the keys that it does not know, so each new kind of record
// gets such a file of its own.
type Versioned[T Record] struct {
	host  *host.Host
	path  string
	value *T
	saved []byte
}

// OpenVersioned reads a file into value. If there is no file, or an error, value
// stays as it is. Its version is the latest that can be read.
func OpenVersioned[T Record](h *host.Host, path string, value *T) (*Versioned[T], error) {
	v := &Versioned[T]{host: h, path: path, value: value}
	data, err := h.ReadUpTo(path, maxSize)
	if err != nil {
		return v, Unreadable{code.StateUnreadable.Error(err.Error(), "Run the agent as root.")}
	}
	if data != nil {
		// A later format may not fit the types, but its version is still decoded.
		var stored T
		err := json.Unmarshal(data, &stored)
		if err := checkFormat(path, stored.Format(), (*value).Format(), err); err != nil {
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

// Damaged is the error for a state file that no agent can use.
type Damaged struct{ finding.Finding }

func (d Damaged) Unwrap() error { return d.Finding }

func checkFormat(path string, stored, known int, undecoded error) error {
	switch {
	case stored > known:
		return code.StateTooNew.Error(fmt.Sprintf("%s has format %d, and this agent reads only up to %d", path, stored, known),
			"Run the newer agent that wrote it.")
	case undecoded != nil || stored < 1:
		return Damaged{code.StateInvalid.Error(fmt.Sprintf("%s is damaged: %v", path, cmp.Or(undecoded, errors.New("it has no version"))),
			"Restore it, or move it away; the agent then no longer knows what it recorded, such as the values that revert would put back.")}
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
		return code.EditConflict.Error(err.Error(), "That edit was kept. The daemon tries again by itself. If you ran a command, run it again.")
	}
	return code.WriteFailed.Error(err.Error(), "Free some space, or make the directory writable for the agent.")
}
