// Package v1 reads the state of format 1, and gives it in format 2. It writes nothing.
//
// The first release kept all in state.json. The next could not add to that file, and so put
// up to eight more beside it. The types here name only what moves; the rest passes as it is.
package v1

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// TurnFile holds the node's turn.
const TurnFile = "turn.json"

// AwaitsKey is the key under which a state file of format 2 lists the side files that it has yet to take in.
// A rollback must be recorded even beside a damaged one, and nothing that such a file holds may be lost.
const AwaitsKey = "awaits"

// sideFile is one of the files beside state.json.
type sideFile struct {
	name string
	// parts are those whose records it completes.
	parts []string
	// merge takes it in. It gets nil for a file that is missing, or that cannot be used.
	merge func(*migration, []byte) error
	// isNeeded is nil if the node is just as safe without the file.
	isNeeded func(*migration) bool
}

var sideFiles = []sideFile{
	{TurnFile, nil, (*migration).mergeTurn, always},
	{"canary.json", nil, (*migration).mergeCanary, nil},
	{"fence.json", []string{podsFence, hostFence}, (*migration).mergeFences, always},
	{"irq.json", []string{irqFence}, (*migration).mergeIRQ, always},
	{"memory.json", nil, (*migration).mergeMemory, always},
	{"nova.json", []string{"nova"}, (*migration).mergeNova, always},
	{"pods.json", nil, (*migration).mergePods, nil},
	{"limits.json", nil, (*migration).mergeLimits, (*migration).isRestarting},
}

// IsSideFile reports whether format 1 had a file of this name beside state.json.
func IsSideFile(name string) bool {
	return slices.ContainsFunc(sideFiles, func(f sideFile) bool { return f.name == name })
}

// IsOfPart reports whether a side file holds some of a part's record.
func IsOfPart(name, part string) bool {
	return slices.ContainsFunc(sideFiles, func(f sideFile) bool { return f.name == name && slices.Contains(f.parts, part) })
}

// Migrated is the state in format 2.
type Migrated struct {
	// State is the content of state.json, and Boot holds each part's section of boot.json.
	State []byte
	Boot  map[string]json.RawMessage
	// Faults name the side files that cannot be used. State lists them under AwaitsKey.
	Faults []Fault
}

// Fault is why a side file cannot be used.
type Fault struct {
	File  string
	Cause error
}

// migration is one call of Read.
type migration struct {
	document
	bootID string
	boot   map[string]json.RawMessage
	// isUnusable says that the side file at hand is there, but cannot be used.
	isUnusable bool
}

// Read takes state.json, which is nil if there is none, and reads the side files by their names. The
// state may also be of format 2, and await some of them. An error says that it is damaged itself.
func Read(state []byte, bootID string, read func(name string) ([]byte, error)) (Migrated, error) {
	m := &migration{bootID: bootID, boot: map[string]json.RawMessage{}}
	if err := m.parse(state); err != nil {
		return Migrated{}, err
	}
	var faults []Fault
	due := m.Awaits
	m.Awaits = nil
	for _, f := range sideFiles {
		if !slices.Contains(due, f.name) {
			continue
		}
		if err := m.takeIn(f, read); err != nil {
			faults, m.Awaits = append(faults, Fault{f.name, err}), append(m.Awaits, f.name)
		}
	}
	m.completeLayouts()
	data, err := json.Marshal(m.document)
	return Migrated{State: data, Boot: m.boot, Faults: faults}, err
}

func (m *migration) takeIn(f sideFile, read func(name string) ([]byte, error)) error {
	data, err := read(f.name)
	m.isUnusable = false
	if err == nil {
		err = f.merge(m, data)
	}
	if err == nil || f.isNeeded == nil || !f.isNeeded(m) {
		return nil
	}
	m.isUnusable = true
	return errors.Join(err, f.merge(m, nil))
}

func always(*migration) bool { return true }

// decode leaves the value zero for nil.
func decode[T any](data []byte) (value T, err error) {
	if data != nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

func (m *migration) parse(state []byte) error {
	var err error
	m.document, err = decode[document](state)
	if err != nil || m.Version == 2 {
		return err
	}
	old, err := decode[struct {
		kubelet
		Kubelet       *running
		SlotNamespace string
		Nova          *offer
	}](state)
	m.Version, m.Parts.Kubelet, m.Parts.Nova.Offer = 2, old.kubelet, old.Nova
	m.Parts.Kubelet.Running = old.Kubelet
	if old.SlotNamespace != "" {
		// The first release kept no more of its turn than this.
		m.Turn.Slot = &slot{Namespace: old.SlotNamespace}
		if f := old.Failed; f != nil {
			m.Turn.Failure = fmt.Sprintf("revision %s was rolled back: %.500s", f.Revision, f.Cause)
		}
	}
	for _, f := range sideFiles {
		m.Awaits = append(m.Awaits, f.name)
	}
	return err
}
