package census

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// deviceCheckpoint does not move with kubelet's --root-dir.
const deviceCheckpoint = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"

// Devices tells which resources come from device plugins. The zero value does not know.
type Devices struct {
	registered map[corev1.ResourceName]bool
}

// ReadDevices reads kubelet's own record of the plugins' resources.
func ReadDevices(h *host.Host) Devices {
	var file struct {
		Data struct {
			PodDeviceEntries  []struct{ ResourceName corev1.ResourceName }
			RegisteredDevices map[corev1.ResourceName]json.RawMessage
		}
	}
	data, err := h.ReadUpTo(deviceCheckpoint, 16<<20)
	if err != nil || json.Unmarshal(data, &file) != nil {
		return Devices{}
	}
	d := Devices{registered: map[corev1.ResourceName]bool{}}
	for name := range file.Data.RegisteredDevices {
		d.registered[name] = true
	}
	for _, entry := range file.Data.PodDeviceEntries {
		d.registered[entry.ResourceName] = true
	}
	return d
}

// Has reports whether a plugin provides the resource. Without kubelet's record, any
// extended resource may be a plugin's, unless the Node is known not to have it.
func (d Devices) Has(name corev1.ResourceName, node *corev1.Node) bool {
	if d.registered != nil {
		return d.registered[name]
	}
	if !strings.Contains(string(name), "/") {
		return false
	}
	if node == nil {
		return true
	}
	_, isOffered := node.Status.Capacity[name]
	return isOffered
}
