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

// Unreadable is the error for a state file that may be whole, but cannot be read.
type Unreadable struct{ finding.Finding }

func (u Unreadable) Unwrap() error { return u.Finding }

// Damaged is the error for a state file that no agent can use.
type Damaged struct{ finding.Finding }

func (d Damaged) Unwrap() error { return d.Finding }

func damaged(name string, cause error) Damaged {
	return Damaged{code.StateInvalid.Error(fmt.Sprintf("%s is damaged: %v", name, cause),
		"Restore it, or move it away; the agent then no longer knows what it recorded, such as the values that revert would put back.")}
}

// readFile returns a JSON file with the version of its format, or nil and 0 if there is none.
func readFile(h *host.Host, name string, latest int) (data []byte, version int, err error) {
	data, err = h.ReadUpTo(name, maxSize)
	if err != nil {
		return nil, 0, Unreadable{code.StateUnreadable.Error(err.Error(), "Run the agent as root.")}
	}
	if data == nil {
		return nil, 0, nil
	}
	var stored struct{ Version int }
	switch err := json.Unmarshal(data, &stored); {
	case stored.Version > latest:
		return nil, 0, code.StateTooNew.Error(fmt.Sprintf("%s has format %d, and this agent reads only up to %d", name, stored.Version, latest),
			"Run the newer agent that wrote it.")
	case err != nil || stored.Version < 1:
		return nil, 0, damaged(name, cmp.Or(err, errors.New("it has no version")))
	}
	return data, stored.Version, nil
}

// file is a JSON file that is written only if its content has changed.
type file struct {
	host *host.Host
	name string
	// saved is what it is known to hold, without indentation.
	saved []byte
}

// write removes the file for nil.
func (f *file) write(data []byte) error {
	if host.Same(data, f.saved) {
		return nil
	}
	// A write can fail after its rename, so the file is then not known to hold either.
	f.saved = []byte{}
	if err := f.replace(data); err != nil {
		return err
	}
	f.saved = data
	return nil
}

func (f *file) replace(data []byte) error {
	if data == nil {
		return f.host.Remove(f.name)
	}
	var text bytes.Buffer
	if err := json.Indent(&text, data, "", "  "); err != nil {
		return err
	}
	text.WriteByte('\n')
	// The state holds copies of kubelet's files, which may be for root only.
	return f.host.Write(f.name, &text, 0o600)
}

// Versioned is a file in the state directory that holds one value, of format 1.
type Versioned[T any] struct {
	file  file
	value *T
}

// openVersioned reads a file into value. If there is no file, or an error, value stays as it is.
func openVersioned[T any](h *host.Host, name string, value *T) (*Versioned[T], error) {
	v := &Versioned[T]{file: file{host: h, name: name}, value: value}
	data, _, err := readFile(h, name, 1)
	if err != nil {
		return v, err
	}
	if data != nil {
		var stored T
		if err := json.Unmarshal(data, &stored); err != nil {
			return v, damaged(name, err)
		}
		*value = stored
	}
	v.file.saved, err = json.Marshal(value)
	return v, err
}

// Save writes the value, if it has changed.
func (v *Versioned[T]) Save() error {
	data, err := json.Marshal(v.value)
	if err != nil {
		return err
	}
	return v.file.write(data)
}

// WriteFailed describes a write of the agent's that did not succeed.
func WriteFailed(err error) finding.Finding {
	if errors.Is(err, host.ErrEdited) {
		return code.EditConflict.Error(err.Error(), "That edit was kept. The daemon tries again by itself. If you ran a command, run it again.")
	}
	return code.WriteFailed.From(err, "Free some space, or make the directory writable for the agent.")
}
