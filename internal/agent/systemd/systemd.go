// Package systemd describes and drives units over the system bus, and works out what a service
// starts, by systemd's own rules. ReadService stands in for systemd where it cannot be asked: on
// a saved host, and at boot. Resolve does what systemd does only at a start.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// The ends of a job that systemd took, other than success.
var (
	ErrFailed = errors.New("systemd's job failed")
	ErrHung   = errors.New("systemd's job did not end in time")
)

// callTimeout bounds everything but the wait for a job, which the caller bounds.
const callTimeout = 10 * time.Second

// Status is the state of a service.
type Status struct {
	// Active and Sub are ActiveState and SubState.
	Active, Sub string
	MainPID     uint32
	// Busy says that a job is queued or running.
	Busy bool
}

// Manager is the host's systemd. It connects when first used, and again after
// a failed call.
type Manager struct {
	socket string
	conn   *sdbus.Conn
	// bus is one of conn's connections, for the calls that go-systemd lacks.
	bus    *dbus.Conn
	hangUp context.CancelFunc
}

// NewManager returns the manager behind a system bus socket.
func NewManager(socket string) *Manager { return &Manager{socket: socket} }

// Close drops the connection. The manager can be used again.
func (m *Manager) Close() {
	if m.conn != nil {
		m.conn.Close()
		m.hangUp()
		m.conn = nil
	}
}

// connect dials for itself, because go-systemd's dialer would fall back to the
// private socket of this machine's systemd.
func (m *Manager) connect(ctx context.Context) error {
	life, hangUp := context.WithCancel(context.Background())
	// The handshake takes no context, but ends when the connection's does.
	defer context.AfterFunc(ctx, hangUp)()
	conn, err := sdbus.NewConnection(func() (*dbus.Conn, error) {
		conn, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(m.socket), dbus.WithContext(life))
		if err != nil {
			return nil, err
		}
		if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Getuid()))}); err != nil {
			return nil, err
		}
		m.bus = conn
		return conn, conn.Hello()
	})
	if err != nil {
		hangUp()
		return fmt.Errorf("cannot connect to the system bus at %s: %w", m.socket, err)
	}
	m.conn, m.hangUp = conn, hangUp
	return nil
}

func (m *Manager) call(ctx context.Context, do func(context.Context, *sdbus.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if m.conn == nil || !m.conn.Connected() {
		m.Close()
		if err := m.connect(ctx); err != nil {
			return err
		}
	}
	err := do(ctx, m.conn)
	if err != nil {
		m.Close()
	}
	return err
}

// Status returns the state of a service.
func (m *Manager) Status(ctx context.Context, name string) (Status, error) {
	var s Status
	err := m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		units, err := conn.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return err
		}
		if len(units) != 1 || units[0].LoadState == "not-found" {
			return fmt.Errorf("systemd has no unit %s", name)
		}
		s = Status{Active: units[0].ActiveState, Sub: units[0].SubState, Busy: units[0].JobId != 0}
		pid, err := conn.GetServicePropertyContext(ctx, name, "MainPID")
		if err != nil {
			return err
		}
		return pid.Value.Store(&s.MainPID)
	})
	return s, err
}

// ResetFailed clears a unit's failed state and its count of starts. It takes
// the same permission as a restart, and does no harm to a unit that runs.
func (m *Manager) ResetFailed(ctx context.Context, name string) error {
	return m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		err := conn.ResetFailedUnitContext(ctx, name)
		// systemd unloads a stopped unit that nothing refers to.
		if busErr, ok := errors.AsType[dbus.Error](err); ok && busErr.Name == "org.freedesktop.systemd1.NoSuchUnit" {
			return nil
		}
		return err
	})
}

// Restart restarts a unit, or starts one that is stopped, and waits for the result.
func (m *Manager) Restart(ctx context.Context, name string) error {
	return m.job(ctx, "restart", name, func(ctx context.Context, conn *sdbus.Conn, done chan<- string) (int, error) {
		return conn.RestartUnitContext(ctx, name, "replace", done)
	})
}

// Stop stops a unit and waits for the result.
func (m *Manager) Stop(ctx context.Context, name string) error {
	return m.job(ctx, "stop", name, func(ctx context.Context, conn *sdbus.Conn, done chan<- string) (int, error) {
		return conn.StopUnitContext(ctx, name, "replace", done)
	})
}

// Launch runs a command as a transient service, which systemd starts again
// until it exits with 0. It returns once the program has been executed.
func (m *Manager) Launch(ctx context.Context, name, description string, argv []string) error {
	properties := []sdbus.Property{
		sdbus.PropDescription(description),
		sdbus.PropType("exec"),
		// Whatever go-systemd calls the second argument, systemd reads true as "ignore a failure".
		sdbus.PropExecStart(argv, false),
		{Name: "Restart", Value: dbus.MakeVariant("on-failure")},
		{Name: "RestartUSec", Value: dbus.MakeVariant(uint64((10 * time.Second).Microseconds()))},
		// 203 says that the program is gone, which no further try mends.
		{Name: "RestartPreventExitStatus", Value: dbus.MakeVariant(struct{ Statuses, Signals []int32 }{[]int32{203}, []int32{}})},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	err := m.job(ctx, "start", name, func(ctx context.Context, conn *sdbus.Conn, done chan<- string) (int, error) {
		return conn.StartTransientUnitContext(ctx, name, "fail", properties, done)
	})
	if errors.Is(err, ErrFailed) {
		// Or systemd would go on trying a program that cannot be executed.
		_ = m.Stop(ctx, name)
	}
	return err
}

func (m *Manager) job(ctx context.Context, verb, name string, submit func(context.Context, *sdbus.Conn, chan<- string) (int, error)) error {
	// go-systemd blocks all signals until the result is taken, so leave it room.
	done := make(chan string, 1)
	if err := m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		_, err := submit(ctx, conn, done)
		return err
	}); err != nil {
		return fmt.Errorf("cannot %s %s: %w", verb, name, err)
	}
	for tick := time.Tick(time.Second); m.conn.Connected(); {
		select {
		case result := <-done:
			if result != "done" {
				return fmt.Errorf("%w: the %s of %s ended as %q", ErrFailed, verb, name, result)
			}
			return nil
		case <-ctx.Done():
			return fmt.Errorf("%w: the %s of %s", ErrHung, verb, name)
		case <-tick:
		}
	}
	return fmt.Errorf("lost the system bus during the %s of %s", verb, name)
}
