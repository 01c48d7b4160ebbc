package nova

import (
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// DedicatedSetVariable is how the controller gives nova-compute its cpu_dedicated_set.
const DedicatedSetVariable = "OS_COMPUTE__CPU_DEDICATED_SET"

// Compute is a running nova-compute.
type Compute struct {
	PID     int
	PodUID  string
	Unit    string
	Started time.Time
	// FromEnv says that its environment gives its CPU sets, which beats its files.
	FromEnv           bool
	Dedicated, Shared cpuset.CPUSet
}

// AsCompute returns the nova-compute that the process is.
func AsCompute(p host.Process) (Compute, bool) {
	if name := p.Name(); name != "nova-compute" && !strings.HasPrefix(name, "python") {
		return Compute{}, false
	}
	// The script's name follows the interpreter's, and its options.
	argv := p.Argv()
	if !slices.ContainsFunc(argv[:min(3, len(argv))], func(arg string) bool { return path.Base(arg) == "nova-compute" }) {
		return Compute{}, false
	}
	n := Compute{PID: p.PID, PodUID: p.PodUID, Unit: p.Unit, Started: p.Started()}
	dedicated, hasDedicated := p.Getenv(DedicatedSetVariable)
	shared, hasShared := p.Getenv("OS_COMPUTE__CPU_SHARED_SET")
	n.FromEnv = hasDedicated || hasShared
	// The controller writes "none" for a Node without sets, which reads as no CPUs.
	n.Dedicated, _ = cpupool.ParseList(dedicated)
	n.Shared, _ = cpupool.ParseList(shared)
	return n, true
}
