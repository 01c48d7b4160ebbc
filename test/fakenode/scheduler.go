package fakenode

import (
	"fmt"
	"regexp"
	"syscall"

	"k8s.io/utils/cpuset"
)

// procfsScheduler places threads that are in none of the fake's cgroups, as guests' are.
type procfsScheduler struct{ Host }

func (procfsScheduler) MayPin() bool { return true }

var allowedList = regexp.MustCompile(`Cpus_allowed_list:.*`)

// Pin relies on a thread's ID being a little above its process's.
func (s procfsScheduler) Pin(tid int, cpus cpuset.CPUSet) error {
	const mostThreads = 100
	for pid := tid; pid > tid-mostThreads; pid-- {
		if name := fmt.Sprintf("/proc/%d/task/%d/status", pid, tid); s.exists(name) {
			s.Write(name, allowedList.ReplaceAllLiteralString(s.Read(name), "Cpus_allowed_list:\t"+cpus.String()))
			return nil
		}
	}
	return syscall.ESRCH
}
