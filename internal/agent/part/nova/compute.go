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

// dedicatedSetVariable is how the controller gives nova-compute its cpu_dedicated_set.
const dedicatedSetVariable = "OS_COMPUTE__CPU_DEDICATED_SET"

// compute is a running nova-compute.
type compute struct {
	PID     int
	PodUID  string
	Unit    string
	Started time.Time
	// FromEnv says that its environment gives its CPU sets, which beats its files.
	FromEnv           bool
	Dedicated, Shared cpuset.CPUSet
}

// asCompute returns the nova-compute that the process is.
func asCompute(p host.Process) (compute, bool) {
	if name := p.Name(); name != "nova-compute" && !strings.HasPrefix(name, "python") {
		return compute{}, false
	}
	// The script's name follows the interpreter's, and its options.
	argv := p.Argv()
	if !slices.ContainsFunc(argv[:min(3, len(argv))], func(arg string) bool { return path.Base(arg) == "nova-compute" }) {
		return compute{}, false
	}
	n := compute{PID: p.PID, PodUID: p.PodUID, Unit: p.Unit, Started: p.Started()}
	env := p.Environ()
	dedicated, hasDedicated := env[dedicatedSetVariable]
	shared, hasShared := env["OS_COMPUTE__CPU_SHARED_SET"]
	n.FromEnv = hasDedicated || hasShared
	// The controller writes "none" for a Node without sets, which reads as no CPUs.
	n.Dedicated, _ = cpupool.ParseList(dedicated)
	n.Shared, _ = cpupool.ParseList(shared)
	return n, true
}
