package fakenode

import (
	"context"
	"errors"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Cluster is an API server as a kubelet's credential sees it: one Node, its
// pods, and no Leases.
type Cluster struct {
	Object  corev1.Node
	PodList []corev1.Pod
	// Events holds the reasons, and Patches counts the writes to the Node.
	Events  []string
	Patches int
	// Before, if set, can fail each call.
	Before func(call string) error
}

// NewCluster returns a cluster with a Ready Node.
func NewCluster(name string) *Cluster {
	return &Cluster{Object: corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}}
}

// Report is for Systemd.Report.
func (c *Cluster) Report(capacity, allocatable cpupool.Millicores) {
	c.Object.Status.Capacity = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(capacity.String())}
	c.Object.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(allocatable.String())}
}

func (c *Cluster) before(call string) error {
	if c.Before == nil {
		return nil
	}
	return c.Before(call)
}

// Node implements agent.Cluster.
func (c *Cluster) Node(context.Context) (*corev1.Node, error) {
	if err := c.before("get"); err != nil {
		return nil, err
	}
	return c.Object.DeepCopy(), nil
}

// Pods implements agent.Cluster.
func (c *Cluster) Pods(context.Context) ([]corev1.Pod, error) {
	if err := c.before("pods"); err != nil {
		return nil, err
	}
	return slices.Clone(c.PodList), nil
}

// Patch implements agent.Cluster.
func (c *Cluster) Patch(_ context.Context, patch kube.Patch) (*corev1.Node, error) {
	if err := c.before("patch"); err != nil {
		return nil, err
	}
	merge := func(into map[string]string, changes map[string]*string) {
		for key, value := range changes {
			if delete(into, key); value != nil {
				into[key] = *value
			}
		}
	}
	merge(c.Object.Annotations, patch.Metadata.Annotations)
	merge(c.Object.Labels, patch.Metadata.Labels)
	if c.Patches++; patch.Spec.Unschedulable != nil {
		c.Object.Spec.Unschedulable = *patch.Spec.Unschedulable
	}
	return c.Object.DeepCopy(), nil
}

// Event implements agent.Cluster.
func (c *Cluster) Event(_ context.Context, _, reason, _ string) error {
	err := c.before("event")
	if err == nil {
		c.Events = append(c.Events, reason)
	}
	return err
}

// Watch implements agent.Cluster. It reports nothing.
func (c *Cluster) Watch(context.Context, func()) {}

var errForbidden = apierrors.NewForbidden(coordinationv1.Resource("leases"), "", errors.New("a node may touch only its own"))

// Slots implements agent.Cluster.
func (c *Cluster) Slots(context.Context, string) ([]coordinationv1.Lease, error) {
	return nil, errForbidden
}

// PutSlot implements agent.Cluster.
func (c *Cluster) PutSlot(context.Context, *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return nil, errForbidden
}

// DeleteSlot implements agent.Cluster.
func (c *Cluster) DeleteSlot(context.Context, *coordinationv1.Lease) error { return errForbidden }

// NodeNamed implements agent.Cluster.
func (c *Cluster) NodeNamed(context.Context, string) (*corev1.Node, error) { return nil, errForbidden }
