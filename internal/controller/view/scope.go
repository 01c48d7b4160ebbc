package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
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

// ErrStillReading says that nothing is wrong, and that the namespace will be known soon.
var ErrStillReading = errors.New("the controller is still reading the namespace")

// scope caches one namespace that has opted in. A cache for each is what lets
// the controller do without any cluster-wide right to workloads.
type scope struct {
	uid  types.UID
	pods *podIndex
	stop context.CancelFunc
	// cache may be used once isRead is true.
	cache cache.Cache
	// synced has a check for each kind of object, and is nil until the cache has started.
	synced atomic.Pointer[[]toolscache.InformerSynced]
	// failure is the last error of a start, a list or a watch.
	failure atomic.Pointer[error]
}

func (s *scope) isRead() bool {
	synced := s.synced.Load()
	return synced != nil && !slices.ContainsFunc(*synced, func(hasSynced toolscache.InformerSynced) bool { return !hasSynced() })
}

// whyUnread explains a scope that has not been read.
func (s *scope) whyUnread() error {
	switch failure := s.failure.Load(); {
	case failure == nil:
		return ErrStillReading
	case apierrors.IsForbidden(*failure):
		return ErrNoAccess
	default:
		return fmt.Errorf("reading the namespace failed, and will be tried again: %w", *failure)
	}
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
		s = &scope{uid: object.GetUID(), pods: newPodIndex()}
		ctx, s.stop = context.WithCancel(ctx)
		v.scopes[namespace] = s
		go v.keepStarting(ctx, s, namespace)
	}
	v.changed(namespace)
}

// keepStarting starts a scope's cache, which takes the API server's discovery, until that
// works or the scope is stopped. From then on the cache retries by itself.
func (v *View) keepStarting(ctx context.Context, s *scope, namespace string) {
	delays := wait.Backoff{Duration: time.Second, Factor: 2, Cap: time.Minute, Steps: math.MaxInt}
	// It fails only when the scope is stopped.
	_ = delays.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := v.startScope(ctx, s, namespace)
		if err != nil {
			s.failure.Store(&err)
			log.FromContext(ctx).Error(err, "Cannot watch the namespace, and will try again", "namespace", namespace)
		}
		return err == nil, nil
	})
	v.Notify(namespace)
}

func (v *View) startScope(ctx context.Context, s *scope, namespace string) (err error) {
	options := newTrimmer(s.pods).cacheOptions()
	options.HTTPClient, options.Scheme, options.Mapper = v.cluster.GetHTTPClient(), v.cluster.GetScheme(), v.cluster.GetRESTMapper()
	options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	options.DefaultWatchErrorHandler = func(ctx context.Context, r *toolscache.Reflector, err error) {
		s.failure.Store(&err)
		toolscache.DefaultWatchErrorHandler(ctx, r, err)
	}
	s.cache, err = cache.New(v.cluster.GetConfig(), options)
	if err != nil {
		return err
	}
	handlers := map[client.Object]toolscache.ResourceEventHandler{
		&corev1.Pod{}: onEvent(func(pod cachedPod, exists bool) {
			changed := s.pods.update(pod.Pod, exists)
			if slices.ContainsFunc(changed, func(version *podinfo.Pod) bool { return v.matters(ctx, s, version) }) {
				v.Notify(namespace)
			}
		}),
	}
	for _, w := range workloadKinds() {
		handlers[w.object] = onChange(func() { v.Notify(namespace) })
	}
	synced, err := follow(ctx, s.cache, handlers)
	if err != nil {
		return err
	}
	s.failure.Store(nil)
	s.synced.Store(&synced)
	go s.cache.Start(ctx) //nolint:errcheck // It fails only when it is started twice.
	return nil
}

// hasReadScopes does not wait for a namespace that only an administrator can make
// readable, or that one would keep the webhook from all the others.
func (v *View) hasReadScopes() bool {
	v.mu.Lock()
	scopes := slices.Collect(maps.Values(v.scopes))
	v.mu.Unlock()
	return !slices.ContainsFunc(scopes, func(s *scope) bool {
		return !s.isRead() && !errors.Is(s.whyUnread(), ErrNoAccess)
	})
}

// readScope returns the scope of a namespace once all of it has been read.
func (v *View) readScope(ctx context.Context, namespace string) (*scope, error) {
	v.mu.Lock()
	s, open := v.scopes[namespace]
	v.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	switch {
	case !open:
		return nil, ErrNotEnabled
	case !toolscache.WaitForCacheSync(ctx.Done(), s.isRead):
		return nil, s.whyUnread()
	}
	return s, nil
}

// Pods returns the pods of a namespace, in no order. Callers must not change them.
func (v *View) Pods(ctx context.Context, namespace string) ([]*podinfo.Pod, error) {
	s, err := v.readScope(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return s.pods.all(), nil
}

// DaemonSets returns the DaemonSets of a namespace. Callers must not change them.
func (v *View) DaemonSets(ctx context.Context, namespace string) ([]appsv1.DaemonSet, error) {
	s, err := v.readScope(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var list appsv1.DaemonSetList
	err = s.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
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
	s, err := v.readScope(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, w := range workloadKinds() {
		if err := s.cache.List(ctx, w.list); err != nil {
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
