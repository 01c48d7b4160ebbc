package kube

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// API is the part of Client that the agent on a node uses.
type API interface {
	Node(ctx context.Context) (*corev1.Node, error)
	NodeNamed(ctx context.Context, name string) (*corev1.Node, error)
	CachedNodes(ctx context.Context, selector string) ([]corev1.Node, error)
	Patch(ctx context.Context, patch Patch) (*corev1.Node, error)
	Pods(ctx context.Context) ([]corev1.Pod, error)
	CachedPods(ctx context.Context) ([]corev1.Pod, error)
	Event(ctx context.Context, eventType, reason, message string) error
	Watch(ctx context.Context, changed func())

	Slots(ctx context.Context, namespace string) ([]coordinationv1.Lease, error)
	PutSlot(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
	DeleteSlot(ctx context.Context, lease *coordinationv1.Lease) error
}

// The reasons for which a Link does not even try to reach the API server.
var (
	ErrNoCredentials = errors.New("there is no kubeconfig to use; name one in the setting kubeconfig")
	ErrBooting       = errors.New("the host is booting")
)

// Conflicts is how a write is tried again after someone else's.
var Conflicts = wait.Backoff{Steps: 5, Duration: 10 * time.Millisecond, Factor: 2}

// Link is the way to the API server, with what it last said of the Node.
type Link struct {
	// API is nil if there is no way.
	API         API
	NodeName    string
	Credentials Credentials
	// Node is nil if the last read failed, and Fault then says why.
	Node  *corev1.Node
	Fault error
}

// IsUnused reports whether the API server is left out on purpose, and has not failed.
func (l *Link) IsUnused() bool {
	return errors.Is(l.Fault, ErrNoCredentials) || errors.Is(l.Fault, ErrBooting)
}

// ReadNode returns the Node as it is now, or nil.
func (l *Link) ReadNode(ctx context.Context) *corev1.Node {
	if l.API != nil {
		l.Node, l.Fault = l.API.Node(ctx)
	}
	return l.Node
}

// Patch sends a patch, unless it is empty.
func (l *Link) Patch(ctx context.Context, patch Patch) error {
	if patch.IsEmpty() {
		return nil
	}
	node, err := l.API.Patch(ctx, patch)
	if err == nil {
		l.Node = node
	}
	return err
}

// Edit reads the Node and patches it, again if kubelet or anyone else has written to it in between.
func (l *Link) Edit(ctx context.Context, edit func(*Patch)) error {
	return retry.RetryOnConflict(Conflicts, func() error {
		if l.ReadNode(ctx) == nil {
			return l.Fault
		}
		patch := NewPatch(l.Node)
		edit(&patch)
		return l.Patch(ctx, patch)
	})
}

// Pods lists the Node's pods. It spares the wait if the Node could not be read either.
func (l *Link) Pods(ctx context.Context) ([]corev1.Pod, error) {
	if l.Node == nil {
		return nil, l.Fault
	}
	return l.API.Pods(ctx)
}

// CachedPods is Pods from the API server's cache.
func (l *Link) CachedPods(ctx context.Context) ([]corev1.Pod, error) {
	if l.Node == nil {
		return nil, l.Fault
	}
	return l.API.CachedPods(ctx)
}

// IsAnswer reports whether the result of a call came from the API server, which
// is then up, however it answered.
func IsAnswer(err error) bool {
	var status apierrors.APIStatus
	return err == nil || errors.As(err, &status)
}

// Behind describes a read or a write of the Node that failed, and can be made up for.
func Behind(cause error) finding.Finding {
	return code.PublishFailed.Warning("cannot reach the Node or write to the API server: "+cause.Error(),
		"The daemon catches up by itself. If you ran a command, run it again.")
}
