package libvirt

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	virt "github.com/digitalocean/go-libvirt"
	"k8s.io/utils/cpuset"
)

// Move calls to with the CPUs of each virtual CPU, of the emulator and of each
// I/O thread of a guest, and re-pins those for which it returns other CPUs. A
// thread that libvirt has not pinned at all has all of the host's.
//
// Move treats the pins of the running guest and of its definition each by itself.
// So to sees a thread more than once, and should return its own results unchanged.
// A call that failed halfway can then be repeated. A guest that is suspended to
// disk is an error, since it resumes by neither.
//
// QEMU's helper threads follow the emulator only if libvirt has the cpuset cgroup
// controller, and no error tells if they do not. The caller must look in procfs.
//
// If to leaves a thread no CPU, or names one that the host lacks, nothing is
// changed. A guest that does not exist, or no longer does, is no error.
func Move(ctx context.Context, socket, uuid string, to func(now cpuset.CPUSet) cpuset.CPUSet) error {
	return withGuest(ctx, socket, uuid, func(client *virt.Libvirt, id virt.UUID, hostCPUs int) error { return move(client, id, hostCPUs, to) })
}

// withGuest takes a guest that libvirt does not know for one that needs no move.
func withGuest(ctx context.Context, socket, uuid string, do func(client *virt.Libvirt, id virt.UUID, hostCPUs int) error) error {
	id, err := parseUUID(uuid)
	if err == nil {
		err = withLibvirt(ctx, socket, func(client *virt.Libvirt) error {
			_, _, hostCPUs, err := client.NodeGetCPUMap(0, 0, 0)
			if err != nil {
				return fmt.Errorf("count the host's CPUs: %w", err)
			}
			return do(client, id, int(hostCPUs))
		})
	}
	if err != nil && !virt.IsNotFound(err) {
		return fmt.Errorf("move guest %s: %w", uuid, err)
	}
	return nil
}

func parseUUID(text string) (virt.UUID, error) {
	raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(raw) != virt.UUIDBuflen {
		return virt.UUID{}, errors.New("that is not a UUID")
	}
	return virt.UUID(raw), nil
}

// move starts again if the guest was started, stopped or suspended meanwhile.
// That can fail a call, or carry old pins to a place that was done already.
func move(client *virt.Libvirt, id virt.UUID, hostCPUs int, to func(cpuset.CPUSet) cpuset.CPUSet) error {
	before, err := lookUp(client, id)
	if err != nil {
		return err
	}
	for {
		if before.isSaved && before.domain.ID < 0 {
			return errors.New("it is suspended, and can be moved once it has resumed")
		}
		result := repin(before.places(client, hostCPUs), hostCPUs, to)
		after, err := lookUp(client, id)
		if err != nil {
			return err
		}
		if after == before {
			return result
		}
		before = after
	}
}

// guest is a domain's state at one time.
type guest struct {
	// domain has an ID that is new at each start, and negative without a process.
	domain    virt.Domain
	isDefined bool
	isSaved   bool
}

func lookUp(client *virt.Libvirt, id virt.UUID) (guest, error) {
	domain, err := client.DomainLookupByUUID(id)
	if err != nil {
		return guest{}, fmt.Errorf("look it up: %w", err)
	}
	defined, err := client.DomainIsPersistent(domain)
	if err != nil {
		return guest{}, fmt.Errorf("ask whether it is defined: %w", err)
	}
	saved, err := client.DomainHasManagedSaveImage(domain, 0)
	if err != nil {
		return guest{}, fmt.Errorf("ask whether it is suspended: %w", err)
	}
	return guest{domain: domain, isDefined: defined == 1, isSaved: saved == 1}, nil
}

// places returns where the guest has pins. The definition is last, so that one which is
// seen to have moved never hides a suspended guest that has not.
func (g guest) places(client *virt.Libvirt, hostCPUs int) []tuning {
	var places []tuning
	if g.domain.ID >= 0 {
		places = append(places, tuning{client, g.domain, virt.DomainAffectLive, hostCPUs})
	}
	if g.isDefined {
		places = append(places, tuning{client, g.domain, virt.DomainAffectConfig, hostCPUs})
	}
	return places
}
