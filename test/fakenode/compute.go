package fakenode

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// ComputeUnit is the unit of a nova-compute on the host.
const ComputeUnit = "nova-compute.service"

// NovaConf is the site's own file.
const NovaConf = "/etc/nova/nova.conf"

const firstComputePID = 600

// Compute is a host's nova-compute. It takes its sets from a file, or as a pod from its Node.
type Compute struct {
	Host    Host
	Cluster *Cluster
	// File is "" for a pod.
	File string
	// IsFound says that the site has written NovaConf, which it then reads before File.
	IsFound bool
	// DiesOf, if set, says with which sets it does not come up.
	DiesOf func(nodeapi.NovaCPUs) bool

	// DiesOfMemory is DiesOf for memory settings. A pod that LacksMemoryFile never gets any.
	DiesOfMemory    func(nodeapi.NovaMemory) bool
	LacksMemoryFile bool

	// Running and RunningMemory hold the settings of the process that is up, and are zero while there is none.
	Running       nodeapi.NovaCPUs
	RunningMemory nodeapi.NovaMemory
	Starts        int

	pods int
}

var setsInFile = regexp.MustCompile(`cpu_dedicated_set = ?(.*)\ncpu_shared_set = ?(.*)\n`)

// Offered returns the sets that it would get if it started now.
func (c *Compute) Offered() nodeapi.NovaCPUs {
	var sets nodeapi.NovaCPUs
	if c.File == "" {
		_ = json.Unmarshal([]byte(c.Cluster.Object.Annotations[nodeapi.NovaAnnotation]), &sets)
		return sets
	}
	for _, match := range setsInFile.FindAllStringSubmatch(c.readFiles(), -1) {
		sets.Dedicated, sets.Shared = match[1], match[2]
	}
	return sets
}

func (c *Compute) readFiles() string {
	if c.IsFound {
		return c.Host.Read(NovaConf) + c.Host.Read(c.File)
	}
	return c.Host.Read(c.File)
}

// WriteByHand gives it a nova.conf with sets, unless those are zero, and with more lines for its first section.
func (c *Compute) WriteByHand(sets nodeapi.NovaCPUs, lines ...string) {
	text := "[DEFAULT]\n" + strings.Join(lines, "\n") + "\n"
	if sets != (nodeapi.NovaCPUs{}) {
		text += fmt.Sprintf("[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", sets.Dedicated, sets.Shared)
	}
	c.IsFound = true
	c.Host.Write(NovaConf, text)
}

var memoryInFile = regexp.MustCompile(`reserved_(host_memory_mb|huge_pages) = (.*)`)

// OfferedMemory returns the memory settings in its file, or on its Node.
func (c *Compute) OfferedMemory() nodeapi.NovaMemory {
	var memory nodeapi.NovaMemory
	if c.File == "" {
		_ = json.Unmarshal([]byte(c.Cluster.Object.Annotations[nodeapi.NovaAnnotation]), &memory)
		return memory
	}
	memory.CapsRatio = strings.Contains(c.Host.Read(c.File), "ram_allocation_ratio = 1.0\n")
	for _, match := range memoryInFile.FindAllStringSubmatch(c.readFiles(), -1) {
		switch {
		case match[1] == "host_memory_mb":
			memory.ReservedMB, _ = strconv.ParseInt(match[2], 10, 64)
		case strings.Contains(match[2], "size:4,"):
			memory.ReservedCells = strings.TrimSpace(memory.ReservedCells + " " + match[2])
		default:
			memory.ReservedPages = strings.TrimSpace(memory.ReservedPages + " " + match[2])
		}
	}
	return memory
}

// PID returns that of its last process.
func (c *Compute) PID() int { return firstComputePID + c.Starts }

// Stop ends the process.
func (c *Compute) Stop() {
	c.Host.Kill(c.PID())
	c.Running, c.RunningMemory = nodeapi.NovaCPUs{}, nodeapi.NovaMemory{}
}

// Start is a restart. As a pod, it does not start without sets.
func (c *Compute) Start() {
	c.Stop()
	c.Starts++
	c.run(c.Offered(), c.OfferedMemory(), 0)
}

// Adopt makes it so that a process has run with these settings since these ticks. Its pod is the one that the Node has.
func (c *Compute) Adopt(pid, ticks int, sets nodeapi.NovaCPUs, memory nodeapi.NovaMemory) {
	c.Starts, c.pods = pid-firstComputePID, pid
	c.run(sets, memory, ticks)
}

