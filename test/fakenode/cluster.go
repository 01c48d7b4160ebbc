package fakenode

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
)

// Cluster is an API server as a kubelet's credential sees it: one Node, its
// pods, and no Leases.
type Cluster struct {
	Server *Server
	Object corev1.Node
	// HasLender says that the Node has a pod whose token gives kubelet's credential a Coordinator's rights.
	HasLender bool
	// CachedLists counts the lists of pods that the cache could answer.
	CachedLists int
	PodList     []corev1.Pod
	// Events holds the reasons and Messages their texts. Patches counts the writes to the Node.
	Events, Messages []string
	Patches          int
	// Before, if set, can fail each call. After can lose its answer, once it has had its effect.
	Before, After func(call string) error

	changed func()
}

// NewCluster returns a cluster with one Ready Node.
func NewCluster(name string) *Cluster { return NewServer().AddNode(name) }

// AddNode registers a Ready Node.
func (s *Server) AddNode(name string) *Cluster {
	s.nodes[name] = &Cluster{Server: s, Object: corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}}
	return s.nodes[name]
}

// DeleteNode removes a Node, as the other nodes see it.
func (s *Server) DeleteNode(name string) { delete(s.nodes, name) }

// RegisterAgain is kubelet, whose Node was deleted.
func (c *Cluster) RegisterAgain() {
	c.Server.nodes[c.Object.Name] = c
	c.Update(func(node *corev1.Node) {
		node.Labels, node.Annotations, node.Spec = map[string]string{}, map[string]string{}, corev1.NodeSpec{}
	})
}

// IsClosed reports whether the Node takes no new pods.
func (c *Cluster) IsClosed() bool {
	return c.Object.Spec.Unschedulable || len(c.Object.Spec.Taints) > 0
}

// Update is someone else's write to the Node, which a watch hears of.
func (c *Cluster) Update(change func(*corev1.Node)) {
	c.Server.mu.Lock()
	change(&c.Object)
	c.Object.ResourceVersion = c.Server.nextVersion()
	changed := c.changed
	c.Server.mu.Unlock()
	if changed != nil {
		changed()
	}
}

// Report is for Systemd.Report.
func (c *Cluster) Report(s Status) {
	c.Update(func(node *corev1.Node) {
		node.Status.Capacity = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(s.Capacity.String())}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(s.Allocatable.String())}
		if m := s.Memory; m.Capacity > 0 {
			node.Status.Capacity[corev1.ResourceMemory], node.Status.Allocatable[corev1.ResourceMemory] = *m.Capacity.Quantity(), *m.Allocatable.Quantity()
			node.Status.Capacity["hugepages-1Gi"], node.Status.Allocatable["hugepages-1Gi"] = *m.HugePages.Quantity(), *m.HugePages.Quantity()
		}
		node.Status.NodeInfo.BootID = s.BootID
		node.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(s.Time.Truncate(time.Second))
	})
}

// call fails, as a real client does, once ctx has ended.
func (c *Cluster) call(ctx context.Context, name string, do func() error) error {
	hook := func(hook func(string) error) error {
		if hook == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		return cmp.Or(hook(name), ctx.Err())
	}
	if err := hook(c.Before); err != nil {
		return err
	}
	c.Server.mu.Lock()
	err := do()
	c.Server.mu.Unlock()
	return cmp.Or(hook(c.After), err)
}

// answer is call for one that returns a Node.
func (c *Cluster) answer(ctx context.Context, name string, do func() (*corev1.Node, error)) (*corev1.Node, error) {
	var copied *corev1.Node
	err := c.call(ctx, name, func() error {
		node, err := do()
		copied = node.DeepCopy()
		return err
	})
	if err != nil {
		return nil, err
	}
	return copied, nil
}

// Node implements kube.API.
func (c *Cluster) Node(ctx context.Context) (*corev1.Node, error) {
	return c.answer(ctx, "get", func() (*corev1.Node, error) { return &c.Object, nil })
}

