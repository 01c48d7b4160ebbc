package novalab

import (
	"context"
	"fmt"

	"k8s.io/utils/cpuset"
)

// Move stands in for the agent's libvirt.Move, and ignores the socket. It
// re-pins each thread for which to returns other CPUs, in the definition and in
// the mirrored process. A guest that is not defined here is no error. The
// function to must not call the host's methods.
func (h *Host) Move(ctx context.Context, _, uuid string, to func(now cpuset.CPUSet) cpuset.CPUSet) error {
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
	now := d.affinity(h.mirror.online)
	pins := arguments{Host: h.name, UUID: uuid, VCPUs: map[int]string{}}
	for vcpu, cpus := range now.VCPUs {
		if pins.VCPUs[vcpu], err = newPin(cpus, to(cpus)); err != nil {
			return fmt.Errorf("move guest %s: virtual CPU %d: %w", uuid, vcpu, err)
		}
	}
	pins.Emulator, err = newPin(now.Emulator, to(now.Emulator))
	if err != nil {
		return fmt.Errorf("move guest %s: emulator: %w", uuid, err)
	}
	if err := h.cloud.driver.do(ctx, "pin", pins); err != nil {
		return fmt.Errorf("move guest %s: %w", uuid, err)
	}
	return h.syncLocked(ctx)
}

// newPin returns "" for a thread that stays where it is.
func newPin(now, next cpuset.CPUSet) (string, error) {
	switch {
	case next.Equals(now):
		return "", nil
	case next.IsEmpty():
		return "", fmt.Errorf("none of its CPUs %s would be left", now)
	}
	return next.String(), nil
}
