package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

func sortedNames(list corev1.ResourceList) []corev1.ResourceName {
	return slices.Sorted(maps.Keys(list))
}

// CheckFit admits the pods in their order, against each resource that allocatable names.
// It leaves out extended resources, which a restart does not take from a pod.
func CheckFit(allocatable corev1.ResourceList, pods []*corev1.Pod) Objections {
	requests := make([]corev1.ResourceList, len(pods))
	for i, pod := range pods {
		requests[i] = census.Requests(pod)
		requests[i][corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	}
	var found Objections
	for _, name := range sortedNames(allocatable) {
		if !strings.Contains(string(name), "/") {
			found = append(found, checkResource(measure(name), allocatable, pods, requests)...)
		}
	}
	return found
}

func checkResource(m measure, allocatable corev1.ResourceList, pods []*corev1.Pod, requests []corev1.ResourceList) Objections {
	var total, admitted int64
	var failing, others rejects
	room := m.of(allocatable)
	for i, pod := range pods {
		request := m.of(requests[i])
		total += request
		detail := m.format(request)
		if m.isPods() {
			detail = ""
		}
		if admitted+request > room {
			failing.add(pod, detail)
		} else if request > 0 {
			admitted += request
			others.add(pod, detail)
		}
	}
	if len(failing.pods) == 0 {
		return nil
	}
	message := fmt.Sprintf("pods request %s and only %s would be allocatable", m.withUnit(total), m.format(room))
	remedy := fmt.Sprintf("Move pods that request %s off the node; the daemon then goes ahead.", m.withUnit(total-room))
	if m.isPods() {
		message = fmt.Sprintf("the node has %d pods and maxPods or podsPerCore would allow only %d", total, room)
		remedy = fmt.Sprintf("Raise that limit, or move %d of them off the node; the daemon then goes ahead.", total-room)
	}
	message += ", so kubelet would fail " + code.Enumerate(failing.entries)
	if len(others.pods) > 0 && !m.isPods() {
		message += "; the rest goes to " + code.Enumerate(others.entries)
	}
	return Objections{{code.PodsDoNotFit.Error(message, remedy), failing.pods}}
}

// measure counts one resource: CPU in millicores, and any other in whole units.
type measure corev1.ResourceName

func (m measure) isCPU() bool  { return corev1.ResourceName(m) == corev1.ResourceCPU }
func (m measure) isPods() bool { return corev1.ResourceName(m) == corev1.ResourcePods }

func (m measure) of(list corev1.ResourceList) int64 {
	amount := list[corev1.ResourceName(m)]
	if m.isCPU() {
		return amount.MilliValue()
	}
	return amount.Value()
}

func (m measure) format(amount int64) string {
	if m.isCPU() {
		return cpupool.Millicores(amount).String()
	}
	return resource.NewQuantity(amount, resource.BinarySI).String()
}

func (m measure) withUnit(amount int64) string {
	if m.isCPU() {
		return m.format(amount) + " CPUs"
	}
	return m.format(amount) + " of " + string(m)
}
