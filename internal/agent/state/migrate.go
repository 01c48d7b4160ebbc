package state

import (
	"errors"
	"maps"
	"path"
	"slices"

	v1 "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state/v1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// NeedsMigration reports whether the state is still as an agent of format 1 has left it.
func (s *Store) NeedsMigration() bool { return s.isOld }

// migrate puts what the files of format 1 say in the place of the state file's own sections. It writes nothing.
func (s *Store) migrate(data []byte) error {
	migrated, err := v1.Read(data, s.host.BootID(), func(name string) ([]byte, error) {
		data, _, err := readFile(s.host, path.Join(Dir, name), 1)
		return data, err
	})
	if err != nil {
		return err
	}
	for _, fault := range migrated.Faults {
		f, isNamed := errors.AsType[finding.Finding](fault.Cause)
		if !isNamed {
			f = damaged(path.Join(Dir, fault.File), fault.Cause).Finding
		}
		s.awaited, s.Faults = append(s.awaited, fault.File), append(s.Faults, f)
	}
	s.hasMigrated, s.HasLostTurn = true, slices.Contains(s.awaited, v1.TurnFile)
	maps.Copy(migrated.Boot, s.bootRecords.stored)
	s.bootRecords.stored = migrated.Boot
	s.top, err = parseSections(migrated.State)
	return err
}

// leftovers returns the files of format 1 that the state directory has beside the state file.
func (s *Store) leftovers() []string {
	entries, _ := s.host.List(Dir)
	var names []string
	for _, e := range entries {
		if v1.IsSideFile(e.Name()) {
			names = append(names, path.Join(Dir, e.Name()))
		}
	}
	return names
}

// tidy removes the files that the state file has taken in. One that stays is ignored, and the next round tries again.
func (s *Store) tidy() {
	if s.hasTidied {
		return
	}
	s.hasTidied = true
	for _, name := range s.leftovers() {
		if !slices.Contains(s.awaited, path.Base(name)) {
			_ = s.host.Remove(name)
		}
	}
}
