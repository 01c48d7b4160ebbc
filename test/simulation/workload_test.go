package simulation

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// workload is what kubelet has promised the node's CPUs to.
type workload struct {
	// podCPUs are those of the last kubelet that came up in this boot.
	podCPUs cpuset.CPUSet
	started int
}

// addPod is the scheduler, which fills a Node that is neither cordoned nor tainted.
func (n *node) addPod() {
	w := n.world
	if !n.isUp || n.systemd.Config == nil || n.cluster.IsClosed() || !n.reachesAPI() || n.jobs() >= n.podCPUs.Size() {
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
	end := n.runContainer()
	w.later(15*time.Minute, func() {
		end()
		n.cluster.PodList = slices.DeleteFunc(n.cluster.PodList, func(pod corev1.Pod) bool { return pod.Name == name })
	})
}

// jobs counts the pods that request a CPU.
func (n *node) jobs() int {
	if n.compute != nil && n.compute.Pod() != nil {
		return len(n.cluster.PodList) - 1
	}
	return len(n.cluster.PodList)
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
