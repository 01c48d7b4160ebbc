package libvirt

import (
	"fmt"
	"slices"

	virt "github.com/digitalocean/go-libvirt"
	"k8s.io/utils/cpuset"
)

// tuning is the pins of the running guest or of its definition. libvirt has the
// same calls for both.
type tuning struct {
	client   *virt.Libvirt
	domain   virt.Domain
	scope    virt.DomainModificationImpact
	hostCPUs int
}

func (t tuning) String() string {
	if t.scope == virt.DomainAffectLive {
		return "the running guest"
	}
	return "its definition"
}

func (t tuning) read() ([]pin, error) {
	size := bitmapSize(t.hostCPUs)
	count, err := t.client.DomainGetVcpusFlags(t.domain, uint32(t.scope)|uint32(virt.DomainVCPUMaximum))
	if err != nil {
		return nil, err
	}
	bitmaps, _, err := t.client.DomainGetVcpuPinInfo(t.domain, count, int32(size), uint32(t.scope))
	if err != nil {
		return nil, err
	}
	var pins []pin
	for id, bitmap := range slices.Collect(slices.Chunk(bitmaps, size)) {
		pins = append(pins, pin{thread{virtualCPU, uint32(id)}, fromBitmap(bitmap)})
	}

	bitmap, _, err := t.client.DomainGetEmulatorPinInfo(t.domain, int32(size), t.scope)
	if err != nil {
		return nil, err
	}
	pins = append(pins, pin{thread{kind: emulator}, fromBitmap(bitmap)})

	ioThreads, _, err := t.client.DomainGetIothreadInfo(t.domain, t.scope)
	if err != nil {
		return nil, err
	}
	for _, info := range ioThreads {
		pins = append(pins, pin{thread{ioThread, info.IothreadID}, fromBitmap(info.Cpumap)})
	}
	return pins, nil
}

func (t tuning) write(changed []pin) error {
	for _, p := range changed {
		if err := t.pin(p); err != nil {
			return fmt.Errorf("pin %s to CPUs %s: %w", p.thread, p.cpus, err)
		}
	}
	return nil
}

func (t tuning) pin(p pin) error {
	bitmap := toBitmap(p.cpus, t.hostCPUs)
	switch p.kind {
	case virtualCPU:
		return t.client.DomainPinVcpuFlags(t.domain, p.id, bitmap, uint32(t.scope))
	case ioThread:
		return t.client.DomainPinIothread(t.domain, p.id, bitmap, t.scope)
	default:
		return t.client.DomainPinEmulator(t.domain, bitmap, t.scope)
	}
}

// In libvirt's bitmaps, CPU 0 is the lowest bit of the first byte.

func bitmapSize(hostCPUs int) int { return (hostCPUs + 7) / 8 }

func toBitmap(cpus cpuset.CPUSet, hostCPUs int) []byte {
	bitmap := make([]byte, bitmapSize(hostCPUs))
	for _, cpu := range cpus.UnsortedList() {
		bitmap[cpu/8] |= 1 << (cpu % 8)
	}
	return bitmap
}

func fromBitmap(bitmap []byte) cpuset.CPUSet {
	var cpus []int
	for cpu := range 8 * len(bitmap) {
		if bitmap[cpu/8]&(1<<(cpu%8)) != 0 {
			cpus = append(cpus, cpu)
		}
	}
	return cpuset.New(cpus...)
}
