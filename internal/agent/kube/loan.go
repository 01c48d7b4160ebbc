package kube

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Kubelet's credential may not take a Lease, read another Node or taint its own. But it may ask for the
// token of any pod on its Node. So a unit, and the rollback guard, borrow those rights from a pod that has
// the agent's service account. That pod need not run, and the admission policy holds its token to the Node.

// loanTime is the shortest that the API server grants.
const loanTime = 10 * time.Minute

// lenders are the service accounts of deploy/daemonset and deploy/unit.
var lenders = []string{nodeapi.AgentName, nodeapi.AgentName + "-unit"}

// loan is a borrowed token. The renewal of a slot uses it from a goroutine of its own.
type loan struct {
	namespace string
	// anonymous leads to the API server, and has no credential.
	anonymous *rest.Config

	mu     sync.Mutex
	client *rest.RESTClient
	since  time.Time
}

// asAgent makes a call that needs the rights of the agent's service account.
func asAgent[T any](ctx context.Context, c *Client, call func(*rest.RESTClient) (*T, error)) (*T, error) {
	l := c.loan
	if l == nil {
		return call(c.rest)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client != nil && time.Since(l.since) < loanTime/2 {
		// A token ends with its pod.
		if answer, err := call(l.client); !apierrors.IsUnauthorized(err) {
			return answer, err
		}
	}
	client, err := c.borrow(ctx)
	l.client, l.since = client, time.Now()
	if err != nil {
		return nil, err
	}
	return call(client)
}

// borrow is Forbidden if the Node has no pod to borrow from, as the call itself would have been.
func (c *Client) borrow(ctx context.Context) (*rest.RESTClient, error) {
	namespace := c.loan.namespace
	pods, err := c.listPods(ctx, c.rest.Get().Namespace(namespace))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return slices.Contains(lenders, pod.Spec.ServiceAccountName) && pod.DeletionTimestamp == nil
	})
	if i < 0 {
		return nil, apierrors.NewForbidden(corev1.Resource("serviceaccounts/token"), "",
			fmt.Errorf("the Node has none of the agent's pods in the namespace %s", namespace))
	}
	pod := pods[i]
	request := c.rest.Post().Namespace(namespace).Resource("serviceaccounts").Name(pod.Spec.ServiceAccountName).SubResource("token")
	granted, err := send(ctx, request, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(loanTime.Seconds())),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}})
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.loan.anonymous)
	config.BearerToken = granted.Status.Token
	return restClient(config, c.clock)
}