func (c *Compute) run(sets nodeapi.NovaCPUs, memory nodeapi.NovaMemory, ticks int) {
	if c.LacksMemoryFile {
		memory = nodeapi.NovaMemory{}
	}
	c.Host.InstallLibvirt()
	p := Process{PID: c.PID(), Ticks: ticks, Cgroup: "/system.slice/" + ComputeUnit, Argv: []string{"python3", "/usr/bin/nova-compute"}}
	if c.File == "" {
		if c.Pod() == nil {
			c.addPod()
		}
		p.Cgroup = PodCgroup(string(c.Pod().UID))
		p.Env = []string{"OS_COMPUTE__CPU_DEDICATED_SET=" + sets.Dedicated, "OS_COMPUTE__CPU_SHARED_SET=" + sets.Shared}
	}
	if c.DiesOf != nil && c.DiesOf(sets) || c.DiesOfMemory != nil && c.DiesOfMemory(memory) || c.File == "" && sets == (nodeapi.NovaCPUs{}) {
		return
	}
	c.Running, c.RunningMemory = sets, memory
	if c.File == "" && !c.LacksMemoryFile {
		// The chart sets the ratio.
		c.Host.Write(fmt.Sprintf("/proc/%d/root%s", p.PID, NovaConf), "[DEFAULT]\nram_allocation_ratio = 1.0\n")
		c.Host.Write(fmt.Sprintf("/proc/%d/root/etc/nova/nova.conf.d/%s", p.PID, nodeapi.NovaMemoryFile), memory.Conf())
	}
	c.Host.Spawn(p)
}

func isComputePod(pod corev1.Pod) bool { return pod.Name == "nova-compute" }

// Pod returns its pod, or nil.
func (c *Compute) Pod() *corev1.Pod {
	if i := slices.IndexFunc(c.Cluster.PodList, isComputePod); i >= 0 {
		return &c.Cluster.PodList[i]
	}
	return nil
}

// ReplacePod ends the process, and gives the Node a new pod that has not started yet.
func (c *Compute) ReplacePod() {
	c.Stop()
	c.Cluster.PodList = slices.DeleteFunc(c.Cluster.PodList, isComputePod)
	c.addPod()
}

func (c *Compute) addPod() {
	c.pods++
	c.Host.Write(fmt.Sprint("/var/lib/kubelet/pods/nova-compute-", c.pods, "/etc-hosts"), "")
	c.Host.Remove(fmt.Sprint("/var/lib/kubelet/pods/nova-compute-", c.pods-1))
	c.Cluster.PodList = append(c.Cluster.PodList, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "openstack", Name: "nova-compute", UID: types.UID(fmt.Sprintf("cccccccc-0000-0000-0000-%012d", c.pods)),
			OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: c.Cluster.Object.Name, Containers: []corev1.Container{{
			Name: "nova-compute", Env: []corev1.EnvVar{{Name: "OS_COMPUTE__CPU_DEDICATED_SET"}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	})
}

// SystemdWithCompute is a Systemd that also has nova-compute's unit.
type SystemdWithCompute struct {
	*Systemd
	// RestartCompute is called for a restart of that unit.
	RestartCompute func(context.Context) error
}

// ResetFailed implements agent.Systemd.
func (s SystemdWithCompute) ResetFailed(ctx context.Context, name string) error {
	if name == ComputeUnit {
		return s.call(ctx, "reset-failed compute", func() {})
	}
	return s.Systemd.ResetFailed(ctx, name)
}

// Restart implements agent.Systemd.
func (s SystemdWithCompute) Restart(ctx context.Context, name string) error {
	if name != ComputeUnit {
		return s.Systemd.Restart(ctx, name)
	}
	if err := s.call(ctx, "restart compute", func() {}); err != nil {
		return err
	}
	return s.RestartCompute(ctx)
}

// Controller is the Nova workload controller with spec.cloud, and OpenStack, as one node sees them.
type Controller struct {
	Compute *Compute
	// Restarts is spec.novaRestart. Replaced, if set, hears of each new pod and starts it; otherwise that starts at once.
	Restarts bool
	Replaced func()
	// Obstacle, if it is not "", is why OpenStack cannot be asked, or the service is not quiet.
	Obstacle string

	IsDisabled bool
}

// Reconcile answers the Node's handover once.
func (c *Controller) Reconcile() {
	compute := c.Compute
	if compute.Pod() == nil {
		return
	}
	handover, sets := nodeapi.ParseHandover(compute.Cluster.Object.Annotations), compute.Offered()
	answer := nodeapi.Answer{Version: nodeapi.AnswerVersion, Cloud: true, Restarts: c.Restarts, ID: handover.ID, Sets: sets, Memory: compute.OfferedMemory()}
	if c.Obstacle == "" {
		c.IsDisabled = handover.ID != "" && handover.Step.NeedsDisable()
	}
	switch {
	case handover.ID == "":
	case c.Obstacle != "":
		answer.Service, answer.Message = nodeapi.ServiceWaiting, c.Obstacle
	case !c.IsDisabled:
		answer.Service = nodeapi.ServiceReleased
	case c.Restarts && sets != (nodeapi.NovaCPUs{}) && handover.RestartPod == string(compute.Pod().UID):
		compute.ReplacePod()
		answer.Service = nodeapi.ServiceQuiet
		if c.Replaced == nil {
			compute.Start()
		} else {
			c.Replaced()
		}
	case compute.Running == sets && (compute.LacksMemoryFile || compute.RunningMemory == answer.Memory):
		answer.Service = nodeapi.ServiceConfirmed
	default:
		answer.Service = nodeapi.ServiceQuiet
	}
	compute.Pod().Annotations = map[string]string{nodeapi.AnswerAnnotation: nodeapi.Encode(answer)}
}
