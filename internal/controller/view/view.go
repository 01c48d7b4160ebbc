// Package view keeps the controller's picture of the cluster, and says when a
// namespace needs another look. Every replica has one, since all of them
// answer admission requests.
//
// A replica changes nothing until it has read every namespace that has opted in, but for one that lacks its RoleBinding.
// Heartbeats, a workload's status and a pod's readiness cause no look. Nodes and pods are kept as small records, and workloads
// whole, so a namespace with thousands of Jobs needs more memory.
package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// View is the cluster as the controller sees it.
type View struct {
	cluster cluster.Cluster
	nodes   *nodeIndex
	// read says that all has been read that was there at the start.
	read atomic.Bool

	mu          sync.Mutex
	scopes      map[string]*scope
	subscribers []func(namespace string)
}

// CacheOptions configures the cluster-wide cache that New expects.
func CacheOptions() cache.Options {
	options := newTrimmer(newPodIndex()).cacheOptions()
	options.ByObject = map[client.Object]cache.ByObject{
		&corev1.Namespace{}: {Label: labels.SelectorFromSet(labels.Set{v1alpha1.NamespaceLabel: v1alpha1.NamespaceEnabled})},
	}
	return options
}

// New returns a view that fills once it is started.
func New(c cluster.Cluster) *View {
	return &View{cluster: c, nodes: newNodeIndex(), scopes: map[string]*scope{}}
}

// NeedLeaderElection makes the manager start the view on every replica.
func (*View) NeedLeaderElection() bool { return false }

// Start follows the cluster until ctx ends.
func (v *View) Start(ctx context.Context) error {
	synced, err := follow(ctx, v.cluster.GetCache(), map[client.Object]toolscache.ResourceEventHandler{
		&schedulingv1.PriorityClass{}:  onChange(v.notifyAll),
		&nodev1.RuntimeClass{}:         onChange(v.notifyAll),
		&v1alpha1.NovaWorkloadPolicy{}: onEvent(func(p client.Object, _ bool) { v.Notify(p.GetNamespace()) }),
		&corev1.Namespace{}:            onEvent(func(ns client.Object, exists bool) { v.setScope(ctx, ns, exists) }),
		&corev1.Node{}: onEvent(func(n *cachedNode, exists bool) {
			if v.nodes.update(&n.node, exists) {
				v.notifyAll()
			}
		}),
	})
	if err != nil {
		return fmt.Errorf("%w; install deploy/controller first", err)
	}
	// The namespaces come last, since only the first wait tells which have opted in.
	v.read.Store(toolscache.WaitForCacheSync(ctx.Done(), synced...) && toolscache.WaitForCacheSync(ctx.Done(), v.hasReadScopes))
	<-ctx.Done()
	return nil
}

// Ready fails until the view is whole. A decision on half of the Nodes would
// take tolerations away, and one without the pods would withhold node affinity.
// A namespace that opts in later does not make it fail again.
func (v *View) Ready() error {
	if !v.read.Load() {
		return errors.New("the controller is still reading the cluster")
	}
	return nil
}

// Subscribe calls changed for each namespace that is of interest now, and from
// then on whenever something changes that the namespace depends on.
func (v *View) Subscribe(ctx context.Context, changed func(namespace string)) error {
	v.mu.Lock()
	v.subscribers = append(v.subscribers, changed)
	v.mu.Unlock()
	v.notifyAll()
	var policies v1alpha1.NovaWorkloadPolicyList
	err := v.cluster.GetCache().List(ctx, &policies)
	for _, p := range policies.Items {
		changed(p.Namespace)
	}
	return err
}

// changed needs the lock held.
func (v *View) changed(namespace string) {
	if s, open := v.scopes[namespace]; open {
		s.pods.forgetQuestions()
	}
	for _, subscriber := range v.subscribers {
		subscriber(namespace)
	}
}

// Notify tells the subscribers that a namespace needs another look.
func (v *View) Notify(namespace string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.changed(namespace)
}

func (v *View) notifyAll() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for namespace := range v.scopes {
		v.changed(namespace)
	}
}

// Policies returns a namespace's policies, oldest first. The first one acts.
func (v *View) Policies(ctx context.Context, namespace string) ([]v1alpha1.NovaWorkloadPolicy, error) {
	var list v1alpha1.NovaWorkloadPolicyList
	err := v.cluster.GetCache().List(ctx, &list, client.InNamespace(namespace))
	slices.SortFunc(list.Items, func(a, b v1alpha1.NovaWorkloadPolicy) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return list.Items, err
}

// Fleet returns the Nodes.
func (v *View) Fleet() fleet.Fleet { return v.nodes.fleet() }

// Cluster returns what the workloads of a namespace depend on.
func (v *View) Cluster(ctx context.Context, namespace string) (workload.Cluster, error) {
	var (
		priorities schedulingv1.PriorityClassList
		runtimes   nodev1.RuntimeClassList
	)
	err := errors.Join(v.cluster.GetCache().List(ctx, &priorities), v.cluster.GetCache().List(ctx, &runtimes))
	c := workload.Cluster{Fleet: v.Fleet(), PriorityClasses: sets.New[string](), RuntimeClasses: sets.New[string]()}
	for _, class := range priorities.Items {
		c.PriorityClasses.Insert(class.Name)
	}
	for _, class := range runtimes.Items {
		c.RuntimeClasses.Insert(class.Name)
	}
	c.NodesRunning = func(selector labels.Selector) (sets.Set[string], error) {
		s, err := v.readScope(ctx, namespace)
		if err != nil {
			return nil, err
		}
		return s.pods.nodesRunning(selector), nil
	}
	return c, err
}
