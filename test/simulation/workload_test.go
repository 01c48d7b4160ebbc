package simulation

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const computePID = 600

// workload is what a node has promised its CPUs to.
type workload struct {
	// podCPUs are those of the last kubelet that came up in this boot.
	podCPUs cpuset.CPUSet
	// compute holds the CPUs that the running nova-compute hands out.
	compute cpuset.CPUSet
	// guests holds the CPU of each guest, by PID.
	guests         map[int]int
	started        int
	restartIsAsked bool
}

// addPod is the scheduler, which fills a Node that is not cordoned.
func (n *node) addPod() {
	w := n.world
	if !n.isUp || n.systemd.Config == nil || n.cluster.Object.Spec.Unschedulable || !n.reachesAPI() || len(n.cluster.PodList) >= n.podCPUs.Size() {
		return
	}
	n.started++
	name := fmt.Sprint("pod-", n.started)
	w.tell(n.name, "pod", name)
	n.Write("/var/lib/kubelet/pods/"+name+"/etc-hosts", "")
	// A Job's pod may end at any time, and that is not taken for a drain.
	n.cluster.PodList = append(n.cluster.PodList, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec: corev1.PodSpec{NodeName: n.name, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
		}}},
	})
	w.later(15*time.Minute, func() {
		n.cluster.PodList = slices.DeleteFunc(n.cluster.PodList, func(pod corev1.Pod) bool { return pod.Name == name })
	})
}

// offeredBy returns the CPUs that a kubelet offers. A count stands for the lowest CPUs after the platform's.
func offeredBy(c *kubeletcfg.Config) cpuset.CPUSet {
	all, cpu := span(0, cpus-1), c.CPU()
	if cpu.Reserved.IsEmpty() && cpu.SystemReserved > 0 {
		return span(1, int(cpu.Allocatable(all)/1000))
	}
	return all.Difference(cpu.Reserved)
}

func span(first, last int) cpuset.CPUSet {
	var ids []int
	for id := first; id <= last; id++ {
		ids = append(ids, id)
	}
	return cpuset.New(ids...)
}

// addGuest is Nova, which pins a guest to any CPU of the sets that it started with.
func (n *node) addGuest() {
	w, free := n.world, n.compute.Difference(n.guestCPUs())
	if free.IsEmpty() {
		return
	}
	n.started++
	pid, cpu, guests := 1000+10*n.started, pick(w, free.List()...), n.guests
	w.tell(n.name, "guest", fmt.Sprint("on CPU ", cpu))
	guests[pid] = cpu
	n.Spawn(fakenode.Process{PID: pid, Cgroup: "/machine.slice/guest.scope", Argv: []string{"qemu-kvm"}, Threads: map[string]string{"CPU 0/KVM": strconv.Itoa(cpu)}})
	w.later(15*time.Minute, func() {
		delete(guests, pid)
		n.Kill(pid)
	})
}

func (n *node) guestCPUs() cpuset.CPUSet { return cpuset.New(slices.Collect(maps.Values(n.guests))...) }

var dedicatedSet = regexp.MustCompile(`(?:cpu_dedicated_set = |"cpuDedicatedSet":")([\d,-]*)`)

// offered returns the CPUs that a nova-compute would get if it started now.
func (n *node) offered() cpuset.CPUSet {
	text := n.cluster.Object.Annotations[nodeapi.NovaAnnotation]
	if n.flags["nova-config"] != "" {
		text = n.Read(novaFile)
	}
	if text != n.offerText {
		n.offerText, n.offer = text, cpuset.New()
		if match := dedicatedSet.FindStringSubmatch(text); match != nil {
			n.offer, _ = cpuset.Parse(match[1])
		}
	}
	return n.offer
}

// scheduleComputeRestart is an operator who restarts nova-compute some time after its sets have changed.
func (n *node) scheduleComputeRestart() {
	if n.restartIsAsked {
		return
	}
	n.restartIsAsked = true
	n.world.later(30*time.Second, func() {
		n.restartIsAsked = false
		n.restartCompute()
	})
}

// restartCompute gives it its sets by the environment at once, or from its file once Python has started.
func (n *node) restartCompute() {
	w, boot := n.world, n.thisBoot
	if !n.isUp || n.offered().IsEmpty() {
		return
	}
	w.tell(n.name, "nova-compute", n.offered().String())
	p := fakenode.Process{PID: computePID, Cgroup: "/system.slice/nova-compute.service", Argv: []string{"nova-compute"}}
	if n.flags["nova"] != "" {
		n.compute, p.Env = n.offered(), []string{"OS_COMPUTE__CPU_DEDICATED_SET=" + n.offered().String()}
	} else {
		n.compute = cpuset.New()
		w.after(time.Second, func() {
			if boot.Err() == nil {
				n.compute = n.offered()
				n.check()
			}
		})
	}
	n.Spawn(p)
	n.check()
}
