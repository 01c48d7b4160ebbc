// Package admission foresees which pods a starting kubelet would reject, and tells
// afterwards which it did. Kubelet admits each running pod as if it were new, and kills
// one that it rejects. The package is pure.
//
// A pod's requests include its init containers, sidecars, overhead, pod-level requests and DRA claims. During a resize it
// counts with the larger value, and with the old one if the resize is deferred or infeasible. Pods are admitted before the
// device plugins have registered again, so a container with a device must be running; a finished init container counts too.
// Under full-pcpus-only, each kubelet before 1.38 is taken to check a pinned container again without counting its own CPUs as
// free.
//
// Kubelet may admit pods against the allocatable that the Node showed before, and reject one only at the restart after. So
// verification cannot replace the forecast.
package admission

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// criticalPriority is that of system-cluster-critical, the lower of the two critical classes.
const criticalPriority = 2_000_000_000

// Objection is one reason for kubelet to reject pods.
type Objection struct {
	Finding finding.Finding
	Pods    []*corev1.Pod
}

// Objections are all the reasons that a check has found.
type Objections []Objection

// Findings returns one finding for each objection.
func (all Objections) Findings() finding.List {
	var found finding.List
	for _, o := range all {
		found = append(found, o.Finding)
	}
	return found
}

// Rejects reports whether one of the objections is to this pod.
func (all Objections) Rejects(pod *corev1.Pod) bool {
	return slices.ContainsFunc(all, func(o Objection) bool { return slices.Contains(o.Pods, pod) })
}

// rejects collects the pods of one objection, each with its words for the message.
type rejects struct {
	pods    []*corev1.Pod
	entries []string
}

func (r *rejects) add(pod *corev1.Pod, detail string) {
	entry := census.NameOf(pod)
	if detail != "" {
		entry += " (" + detail + ")"
	}
	r.pods, r.entries = append(r.pods, pod), append(r.entries, entry)
}

// object ends the finding's message with the pods, if there are any.
func (r *rejects) object(f finding.Finding) Objections {
	if len(r.pods) == 0 {
		return nil
	}
	f.Message += ": " + code.Enumerate(r.entries)
	return Objections{{f, r.pods}}
}

// CheckMoment finds what makes this a bad time for any restart. The Node may be nil. A pod
// that is being deleted holds nothing up, since it is to end anyway.
func CheckMoment(node *corev1.Node, devices census.Devices, pods []*corev1.Pod) Objections {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	found := checkDevices(node, devices, pods)
	if node == nil {
		return found
	}
	return slices.Concat(CheckPressure("the Node has "+code.Enumerate(Pressure(node)), Pressure(node), pods), checkTaints(node, pods), found)
}

// Pressure returns the Node's conditions under which kubelet turns pods away.
func Pressure(node *corev1.Node) []string {
	kinds := []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}
	var names []string
	for _, c := range node.Status.Conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(kinds, c.Type) {
			names = append(names, string(c.Type))
		}
	}
	return names
}

// CheckPressure finds the pods that kubelet rejects under the conditions, which cause puts into words.
// Memory pressure alone costs only BestEffort pods, and no toleration helps against the other two.
func CheckPressure(cause string, conditions []string, pods []*corev1.Pod) Objections {
	if len(conditions) == 0 {
		return nil
	}
	isOnlyMemory := slices.Equal(conditions, []string{string(corev1.NodeMemoryPressure)})
	memoryTaint := corev1.Taint{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectNoSchedule}
	var r rejects
	for _, pod := range pods {
		isCritical := census.IsStatic(pod) || ptr.Deref(pod.Spec.Priority, 0) >= criticalPriority
		isSpared := isOnlyMemory && (census.QOSClass(pod) != corev1.PodQOSBestEffort || tolerates(pod, memoryTaint))
		if !isCritical && !isSpared {
			r.add(pod, "")
		}
	}
	return r.object(code.NodePressure.Error(cause+", so a restarted kubelet would reject running pods",
		"Free memory, disk space or process IDs on the node; the daemon goes ahead once the pressure has ended."))
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
}

// checkTaints looks only at NoExecute, as kubelet does. A cordon's taint is NoSchedule, and does no harm.
func checkTaints(node *corev1.Node, pods []*corev1.Pod) Objections {
	var r rejects
	for _, pod := range pods {
		i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute && !tolerates(pod, t) })
		if i >= 0 && !census.IsStatic(pod) {
			r.add(pod, node.Spec.Taints[i].ToString())
		}
	}
	return r.object(code.PodNotTolerating.Error("a restarted kubelet would fail pods that do not tolerate a taint of the Node",
		"Remove the taint, or wait until those pods are evicted; the daemon then goes ahead."))
}

// checkDevices is needed because kubelet admits pods before any device plugin has registered
// again, and takes a container's devices on trust only if it finds the container running.
// DRA claims are prepared after admission, where a failure is retried.
func checkDevices(node *corev1.Node, devices census.Devices, pods []*corev1.Pod) Objections {
	var r rejects
	for _, pod := range pods {
		// A manifest without a mirror says nothing of its containers.
		if pod.Spec.NodeName == "" {
			continue
		}
		if detail := idleDevice(node, devices, pod); detail != "" {
			r.add(pod, detail)
		}
	}
	return r.object(code.DevicePodNotRunning.Error("a restarted kubelet would fail pods in which a container that has a device is not running",
		"The daemon goes ahead once those containers run. If one has ended for good, as an init container has, move its pod off the node."))
}

func idleDevice(node *corev1.Node, devices census.Devices, pod *corev1.Pod) string {
	for _, c := range census.Containers(pod) {
		if status := census.StatusOf(pod, c.Name); status != nil && status.State.Running != nil {
			continue
		}
		for _, name := range sortedNames(c.Resources.Limits) {
			if amount := c.Resources.Limits[name]; !amount.IsZero() && devices.Has(name, node) {
				return fmt.Sprintf("container %s, with %s", c.Name, name)
			}
		}
	}
	return ""
}

// CheckSelectors finds the pods that the Node's labels no longer suit. The Node may be nil.
func CheckSelectors(node *corev1.Node, pods []*corev1.Pod) Objections {
	var r rejects
	for _, pod := range pods {
		if node != nil && pod.Spec.NodeName != "" && !census.Selects(pod, node) {
			r.add(pod, "")
		}
	}
	return r.object(code.PodSelectorStale.Error("any restart of kubelet would fail pods that select labels which the Node no longer has",
		"Put the labels back, or move the pods."))
}
