package systemd

import (
	"context"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// SetAllowedCPUs confines a unit until the next boot, and with no CPUs clears that setting.
// Systemd reports success even if the kernel refuses, so the caller reads the cgroup afterwards.
func (m *Manager) SetAllowedCPUs(ctx context.Context, name string, cpus cpuset.CPUSet) error {
	mask := host.EncodeBitmap(cpus, 0)
	const untilReboot = true
	return m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		return conn.SetUnitPropertiesContext(ctx, name, untilReboot, sdbus.Property{Name: "AllowedCPUs", Value: dbus.MakeVariant(mask)})
	})
}

// AllowedCPUs returns a slice's setting. One that is not in use is loaded for the purpose,
// from the drop-ins as they are now, and is not started.
func (m *Manager) AllowedCPUs(ctx context.Context, slice string) (cpuset.CPUSet, error) {
	var mask []byte
	err := m.call(ctx, func(ctx context.Context, conn *sdbus.Conn) error {
		property, err := conn.GetUnitTypePropertyContext(ctx, slice, "Slice", "AllowedCPUs")
		if err != nil {
			return err
		}
		return property.Value.Store(&mask)
	})
	return host.DecodeBitmap(mask), err
}
