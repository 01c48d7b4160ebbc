package fakenode

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Server is what the nodes of one cluster share: the Leases, and the count behind
// each resourceVersion.
type Server struct {
	mu      sync.Mutex
	version int
	nodes   map[string]*Cluster
	// Leases holds the Leases by name.
	Leases map[string]coordinationv1.Lease
}

// NewServer returns a cluster without Nodes.
func NewServer() *Server {
	return &Server{nodes: map[string]*Cluster{}, Leases: map[string]coordinationv1.Lease{}}
}

func (s *Server) nextVersion() string {
	s.version++
	return strconv.Itoa(s.version)
}

// Halted returns the reason on a Lease that halts the rollout, or "".
func (s *Server) Halted() string {
	for _, name := range slices.Sorted(maps.Keys(s.Leases)) {
		if reason := s.Leases[name].Annotations[nodeapi.HaltedAnnotation]; reason != "" {
			return reason
		}
	}
	return ""
}

// TooManyRequests is the answer of an API server that is overloaded.
func TooManyRequests() error { return apierrors.NewTooManyRequests("try again later", 1) }

var (
	leases   = coordinationv1.Resource("leases")
	errStale = errors.New("the object has been modified")
)

// Coordinator is a Cluster as the DaemonSet's credential sees it, which may take
// Leases, read other Nodes and taint its own. A unit or a guard that borrows it sees the same.
type Coordinator struct{ *Cluster }

// Patch implements kube.API.
func (c Coordinator) Patch(ctx context.Context, patch kube.Patch) (*corev1.Node, error) {
	return c.patch(ctx, patch)
}

// Slots implements kube.API.
func (c Coordinator) Slots(ctx context.Context, _ string) ([]coordinationv1.Lease, error) {
	var all []coordinationv1.Lease
	err := c.call(ctx, "list leases", func() error {
		for _, name := range slices.Sorted(maps.Keys(c.Server.Leases)) {
			all = append(all, *new(c.Server.Leases[name]).DeepCopy())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// PutSlot implements kube.API.
func (c Coordinator) PutSlot(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	lease = lease.DeepCopy()
	err := c.call(ctx, "put lease", func() error {
		if _, exists := c.Server.Leases[lease.Name]; exists && lease.ResourceVersion == "" {
			return apierrors.NewAlreadyExists(leases, lease.Name)
		} else if err := c.checkVersion(lease); err != nil && lease.ResourceVersion != "" {
			return err
		}
		lease.ResourceVersion = c.Server.nextVersion()
		c.Server.Leases[lease.Name] = *lease.DeepCopy()
		return nil
	})
	return lease, err
}

// DeleteSlot implements kube.API.
func (c Coordinator) DeleteSlot(ctx context.Context, lease *coordinationv1.Lease) error {
	return c.call(ctx, "delete lease", func() error {
		err := c.checkVersion(lease)
		if err == nil {
			delete(c.Server.Leases, lease.Name)
		}
		return err
	})
}

func (c Coordinator) checkVersion(lease *coordinationv1.Lease) error {
	switch stored, exists := c.Server.Leases[lease.Name]; {
	case !exists:
		return apierrors.NewNotFound(leases, lease.Name)
	case stored.ResourceVersion != lease.ResourceVersion:
		return apierrors.NewConflict(leases, lease.Name, errStale)
	}
	return nil
}

// NodeNamed implements kube.API.
func (c Coordinator) NodeNamed(ctx context.Context, name string) (*corev1.Node, error) {
	return c.answer(ctx, "get other", func() (*corev1.Node, error) {
		other := c.Server.nodes[name]
		if other == nil {
			return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
		}
		return &other.Object, nil
	})
}

// CachedNodes implements kube.API.
func (c Coordinator) CachedNodes(ctx context.Context, selector string) ([]corev1.Node, error) {
	var nodes []corev1.Node
	err := c.call(ctx, "list nodes", func() error {
		wanted, err := labels.Parse(selector)
		for _, name := range slices.Sorted(maps.Keys(c.Server.nodes)) {
			if node := &c.Server.nodes[name].Object; err == nil && wanted.Matches(labels.Set(node.Labels)) {
				nodes = append(nodes, *node.DeepCopy())
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}
