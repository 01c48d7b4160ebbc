package libvirt

import (
	"fmt"

	"k8s.io/utils/cpuset"
)

type threadKind int

const (
	virtualCPU threadKind = iota
	emulator
	ioThread
)

// thread is what libvirt can pin. The emulator, which has no id, stands for all
// of QEMU's threads that are of neither other kind.
type thread struct {
	kind threadKind
	id   uint32
}

func (t thread) String() string {
	switch t.kind {
	case virtualCPU:
		return fmt.Sprintf("virtual CPU %d", t.id)
	case ioThread:
		return fmt.Sprintf("I/O thread %d", t.id)
	default:
		return "the emulator"
	}
}

// pin says where a thread may run.
type pin struct {
	thread
	cpus cpuset.CPUSet
}

// repin works out all changes before it makes the first.
func repin(places []tuning, hostCPUs int, to func(cpuset.CPUSet) cpuset.CPUSet) error {
	changes := make([][]pin, len(places))
	for i, p := range places {
		pins, err := p.read()
		if err != nil {
			return fmt.Errorf("read the pins of %s: %w", p, err)
		}
		changes[i], err = changedPins(pins, hostCPUs, to)
		if err != nil {
			return err
		}
	}
	for i, p := range places {
		if len(changes[i]) == 0 {
			continue
		}
		if err := p.write(changes[i]); err != nil {
			return fmt.Errorf("in %s: %w", p, err)
		}
	}
	return nil
}

func changedPins(pins []pin, hostCPUs int, to func(cpuset.CPUSet) cpuset.CPUSet) ([]pin, error) {
	var changed []pin
	for _, now := range pins {
		next := to(now.cpus)
		if next.Equals(now.cpus) {
			continue
		}
		if next.IsEmpty() {
			return nil, fmt.Errorf("%s, now on CPUs %s, would have no CPU left", now.thread, now.cpus)
		}
		if unknown := next.Difference(firstCPUs(hostCPUs)); !unknown.IsEmpty() {
			return nil, fmt.Errorf("%s cannot go to CPUs %s, which the host does not have", now.thread, unknown)
		}
		changed = append(changed, pin{now.thread, next})
	}
	return changed, nil
}

func firstCPUs(count int) cpuset.CPUSet {
	cpus := make([]int, count)
	for i := range cpus {
		cpus[i] = i
	}
	return cpuset.New(cpus...)
}
