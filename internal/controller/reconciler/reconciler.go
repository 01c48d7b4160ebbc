// Package reconciler catches up on what the webhook missed, and reports in the
// policy's status. The unit of work is a namespace.
package reconciler

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/metrics"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

const (
	// retryAfter is for troubles whose end no event announces.
	retryAfter = 5 * time.Second
	timeout    = 2 * time.Minute
)

// Reconciler brings one namespace at a time in line with its policy.
type Reconciler struct {
	View      *view.View
	Responder *responder.Responder
	Client    client.Client
	Metrics   *metrics.Metrics
}

// pass is one look at one namespace.
type pass struct {
	client  client.Client
	policy  *policy.Policy
	cluster workload.Cluster
	pods    []*podinfo.Pod

	cloud responder.Report

	status v1alpha1.Status
	retry  bool
}

// Reconcile implements reconcile.TypedReconciler.
func (r Reconciler) Reconcile(ctx context.Context, namespace string) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if r.View.Ready() != nil {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	resources, err := r.View.Policies(ctx, namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	p := &pass{client: r.Client, cloud: r.Responder.Report(namespace)}
	if len(resources) > 0 {
		// The count guards the controller's removal, so a namespace that cannot be read keeps it.
		p.status.Wired = resources[0].Status.Wired
	}
	objects, err := r.observe(ctx, p, namespace)
	var ready metav1.Condition
	switch {
	case errors.Is(err, view.ErrStillReading):
		// The status stays as it is until there is something to say.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case errors.Is(err, view.ErrNotEnabled):
		ready = notReady("NamespaceNotEnabled", err.Error())
	case err != nil:
		p.retry, ready = true, notReady("NamespaceNotReadable", err.Error())
	default:
		ready = p.run(ctx, objects, resources)
	}
	r.Metrics.Reconciled(p.listInvalidNodes(r.View.Fleet()))

	if len(resources) == 0 {
		r.Metrics.Forget(namespace)
	} else {
		r.Metrics.SetStatus(namespace, p.status, ready.Status == metav1.ConditionTrue)
	}
	r.Metrics.SetNova(namespace, p.status, p.cloud)
	if err := r.publish(ctx, resources, p.status, ready, cloudCondition(p.cloud)); err != nil || !p.retry {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: retryAfter}, nil
}

// observe gives the pass its pods and its cluster, and returns the other workloads.
func (r Reconciler) observe(ctx context.Context, p *pass, namespace string) ([]view.Object, error) {
	objects, err := r.View.Workloads(ctx, namespace)
	if err == nil {
		p.pods, err = r.View.Pods(ctx, namespace)
	}
	if err == nil {
		p.cluster, err = r.View.Cluster(ctx, namespace)
	}
	return objects, err
}

// run does the work and returns the Ready condition.
func (p *pass) run(ctx context.Context, objects []view.Object, resources []v1alpha1.NovaWorkloadPolicy) metav1.Condition {
	// A wired pod needs its sets whatever has become of the policy.
	p.handOverCPUSets(ctx)
	p.status.Wired = countWired(objects)
	var err error
	p.policy, err = policy.Acting(resources)
	var asked v1alpha1.Spec
	if p.policy != nil {
		asked = p.policy.Spec
	}
	p.listUnwired(objects, asked)
	p.status.Handovers = listHandovers(p.cluster.Fleet, p.pods, asked.NovaCPUSets)
	if err != nil {
		return notReady("Invalid", err.Error())
	}
	for _, object := range objects {
		p.syncWorkload(ctx, object)
	}
	p.checkBarePods()
	return summary(p.status, p.cloud, asked)
}
