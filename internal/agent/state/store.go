package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	v1 "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state/v1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// The formats of Path and of BootPath.
const version, bootVersion = 2, 1

var errReadOnly = errors.New("the state was opened only for reading")

// Store holds a host's Document, and the records of its parts.
type Store struct {
	Document
	// Faults name the records that cannot be used. Those read as empty, and a save leaves them as they are.
	Faults finding.List
	// HasLostTurn says that the turn is one of them.
	HasLostTurn bool

	host                      *host.Host
	main, boot                file
	top, records, bootRecords sections
	// clears holds, for each part, the function that empties its record.
	clears []func()
	// isOld says that the state file still has format 1, and hasMigrated that files of that
	// format were read. Awaited are those which could not be taken in, and must stay.
	isOld, hasMigrated bool
	awaited            []string
	// keepsBoot says that BootPath cannot be used, and is left alone.
	keepsBoot bool
	// beforeMigration is nil while the store is only for reading.
	beforeMigration func() error
	hasTidied       bool
}

// Open reads the state, of any format that was ever released. A host that has none gives the
// empty one, and so does an error, which says that the file as a whole cannot be used.
func Open(h *host.Host) (*Store, error) {
	s := newStore(h)
	if err := s.read(); err != nil {
		return newStore(h), err
	}
	return s, nil
}

func newStore(h *host.Host) *Store {
	s := &Store{host: h, main: file{host: h, name: Path}, boot: file{host: h, name: BootPath}}
	s.top, _ = parseSections(nil)
	s.records, _ = parseSections(nil)
	s.bootRecords, _ = parseSections(nil)
	return s
}

func (s *Store) read() error {
	data, stored, err := readFile(s.host, Path, version)
	if err != nil {
		return err
	}
	s.isOld = stored == 1 || stored == 0 && len(s.leftovers()) > 0
	if !s.isOld {
		s.readBoot()
	}
	s.top, err = parseSections(data)
	if err == nil && (s.isOld || s.top.stored[v1.AwaitsKey] != nil) {
		err = s.migrate(data)
	}
	if err == nil {
		s.records, err = parseSections(s.top.stored["parts"])
	}
	if err != nil {
		return damaged(Path, err)
	}
	delete(s.top.stored, "parts")
	s.top.values["version"] = version
	s.decodeDocument()
	return nil
}

func (s *Store) decodeDocument() {
	s.decode(s.top, Path, "applied", &s.Applied)
	s.decode(s.top, Path, "node", &s.Node)
	s.decode(s.top, Path, "machine", &s.Machine)
	s.decode(s.top, Path, "derivedMemory", &s.DerivedMemory)
	s.decode(s.top, Path, "chosen", &s.Chosen)
	s.HasLostTurn = !s.decode(s.top, Path, "turn", &s.Turn) || s.HasLostTurn
	// Without these two the node only waits for its canaries again, and has no last word to show.
	for name, pointer := range map[string]any{"canary": &s.Canary, "outcome": &s.Outcome} {
		if s.top.decode(name, pointer) != nil {
			delete(s.top.stored, name)
			s.top.values[name] = pointer
		}
	}
}

// decode reports whether a section can be used, and else notes the fault.
func (s *Store) decode(from sections, file, name string, pointer any) bool {
	err := from.decode(name, pointer)
	if err != nil {
		s.Faults = append(s.Faults, code.StateInvalid.Error(fmt.Sprintf("the record %q in %s is damaged: %v", name, file, err),
			"Restore the file, or take that record out of it; the agent then no longer knows what it recorded there, such as the values that revert would put back."))
	}
	return err == nil
}

// bootFile is the content of BootPath.
type bootFile struct {
	Version int                        `json:"version"`
	BootID  string                     `json:"bootID"`
	Parts   map[string]json.RawMessage `json:"parts"`
}

// readBoot passes over the file of an earlier boot.
func (s *Store) readBoot() {
	data, _, err := readFile(s.host, BootPath, bootVersion)
	var stored bootFile
	if data != nil {
		if undecoded := json.Unmarshal(data, &stored); undecoded != nil {
			err = damaged(BootPath, undecoded)
		}
	}
	if err != nil {
		s.Faults, s.keepsBoot = append(s.Faults, code.StateInvalid.From(err, "")), true
	} else if stored.BootID == s.host.BootID() {
		s.bootRecords.stored = stored.Parts
	}
}

// Perishable is a record with a share that holds for only one boot. That share is kept in BootPath.
type Perishable interface {
	// OfThisBoot returns a pointer to the share, which the record's own JSON must leave out.
	OfThisBoot() any
}

// OpenPart returns a part's record, which each save writes as it then is. It reports false if that cannot be used.
func OpenPart[R any](s *Store, name string) (record *R, isWhole bool) {
	record = new(R)
	isWhole = s.decode(s.records, Path, name, record) && !slices.ContainsFunc(s.awaited, func(file string) bool { return v1.IsOfPart(file, name) })
	if p, isPerishable := any(record).(Perishable); isPerishable {
		isWhole = s.decode(s.bootRecords, BootPath, name, p.OfThisBoot()) && isWhole
	}
	s.clears = append(s.clears, func() { *record = *new(R) })
	return record, isWhole
}

// AllowWrites is for the holder of ChangeLock, once it has opened every part. If the state file
// has format 1, the first save replaces it, but only after beforeMigration has succeeded.
func (s *Store) AllowWrites(beforeMigration func() error) error {
	s.beforeMigration = beforeMigration
	main, boot, err := s.encode()
	s.main.saved, s.boot.saved = main, boot
	if s.hasMigrated {
		s.boot.saved = []byte{}
	}
	// While a record cannot be used, only a rollback has anything to save.
	if s.hasMigrated && len(s.Faults) == 0 {
		s.main.saved = nil
	}
	return err
}

// encode gives nil for a boot file that would hold nothing.
func (s *Store) encode() (main, boot []byte, err error) {
	top, topErr := s.top.encode()
	records, recordsErr := s.records.encode()
	bootRecords, bootErr := s.bootRecords.encode()
	if err := cmp.Or(topErr, recordsErr, bootErr); err != nil {
		return nil, nil, err
	}
	if len(records) > 0 {
		if top["parts"], err = json.Marshal(records); err != nil {
			return nil, nil, err
		}
	}
	if main, err = json.Marshal(top); err != nil || len(bootRecords) == 0 {
		return main, nil, err
	}
	boot, err = json.Marshal(bootFile{Version: bootVersion, BootID: s.host.BootID(), Parts: bootRecords})
	return main, boot, err
}

// Save writes what has changed. The boot file goes first, since it says how to undo what the state then records.
func (s *Store) Save() error {
	if s.beforeMigration == nil {
		return errReadOnly
	}
	main, boot, err := s.encode()
	if err != nil || s.hasMigrated && bytes.Equal(main, s.main.saved) {
		return err
	}
	if s.isOld {
		if err := s.beforeMigration(); err != nil {
			return err
		}
	}
	if !s.keepsBoot {
		if err := s.boot.write(boot); err != nil {
			return err
		}
	}
	if err := s.main.write(main); err != nil {
		return err
	}
	s.isOld, s.hasMigrated = false, false
	s.tidy()
	return nil
}
