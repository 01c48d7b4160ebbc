package libvirt

import (
	"errors"
	"fmt"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// MoveThreads gives each thread of a running guest the CPUs that to returns for its present ones, and does not tell libvirt.
// Libvirt would record a pin for each, which beats the one attribute that Nova rewrites when it migrates a guest without NUMA
// topology. The price is that a guest which is saved and resumed comes back on the CPUs that it was started with.
func MoveThreads(h *host.Host, p *census.Process, to func(now cpuset.CPUSet) cpuset.CPUSet) error {
	threads, err := p.Threads().Get()
	if err != nil {
		return err
	}
	// The cpusets come first, since they bound each affinity. They also take the kernel's helpers along.
	moved := map[string]bool{}
	for _, t := range threads {
		file, now, err := p.GuestCpuset(t)
		if err != nil {
			return err
		}
		if now.IsEmpty() || moved[file] || to(now).Equals(now) {
			continue
		}
		moved[file] = true
		if err := h.Set(file, to(now).String()); err != nil && !h.IsMissing(file) {
			return err
		}
	}
	for _, t := range threads {
		next := to(t.CPUs)
		if next.Equals(t.CPUs) {
			continue
		}
		if err := h.Scheduler.Pin(t.ID, next); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("move the thread %q to CPUs %s: %w", t.Name, next, err)
		}
	}
	return nil
}
