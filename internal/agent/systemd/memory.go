package systemd

import (
	"context"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// SetMemoryMax limits a unit's memory until the next boot. The kernel kills at once what does not fit.
func (m *Manager) SetMemoryMax(ctx context.Context, name string, bytes int64) error {
	const untilReboot = true
	return m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		return conn.SetUnitPropertiesContext(ctx, name, untilReboot, sdbus.Property{Name: "MemoryMax", Value: dbus.MakeVariant(uint64(bytes))})
	})
}
