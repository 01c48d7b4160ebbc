package libvirt

import (
	"fmt"
	"slices"

	virt "github.com/digitalocean/go-libvirt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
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
	size := host.BitmapSize(t.hostCPUs)
	count, err := t.client.DomainGetVcpusFlags(t.domain, uint32(t.scope)|uint32(virt.DomainVCPUMaximum))
	if err != nil {
		return nil, err
	}
	bitmaps, _, err := t.client.DomainGetVcpuPinInfo(t.domain, count, int32(size), uint32(t.scope))
	if err != nil {
		return nil, err
	}
	var pins []pin
	for id, bits := range slices.Collect(slices.Chunk(bitmaps, size)) {
		pins = append(pins, pin{thread{virtualCPU, uint32(id)}, host.DecodeBitmap(bits)})
	}

	bits, _, err := t.client.DomainGetEmulatorPinInfo(t.domain, int32(size), t.scope)
	if err != nil {
		return nil, err
	}
	pins = append(pins, pin{thread{kind: emulator}, host.DecodeBitmap(bits)})

	ioThreads, _, err := t.client.DomainGetIothreadInfo(t.domain, t.scope)
	if err != nil {
		return nil, err
	}
	for _, info := range ioThreads {
		pins = append(pins, pin{thread{ioThread, info.IothreadID}, host.DecodeBitmap(info.Cpumap)})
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
	bits := host.EncodeBitmap(p.cpus, host.BitmapSize(t.hostCPUs))
	switch p.kind {
	case virtualCPU:
		return t.client.DomainPinVcpuFlags(t.domain, p.id, bits, uint32(t.scope))
	case ioThread:
		return t.client.DomainPinIothread(t.domain, p.id, bits, t.scope)
	default:
		return t.client.DomainPinEmulator(t.domain, bits, t.scope)
	}
}
