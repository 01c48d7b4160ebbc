package nova

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func (o *Observed) activePods() []*corev1.Pod {
	// Whoever goes by a pod's absence asks areUnlisted too.
	pods, _ := o.Census.Pods().Get()
	return pods.Active()
}

func (o *Observed) areUnlisted() bool {
	_, err := o.Census.Pods().Get()
	return err != nil
}

func (o *Observed) pod() *corev1.Pod {
	pod, _ := o.findPod()
	return pod
}

func (o *Observed) answer() nodeapi.Answer {
	_, answer := o.findPod()
	return answer
}

// findWiredPod returns the pod that gets the Node's sets, or nil, and the controller's answer
// on it. While a pod is being replaced, that is the newer one.
func (o *Observed) findWiredPod() (*corev1.Pod, nodeapi.Answer) {
	var found *corev1.Pod
	for _, pod := range o.activePods() {
		if !isWired(pod) || o.Census.IsTenants(pod) {
			continue
		}
		found = pod
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(o.computes, func(c compute) bool { return c.PodUID == census.LocalUID(pod) }) {
			break
		}
	}
	if found == nil {
		return nil, nodeapi.Answer{}
	}
	answer, _ := nodeapi.ParseAnswer(found.Annotations)
	return found, answer
}

func isWired(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == novaconf.DedicatedSet.Variable() })
	})
}

func (o *Observed) hasAnswer() bool { return o.answer().Version != 0 }

// usesCloud reports whether the controller disables the compute service for a handover.
// One that has begun so counts on that until the controller says otherwise.
func (o *Observed) usesCloud() bool {
	if !o.annotates || o.Settings.Override.Has(code.WaitingForController) {
		return false
	}
	if h := o.record.Handover; h != nil {
		return h.Cloud && (o.answer().Cloud || !o.hasAnswer())
	}
	// A nova-compute that has never run has no service to disable.
	return o.answer().Cloud && len(o.computes) > 0
}

// replacesPod reports whether the controller restarts nova-compute when the node asks.
func (o *Observed) replacesPod() bool {
	if h := o.record.Handover; h != nil {
		return o.usesCloud() && h.Pod && (o.answer().Restarts || !o.hasAnswer())
	}
	return o.usesCloud() && o.answer().Restarts
}

// service returns what the controller says of the compute service in this handover, or "".
func (o *Observed) service() nodeapi.ServiceState {
	if h := o.record.Handover; h != nil && o.answer().ID == h.ID {
		return o.answer().Service
	}
	return ""
}

// isQuiet reports whether a change of the sets would disturb no build, as far as anyone is asked.
func (o *Observed) isQuiet() bool {
	return !o.usesCloud() || o.service() == nodeapi.ServiceQuiet || o.service() == nodeapi.ServiceConfirmed
}

// isConfirmed reports whether Placement has the offered sets, as far as anyone is asked.
func (o *Observed) isConfirmed() bool {
	return !o.usesCloud() || o.service() == nodeapi.ServiceConfirmed && o.answer().Sets == o.was.Offered.NovaCPUs && o.answer().Memory == o.offered.memory
}

// hasNoPod reports whether it is certain that there is no pod for the controller to answer on.
func (o *Observed) hasNoPod() bool {
	return o.pod() == nil && !o.areUnlisted()
}

// awaitController returns the step that waits for the controller to do something.
func (o *Observed) awaitController(what string) plan.Step {
	message := "waiting for the Nova workload controller to " + what
	if o.service() != "" && o.answer().Message != "" {
		message += fmt.Sprintf(": %.500s", o.answer().Message)
	}
	return plan.Step{ID: "nova: " + what, Summary: "have the controller " + what, Awaits: new(code.WaitingForController.Error(message,
		"The daemon goes ahead by itself. If the wait lasts, check that the controller runs, and see the status of its NovaWorkloadPolicy."))}
}
