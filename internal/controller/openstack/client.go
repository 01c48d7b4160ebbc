// Package openstack is the little that the controller asks of Nova and Placement. Every
// request has a deadline, and every error is a sentence for an operator.
package openstack

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
)

const (
	requestTimeout = 10 * time.Second
	// computeVersion is the first microversion that names services and hypervisors by UUID.
	computeVersion = "2.53"
)

// Client is a session with one cloud. It may be used concurrently.
type Client struct {
	compute, placement *gophercloud.ServiceClient
}

// Connect logs in, and finds Nova and Placement in the catalog.
func Connect(ctx context.Context, c Credentials) (*Client, error) {
	const doing = "logging in to Keystone"
	provider, err := openstack.NewClient(c.auth.IdentityEndpoint)
	if err != nil {
		return nil, explain(doing, err)
	}
	provider.UserAgent.Prepend("nova-workload-controller")
	provider.HTTPClient = http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls, IdleConnTimeout: time.Minute},
	}
	if err := openstack.AuthenticateV3(ctx, provider, &c.auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, explain(doing, err)
	}
	compute, err := locate(provider, c.endpoint, "compute")
	if err != nil {
		return nil, err
	}
	compute.Microversion = computeVersion
	placement, err := locate(provider, c.endpoint, "placement")
	if err != nil {
		return nil, err
	}
	return &Client{compute: compute, placement: placement}, nil
}

// locate only reads the catalog. Gophercloud's constructors would also ask the endpoint
// for its versions, without a context.
func locate(provider *gophercloud.ProviderClient, options gophercloud.EndpointOpts, service string) (*gophercloud.ServiceClient, error) {
	options.ApplyDefaults(service)
	endpoint, err := provider.EndpointLocator(options)
	if err != nil {
		return nil, fmt.Errorf("the catalog has no %s endpoint for %s; check the interface and the region in %s", options.Availability, service, CloudsKey)
	}
	return &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: endpoint, Type: service}, nil
}

// get decodes a document into the few fields that matter, where gophercloud's own type
// would fail on a field that Nova leaves out or has since changed.
func get[T any](ctx context.Context, service *gophercloud.ServiceClient, url string) (T, error) {
	var document T
	_, err := service.Get(ctx, url, &document, nil) //nolint:bodyclose // Gophercloud closes a body that it decodes.
	return document, err
}
