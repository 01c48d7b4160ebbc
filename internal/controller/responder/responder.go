// Package responder does the controller's part of each handover: it disables and enables
// compute services, replaces nova-compute pods, and answers the agents.
//
// Each pass works from what the Nodes, the pods and OpenStack say now, so the controller
// may be killed at any time. What it keeps in memory saves requests, and counts each
// Node's restarts. It has a queue of its own, so that a hanging OpenStack holds up nothing else.
//
// A pod is deleted only if the Node names its UID, it is that Node's wired nova-compute, the service is quiet or else disabled
// and down, its DaemonSet's template is unchanged, and it tolerates the Node's taints. If the cloud leaves the policy during a
// handover, the Secret's name stays on the DaemonSet until the service is enabled again.
package responder

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
)

const (
	// pollEvery is the pace while a handover is open.
	pollEvery = 2 * time.Second
	// sweepEvery is the pace while none is. A sweep finds a disable that Nova carried out
	// after its request had timed out.
	sweepEvery = 10 * time.Minute
	// maxRetry bounds the growing delay between sweeps that fail.
	maxRetry = time.Minute

	// cloudTimeout leaves the rest of a pass the time to say that OpenStack hangs.
	cloudTimeout = 30 * time.Second
	passTimeout  = time.Minute
)

// View is what the responder reads.
type View interface {
	Ready() error
	Fleet() fleet.Fleet
	NamespaceUID(namespace string) (types.UID, error)
	Policies(ctx context.Context, namespace string) ([]v1alpha1.NovaWorkloadPolicy, error)
	Pods(ctx context.Context, namespace string) ([]*podinfo.Pod, error)
	DaemonSets(ctx context.Context, namespace string) ([]appsv1.DaemonSet, error)
	// Notify has the namespace looked at again, for a Report that has changed.
	Notify(namespace string)
}

// Report says how a namespace's last use of OpenStack went. It is zero if there is none.
type Report struct {
	Used bool
	// Problem is "" if all went well.
	Problem string
	// Stranded says that a disable of the controller's may be in place, and that Problem
	// keeps the controller from lifting it.
	Stranded bool
}

// Responder serves one namespace in each pass. Passes for different namespaces may overlap.
type Responder struct {
	view   View
	client client.Client
	now    func() time.Time
	limit  restartLimit

	mu       sync.Mutex
	memories map[string]memory
}

// memory is what one pass over a namespace leaves to the next.
type memory struct {
	session session
	report  Report
	// holding says that a disable of ours may be in place.
	holding bool
	// nextSweep is when to ask OpenStack although no handover is open.
	nextSweep    time.Time
	failingSince time.Time
}

// New returns a responder that writes, and reads Secrets, through an uncached client.
func New(v View, c client.Client) *Responder {
	return &Responder{view: v, client: c, now: time.Now, memories: map[string]memory{}}
}

// Report returns the latest report on a namespace.
func (r *Responder) Report(namespace string) Report { return r.recall(namespace).report }

// Reconcile implements reconcile.TypedReconciler.
func (r *Responder) Reconcile(ctx context.Context, namespace string) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if r.view.Ready() != nil {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	s, err := r.observe(ctx, namespace)
	if err != nil {
		return r.loseSight(ctx, namespace, err), nil
	}

	// The answers that need no OpenStack go first, in case that hangs.
	written := r.writePlainAnswers(ctx, s)
	m := r.recall(namespace)
	cloud, used := s.cloud()
	switch {
	case !used:
		m = memory{}
	case len(s.askers()) > 0 || m.session.cloud != cloud || !r.now().Before(m.nextSweep):
		var o outcome
		m.session, o = r.consult(ctx, s, m.session, cloud)
		written = r.writeAnswers(ctx, s, o.answers) && written
		m = m.after(o, r.now())
	}
	r.remember(ctx, namespace, m)

	switch {
	case !written:
		return reconcile.Result{RequeueAfter: pollEvery}, nil
	case !used:
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(pollEvery, m.nextSweep.Sub(r.now()))}, nil
}

// after sets the pace. An open handover leaves a sweep due, so one follows its end.
func (m memory) after(o outcome, now time.Time) memory {
	m.holding, m.report = o.holding, Report{Used: true}
	if o.err == nil {
		m.failingSince = time.Time{}
	} else {
		m.report.Problem, m.report.Stranded = o.err.Error(), o.holding
		if m.failingSince.IsZero() {
			m.failingSince = now
		}
	}
	switch {
	case len(o.answers) > 0:
		m.nextSweep = now
	case o.err != nil:
		m.nextSweep = now.Add(min(max(now.Sub(m.failingSince), pollEvery), maxRetry))
	case o.holding:
		m.nextSweep = now
	default:
		m.nextSweep = now.Add(sweepEvery)
	}
	return m
}

// loseSight goes on reporting a disable that was in place when the namespace opted out.
func (r *Responder) loseSight(ctx context.Context, namespace string, cause error) reconcile.Result {
	var m memory
	if r.recall(namespace).holding {
		m = memory{holding: true, report: Report{Used: true, Problem: cause.Error(), Stranded: true}}
	}
	r.remember(ctx, namespace, m)
	if errors.Is(cause, view.ErrNotEnabled) {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: pollEvery}
}

func (r *Responder) recall(namespace string) memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.memories[namespace]
}

func (r *Responder) remember(ctx context.Context, namespace string, m memory) {
	r.mu.Lock()
	changed := r.memories[namespace].report != m.report
	r.memories[namespace] = m
	r.mu.Unlock()
	if !changed {
		return
	}
	switch logger := log.FromContext(ctx, "namespace", namespace); {
	case m.report.Stranded:
		logger.Error(errors.New(m.report.Problem), "A compute service may stay disabled; see 'openstack compute service list --long'")
	case m.report.Problem != "":
		logger.Error(errors.New(m.report.Problem), "Cannot use OpenStack")
	}
	r.view.Notify(namespace)
}
