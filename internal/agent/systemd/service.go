package systemd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// Service is what a service unit starts.
type Service struct {
	Name string
	// MainPID is 0 if the service has no main process, or if it was read from files.
	MainPID uint32
	// Start and Prepare are ExecStart and ExecStartPre.
	Start, Prepare []Exec
	// Environment holds assignments, of which the last counts: the manager's, and then the unit's.
	Environment      []string
	EnvironmentFiles []EnvironmentFile
	Unset            []string
	// WorkDir is "" for the root directory.
	WorkDir string
	// Root is the directory or the image that the service sees as its root, if not the host's.
	Root string
	// Files are the unit's file and its drop-ins, in the order in which they are read.
	Files []string
}

// Exec is one command of a service, before its variables are expanded.
type Exec struct {
	Path string
	Argv []string
	// Literal says that $ stands for itself.
	Literal bool
}

// EnvironmentFile names files that systemd reads anew at each start.
type EnvironmentFile struct {
	Pattern  string
	Optional bool
}

// Services returns those of the named services that exist, as systemd has loaded them.
// An edit that still waits for a daemon-reload is no part of that, nor of a restart.
func (m *Manager) Services(ctx context.Context, names ...string) ([]Service, error) {
	var services []Service
	err := m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		units, err := conn.ListUnitsByNamesContext(ctx, names)
		if err != nil {
			return err
		}
		for _, u := range units {
			if u.LoadState == "not-found" {
				continue
			}
			s, err := m.describe(ctx, u)
			if err != nil {
				return err
			}
			// A unit that is masked while it runs still has its process.
			if u.LoadState == "loaded" || s.MainPID != 0 {
				services = append(services, s)
			}
		}
		return nil
	})
	return services, err
}

// busExec is a command as the bus carries it. Flags is a list in ExecStartEx, and a boolean in its elders.
type busExec[Flags bool | []string] struct {
	Path                                   string
	Argv                                   []string
	Flags                                  Flags
	Started, StartedMono, Ended, EndedMono uint64
	PID                                    uint32
	Code, Status                           int32
}

func (m *Manager) describe(ctx context.Context, u sdbus.UnitStatus) (Service, error) {
	manager := &properties{object: m.bus.Object(busName, "/org/freedesktop/systemd1")}
	p := &properties{object: m.bus.Object(busName, u.Path)}
	s := Service{
		Name:    u.Name,
		MainPID: get[uint32](ctx, p, "Service", "MainPID"),
		Start:   commands(get[[]busExec[bool]](ctx, p, "Service", "ExecStart")),
		Prepare: commands(get[[]busExec[bool]](ctx, p, "Service", "ExecStartPre")),

		Environment:      slices.Concat(get[[]string](ctx, manager, "Manager", "Environment"), get[[]string](ctx, p, "Service", "Environment")),
		EnvironmentFiles: get[[]EnvironmentFile](ctx, p, "Service", "EnvironmentFiles"),
		Unset:            get[[]string](ctx, p, "Service", "UnsetEnvironment"),

		WorkDir: strings.TrimPrefix(get[string](ctx, p, "Service", "WorkingDirectory"), "!"),
		Root:    get[string](ctx, p, "Service", "RootDirectory") + get[string](ctx, p, "Service", "RootImage"),
		Files:   append([]string{get[string](ctx, p, "Unit", "FragmentPath")}, get[[]string](ctx, p, "Unit", "DropInPaths")...),
	}
	if manager.err != nil {
		return s, manager.err
	}
	// A systemd that lacks this property has no literal commands either, so its error is dropped.
	for i, command := range get[[]busExec[[]string]](ctx, &properties{object: p.object}, "Service", "ExecStartEx") {
		if i < len(s.Start) {
			s.Start[i].Literal = slices.Contains(command.Flags, "no-env-expand")
		}
	}
	return s, p.err
}

func commands(all []busExec[bool]) []Exec {
	var execs []Exec
	for _, command := range all {
		execs = append(execs, Exec{Path: command.Path, Argv: command.Argv})
	}
	return execs
}

const busName = "org.freedesktop.systemd1"

// properties reads those of one object, and keeps the first error.
type properties struct {
	object dbus.BusObject
	err    error
}

func get[T any](ctx context.Context, p *properties, kind, name string) T {
	var value T
	if p.err != nil {
		return value
	}
	var variant dbus.Variant
	err := p.object.CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, busName+"."+kind, name).Store(&variant)
	if err == nil {
		err = variant.Store(&value)
	}
	if err != nil {
		p.err = fmt.Errorf("cannot read %s: %w", name, err)
	}
	return value
}