// Pods implements kube.API.
func (c *Cluster) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	if err := c.call(ctx, "pods", func() error { pods = slices.Clone(c.PodList); return nil }); err != nil {
		return nil, err
	}
	return pods, nil
}

// CachedPods implements kube.API.
func (c *Cluster) CachedPods(ctx context.Context) ([]corev1.Pod, error) {
	c.CachedLists++
	return c.Pods(ctx)
}

// Patch implements kube.API.
func (c *Cluster) Patch(ctx context.Context, patch kube.Patch) (*corev1.Node, error) {
	if patch.Spec.Taints != nil && !c.HasLender {
		return nil, c.forbid(ctx, "taint")
	}
	return c.patch(ctx, patch)
}

func (c *Cluster) patch(ctx context.Context, patch kube.Patch) (*corev1.Node, error) {
	merge := func(into map[string]string, changes map[string]*string) {
		for key, value := range changes {
			delete(into, key)
			if value != nil {
				into[key] = *value
			}
		}
	}
	return c.answer(ctx, "patch", func() (*corev1.Node, error) {
		if version := patch.Metadata.ResourceVersion; version != "" && version != c.Object.ResourceVersion {
			return nil, apierrors.NewConflict(corev1.Resource("nodes"), c.Object.Name, errStale)
		}
		merge(c.Object.Annotations, patch.Metadata.Annotations)
		merge(c.Object.Labels, patch.Metadata.Labels)
		if patch.Spec.Unschedulable != nil {
			c.Object.Spec.Unschedulable = *patch.Spec.Unschedulable
		}
		if patch.Spec.Taints != nil {
			c.Object.Spec.Taints = *patch.Spec.Taints
		}
		c.Object.ResourceVersion = c.Server.nextVersion()
		c.Patches++
		return &c.Object, nil
	})
}

// Event implements kube.API.
func (c *Cluster) Event(ctx context.Context, _, reason, message string) error {
	return c.call(ctx, "event", func() error {
		c.Events, c.Messages = append(c.Events, reason), append(c.Messages, message)
		return nil
	})
}

// Watch implements kube.API. It reports each Update, to the last watcher only.
func (c *Cluster) Watch(_ context.Context, changed func()) {
	c.Server.mu.Lock()
	defer c.Server.mu.Unlock()
	c.changed = changed
}

func (c *Cluster) forbid(ctx context.Context, name string) error {
	return c.call(ctx, name, func() error { return apierrors.NewForbidden(leases, "", errors.New("a node may touch only its own")) })
}

// Slots implements kube.API.
func (c *Cluster) Slots(ctx context.Context, namespace string) ([]coordinationv1.Lease, error) {
	if c.HasLender {
		return Coordinator{c}.Slots(ctx, namespace)
	}
	return nil, c.forbid(ctx, "list leases")
}

// PutSlot implements kube.API.
func (c *Cluster) PutSlot(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	if c.HasLender {
		return Coordinator{c}.PutSlot(ctx, lease)
	}
	return nil, c.forbid(ctx, "put lease")
}

// DeleteSlot implements kube.API.
func (c *Cluster) DeleteSlot(ctx context.Context, lease *coordinationv1.Lease) error {
	if c.HasLender {
		return Coordinator{c}.DeleteSlot(ctx, lease)
	}
	return c.forbid(ctx, "delete lease")
}

// NodeNamed implements kube.API.
func (c *Cluster) NodeNamed(ctx context.Context, name string) (*corev1.Node, error) {
	if c.HasLender {
		return Coordinator{c}.NodeNamed(ctx, name)
	}
	return nil, c.forbid(ctx, "get other")
}

// CachedNodes implements kube.API.
func (c *Cluster) CachedNodes(ctx context.Context, selector string) ([]corev1.Node, error) {
	if c.HasLender {
		return Coordinator{c}.CachedNodes(ctx, selector)
	}
	return nil, c.forbid(ctx, "list nodes")
}
