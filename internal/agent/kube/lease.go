package kube

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func leases(request *rest.Request, namespace string) *rest.Request {
	return request.AbsPath("/apis/coordination.k8s.io/v1").Namespace(namespace).Resource("leases")
}

// Slots returns the Leases that coordinate restarts.
func (c *Client) Slots(ctx context.Context, namespace string) ([]coordinationv1.Lease, error) {
	list, err := asAgent(ctx, c, func(client *rest.RESTClient) (*coordinationv1.LeaseList, error) {
		return do[coordinationv1.LeaseList](ctx, callTimeout, leases(client.Get(), namespace).Param("labelSelector", nodeapi.SlotLabel))
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// PutSlot creates a Lease, or updates one if nobody has since it was read.
func (c *Client) PutSlot(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return asAgent(ctx, c, func(client *rest.RESTClient) (*coordinationv1.Lease, error) {
		if lease.ResourceVersion == "" {
			return send(ctx, leases(client.Post(), lease.Namespace), lease)
		}
		return send(ctx, leases(client.Put(), lease.Namespace).Name(lease.Name), lease)
	})
}

// DeleteSlot deletes a Lease, if nobody has changed it since it was read.
func (c *Client) DeleteSlot(ctx context.Context, lease *coordinationv1.Lease) error {
	_, err := asAgent(ctx, c, func(client *rest.RESTClient) (*metav1.DeleteOptions, error) {
		return send(ctx, leases(client.Delete(), lease.Namespace).Name(lease.Name), &metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion},
		})
	})
	return err
}
