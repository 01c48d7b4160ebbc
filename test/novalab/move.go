package novalab

import (
	"context"
	"fmt"

	"k8s.io/utils/cpuset"
)

// Redefine stands in for the agent's libvirt.Redefine, and ignores the socket. The mirrored process follows
// the definition. A guest that is not defined here is no error. The function to must not call the host's methods.
func (h *Host) Redefine(ctx context.Context, _, uuid string, to func(now cpuset.CPUSet) cpuset.CPUSet) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	domains, err := h.domains(ctx)
	if err != nil {
		return fmt.Errorf("move guest %s: %w", uuid, err)
	}
	d, isDefined := domains[uuid]
	if !isDefined {
		return nil
	}
	next := to(d.affinity(h.mirror.online).Emulator)
	if next.IsEmpty() {
		return fmt.Errorf("move guest %s: none of its CPUs would be left", uuid)
	}
	if err := h.cloud.driver.do(ctx, "set_cpuset", arguments{Host: h.name, UUID: uuid, CPUs: next.List()}); err != nil {
		return fmt.Errorf("move guest %s: %w", uuid, err)
	}
	return h.syncLocked(ctx)
}
