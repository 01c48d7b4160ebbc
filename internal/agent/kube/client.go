// Package kube is the agent's view of the API server: Nodes, its own Node's pods,
// Leases and Events. It uses client-go's REST client alone, because the full
// clientset would cost memory on every node.
package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	utilclock "k8s.io/utils/clock"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	// callTimeout is short, because local work waits for the first call.
	callTimeout = 3 * time.Second
	listTimeout = 15 * time.Second
)

// Client talks to the API server about one Node.
type Client struct {
	rest  *rest.RESTClient
	node  string
	clock clock
	// loan is set if rest has kubelet's credential, and kubelets may be if it has another.
	loan     *loan
	kubelets func(context.Context) (*rest.Config, error)
	// listsAsKubelet says that rest may not list pods, and that kubelet's credential has.
	listsAsKubelet bool
}

// NewClient returns a client for the named Node. It does not connect.
func NewClient(config *rest.Config, node string) (*Client, error) {
	return newClient(config, node, utilclock.RealClock{})
}

func newClient(config *rest.Config, node string, clock clock) (*Client, error) {
	client, err := restClient(config, clock)
	return &Client{rest: client, node: node, clock: clock}, err
}

func restClient(config *rest.Config, clock clock) (*rest.RESTClient, error) {
	// The scheme is for errors alone; objects go through encoding/json.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler, config.QPS = "kubelet-cpu-agent", rest.NoWarnings{}, -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &politeTransport{next: next, clock: clock} })
	return rest.RESTClientFor(config)
}

// do sends a request, and decodes the answer. The timeout is for each try.
func do[T any](ctx context.Context, timeout time.Duration, request *rest.Request) (*T, error) {
	body, err := retrying(ctx, func(ctx context.Context) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		result := request.MaxRetries(0).Do(ctx)
		body, _ := result.Raw()
		return body, result.Error()
	})
	if err != nil {
		return nil, err
	}
	answer := new(T)
	if err := json.Unmarshal(body, answer); err != nil {
		return nil, fmt.Errorf("the API server's answer cannot be read: %w", err)
	}
	return answer, nil
}

// Node returns the Node.
func (c *Client) Node(ctx context.Context) (*corev1.Node, error) {
	return do[corev1.Node](ctx, callTimeout, c.rest.Get().Resource("nodes").Name(c.node))
}

// NodeNamed returns any Node.
func (c *Client) NodeNamed(ctx context.Context, name string) (*corev1.Node, error) {
	return asAgent(ctx, c, func(client *rest.RESTClient) (*corev1.Node, error) {
		return do[corev1.Node](ctx, callTimeout, client.Get().Resource("nodes").Name(name))
	})
}

// Nodes returns the Nodes that match a label selector.
func (c *Client) Nodes(ctx context.Context, selector string) ([]corev1.Node, error) {
	return listAll[corev1.Node](ctx, c, "nodes", selector)
}

// AgentPods returns the agent's own pods, in any namespace.
func (c *Client) AgentPods(ctx context.Context) ([]corev1.Pod, error) {
	return listAll[corev1.Pod](ctx, c, "pods", "app.kubernetes.io/name="+nodeapi.AgentName)
}

// page is one answer to a list.
type page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

func listAll[T any](ctx context.Context, c *Client, resource, selector string) ([]T, error) {
	var all []T
	for next := ""; ; {
		answer, err := do[page[T]](ctx, listTimeout,
			c.rest.Get().Resource(resource).Param("labelSelector", selector).Param("limit", "500").Param("continue", next))
		if err != nil {
			return nil, err
		}
		all, next = append(all, answer.Items...), answer.Metadata.Continue
		if next == "" {
			return all, nil
		}
	}
}

// CachedNodes is Nodes for a question that a whole fleet asks again and again. The API server
// answers from its cache, which may be a moment behind, and spares etcd a read of every Node.
func (c *Client) CachedNodes(ctx context.Context, selector string) ([]corev1.Node, error) {
	list, err := asAgent(ctx, c, func(client *rest.RESTClient) (*corev1.NodeList, error) {
		return do[corev1.NodeList](ctx, listTimeout, client.Get().Resource("nodes").Param("labelSelector", selector).Param("resourceVersion", "0"))
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Pods returns the pods that are bound to the Node.
func (c *Client) Pods(ctx context.Context) ([]corev1.Pod, error) { return c.pods(ctx, "") }

// CachedPods is to Pods what CachedNodes is to Nodes.
func (c *Client) CachedPods(ctx context.Context) ([]corev1.Pod, error) {
	return c.pods(ctx, "0")
}

func (c *Client) pods(ctx context.Context, version string) ([]corev1.Pod, error) {
	if !c.listsAsKubelet {
		pods, err := c.listPods(ctx, c.rest.Get().Param("resourceVersion", version))
		if !apierrors.IsForbidden(err) || c.kubelets == nil {
			return pods, err
		}
	}
	var pods []corev1.Pod
	kubelet, err := c.asKubelet(ctx)
	if err == nil {
		pods, err = c.listPods(ctx, kubelet.Get().Param("resourceVersion", version))
	}
	c.listsAsKubelet = err == nil
	return pods, err
}

func (c *Client) listPods(ctx context.Context, get *rest.Request) ([]corev1.Pod, error) {
	list, err := do[corev1.PodList](ctx, listTimeout, get.Resource("pods").Param("fieldSelector", fields.OneTermEqualSelector("spec.nodeName", c.node).String()))
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Patch sends a patch, and returns the Node as it then is.
func (c *Client) Patch(ctx context.Context, patch Patch) (*corev1.Node, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	call := func(client *rest.RESTClient) (*corev1.Node, error) {
		return do[corev1.Node](ctx, callTimeout, client.Patch(types.MergePatchType).Resource("nodes").Name(c.node).Body(body))
	}
	if patch.Spec.Taints != nil {
		return asAgent(ctx, c, call)
	}
	return call(c.rest)
}

// Event records an Event on the Node, where kubelet records its own.
func (c *Client) Event(ctx context.Context, eventType, reason, message string) error {
	now := metav1.Now()
	_, err := send(ctx, c.rest.Post().Namespace(metav1.NamespaceDefault).Resource("events"), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: fmt.Sprintf("%.200s-", c.node)},
		// kubectl describe also looks for a Node's events with its name as the UID.
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: c.node, UID: types.UID(c.node)},
		Source:         corev1.EventSource{Component: "kubelet-cpu-agent", Host: c.node},
		Type:           eventType, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	return err
}

// send puts or posts an object, and returns it as the API server stored it.
func send[T any](ctx context.Context, request *rest.Request, object *T) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return do[T](ctx, callTimeout, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}
