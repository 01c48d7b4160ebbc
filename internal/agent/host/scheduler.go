package host

import (
	"slices"

	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"
)

// Scheduler is the system calls that place a live host's threads.
type Scheduler interface {
	// MayPin reports whether Pin is allowed for other users' threads.
	MayPin() bool
	Pin(tid int, cpus cpuset.CPUSet) error
}

func (kernel) MayPin() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_NICE) != 0
}

func (kernel) Pin(tid int, cpus cpuset.CPUSet) error {
	list := cpus.List()
	mask := unix.NewCPUSet(slices.Max(list) + 1)
	for _, cpu := range list {
		mask.Set(cpu)
	}
	return unix.SchedSetaffinityDynamic(tid, mask)
}
