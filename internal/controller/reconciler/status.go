package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// These keep a policy well below the size that etcd accepts.
const (
	maxListed  = 200
	maxMessage = 2000
)

func (p *pass) report(kind workload.Kind, name string, state v1alpha1.State, reasons ...string) {
	switch state {
	case v1alpha1.InEffect:
		p.status.InEffect++
	case v1alpha1.Pending:
		p.status.Pending++
	case v1alpha1.Skipped:
		p.status.Skipped++
	}
	message := fmt.Sprintf("%.*s", maxMessage, strings.Join(reasons, ". "))
	p.status.Workloads = append(p.status.Workloads, v1alpha1.WorkloadStatus{Kind: string(kind), Name: name, State: state, Message: message})
}

func (p *pass) listInvalidNodes(f fleet.Fleet) int {
	for _, n := range f.Nodes() {
		if n.Problem != "" {
			p.status.InvalidNodes = append(p.status.InvalidNodes, v1alpha1.NodeStatus{Name: n.Name, Message: n.Problem})
		}
	}
	return len(p.status.InvalidNodes)
}

func notReady(reason, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// summary counts pods that are not wired, and handovers, only if the policy asks for that wiring.
func summary(s v1alpha1.Status, cloud responder.Report, asked v1alpha1.Spec) metav1.Condition {
	some := func(state v1alpha1.ComputeState) bool {
		return slices.ContainsFunc(s.ComputePods, func(pod v1alpha1.ComputePodStatus) bool { return pod.State == state })
	}
	switch {
	case cloud.Problem != "":
		c := cloudCondition(cloud)
		return notReady(c.Reason, c.Message)
	case s.Pending > 0:
		return notReady("Pending", "some workloads have an outstanding change; see status.workloads")
	case some(v1alpha1.NoCPUSets):
		return notReady(string(v1alpha1.NoCPUSets), "some nova-compute pods cannot get their Node's CPU sets; see status.computePods")
	case s.NeedRestart > 0:
		return notReady(string(v1alpha1.NeedsRestart), "some nova-compute pods run with old CPU sets or memory settings; see status.computePods")
	case asked.NovaCPUSets && some(v1alpha1.NotWired):
		return notReady(string(v1alpha1.NotWired), "some nova-compute pods do not take their Node's CPU sets; see status.computePods")
	case asked.WantsMemory() && some(v1alpha1.MemoryNotWired):
		return notReady(string(v1alpha1.MemoryNotWired), "some nova-compute pods do not take their Node's memory settings; see status.computePods")
	case asked.NovaCPUSets && len(s.Handovers) > 0:
		return notReady("Handover", "the CPU sets or memory settings of some Nodes are changing; see status.handovers")
	}
	return metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: string(v1alpha1.InEffect), Message: "nothing is outstanding"}
}

// shorten puts the lists in a stable order, with what needs attention first.
func shorten(s v1alpha1.Status) v1alpha1.Status {
	order := []v1alpha1.State{v1alpha1.Pending, v1alpha1.Skipped, v1alpha1.InEffect}
	slices.SortFunc(s.Workloads, func(a, b v1alpha1.WorkloadStatus) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(s.ComputePods, func(a, b v1alpha1.ComputePodStatus) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	s.Workloads = s.Workloads[:min(len(s.Workloads), maxListed)]
	s.ComputePods = s.ComputePods[:min(len(s.ComputePods), maxListed)]
	s.Handovers = s.Handovers[:min(len(s.Handovers), maxListed)]
	s.InvalidNodes = s.InvalidNodes[:min(len(s.InvalidNodes), maxListed)]
	return s
}

// publish writes the status of the acting policy, and tells any other why it
// does not act.
func (r Reconciler) publish(ctx context.Context, resources []v1alpha1.NovaWorkloadPolicy, status v1alpha1.Status, ready metav1.Condition, cloud *metav1.Condition) error {
	status = shorten(status)
	for i, resource := range resources {
		if i > 0 {
			status, cloud = v1alpha1.Status{}, nil
			ready = notReady("Superseded", fmt.Sprintf("a namespace has one policy, and %q is older; merge the two", resources[0].Name))
		}
		status.Conditions, ready.ObservedGeneration = slices.Clone(resource.Status.Conditions), resource.Generation
		meta.SetStatusCondition(&status.Conditions, ready)
		if cloud == nil {
			meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionCloudReachable)
		} else {
			meta.SetStatusCondition(&status.Conditions, *cloud)
		}
		status.InheritedGeneration = new(policy.InheritedGeneration(&resource))
		if equality.Semantic.DeepEqual(status, resource.Status) {
			continue
		}
		resource.Status = status
		// A conflict means that a newer version is on its way to the cache.
		if err := r.Client.Status().Update(ctx, &resource); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
