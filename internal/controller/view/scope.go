package view

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// syncWait lets a namespace that has just opted in catch up, well within the
// time that the API server gives the webhook.
const syncWait = time.Second

// The two halves of opting in.
var (
	ErrNotEnabled = errors.New("the namespace has not opted in; label it " + v1alpha1.NamespaceLabel + "=" + v1alpha1.NamespaceEnabled)
	ErrNoAccess   = errors.New("the controller may not read the namespace; add a RoleBinding of the ClusterRole nova-workload-controller-namespace, as in examples/nova/namespace.yaml")
)

// scope caches one namespace that has opted in. A cache for each is what lets
// the controller do without any cluster-wide right to workloads.
type scope struct {
	uid       types.UID
	cache     cache.Cache
	stop      context.CancelFunc
	forbidden atomic.Bool
	// err says why the cache could not be built.
	err error
}

// Object is a workload as the API server has it.
type Object struct {
	client.Object
	Kind workload.Kind
}

type watched struct {
	kind   workload.Kind
	object client.Object
	list   client.ObjectList
}

func workloadKinds() []watched {
	return []watched{
		{workload.DaemonSet, &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}},
		{workload.Deployment, &appsv1.Deployment{}, &appsv1.DeploymentList{}},
		{workload.StatefulSet, &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
		{workload.CronJob, &batchv1.CronJob{}, &batchv1.CronJobList{}},
		{workload.Job, &batchv1.Job{}, &batchv1.JobList{}},
	}
}

func (v *View) setScope(ctx context.Context, object client.Object, enabled bool) {
	namespace := object.GetName()
	v.mu.Lock()
	defer v.mu.Unlock()
	switch s, open := v.scopes[namespace]; {
	case open && !enabled:
		s.stop()
		delete(v.scopes, namespace)
	case !open && enabled:
		s = &scope{uid: object.GetUID()}
		ctx, s.stop = context.WithCancel(ctx)
		s.err = v.startScope(ctx, s, namespace)
		v.scopes[namespace] = s
	}
	v.changed(namespace)
}

func (v *View) startScope(ctx context.Context, s *scope, namespace string) (err error) {
	s.cache, err = cache.New(v.cluster.GetConfig(), cache.Options{
		HTTPClient:        v.cluster.GetHTTPClient(),
		Scheme:            v.cluster.GetScheme(),
		Mapper:            v.cluster.GetRESTMapper(),
		DefaultNamespaces: map[string]cache.Config{namespace: {}},
		DefaultTransform:  trim,
		NewInformer:       newInformer,
		DefaultWatchErrorHandler: func(ctx context.Context, r *toolscache.Reflector, err error) {
			s.forbidden.Store(apierrors.IsForbidden(err))
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		},
	})
	if err != nil {
		return err
	}
	for _, w := range append(workloadKinds(), watched{object: &corev1.Pod{}}) {
		informer, err := s.cache.GetInformer(ctx, w.object)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(onChange(func(client.Object, bool) { v.Notify(namespace) })); err != nil {
			return err
		}
	}
	go s.cache.Start(ctx) //nolint:errcheck // It fails only when it is started twice.
	return nil
}

func (v *View) reader(ctx context.Context, namespace string) (client.Reader, error) {
	v.mu.Lock()
	s, open := v.scopes[namespace]
	v.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	switch {
	case !open:
		return nil, ErrNotEnabled
	case s.err != nil:
		return nil, fmt.Errorf("cannot watch the namespace: %w; restart the controller", s.err)
	case s.cache.WaitForCacheSync(ctx):
		return s.cache, nil
	case s.forbidden.Load():
		return nil, ErrNoAccess
	}
	return nil, errors.New("the controller is still reading the namespace")
}

// Pods returns the trimmed pods of a namespace. Callers must not change them.
func (v *View) Pods(ctx context.Context, namespace string) ([]*corev1.Pod, error) {
	reader, err := v.reader(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	err = reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, err
}

// DaemonSets returns the DaemonSets of a namespace. Callers must not change them.
func (v *View) DaemonSets(ctx context.Context, namespace string) ([]appsv1.DaemonSet, error) {
	reader, err := v.reader(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var list appsv1.DaemonSetList
	err = reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// NamespaceUID returns the UID of a namespace that has opted in.
func (v *View) NamespaceUID(namespace string) (types.UID, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s, open := v.scopes[namespace]
	if !open {
		return "", ErrNotEnabled
	}
	return s.uid, nil
}

// Workloads returns the workloads of a namespace, apart from pods.
func (v *View) Workloads(ctx context.Context, namespace string) ([]Object, error) {
	reader, err := v.reader(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, w := range workloadKinds() {
		if err := reader.List(ctx, w.list); err != nil {
			return nil, err
		}
		err := meta.EachListItem(w.list, func(item runtime.Object) error {
			objects = append(objects, Object{item.(client.Object), w.kind})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Job returns a Job. It asks the API server, because a Job's first pod can
// reach the webhook before the Job reaches a cache.
func (v *View) Job(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	var job batchv1.Job
	return &job, v.cluster.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &job)
}
