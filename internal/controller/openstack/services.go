package openstack

import (
	"context"
	"fmt"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/services"
)

// downCellsVersion is the first microversion that lists the services of a cell that does
// not answer, rather than leaving them out.
const downCellsVersion = "2.69"

// Service is the nova-compute service of one host.
type Service struct {
	ID     string                 `json:"id"`
	Host   string                 `json:"host"`
	Status services.ServiceStatus `json:"status"`
	Reason string                 `json:"disabled_reason"`
	State  string                 `json:"state"`
}

// Enabled reports whether the scheduler may pick the host. A service in a cell that does
// not answer is neither enabled nor disabled, and neither up nor down.
func (s Service) Enabled() bool { return s.Status == services.ServiceEnabled }

// Disabled reports whether the scheduler passes over the host.
func (s Service) Disabled() bool { return s.Status == services.ServiceDisabled }

// Up reports whether nova-compute has reported lately.
func (s Service) Up() bool { return s.State == "up" }

// Down reports whether Nova has given up on hearing from nova-compute.
func (s Service) Down() bool { return s.State == "down" }

// Services lists the compute services.
func (c *Client) Services(ctx context.Context) ([]Service, error) {
	compute := *c.compute
	compute.Microversion = downCellsVersion
	list, err := get[struct{ Services []Service }](ctx, &compute, compute.ServiceURL("os-services")+"?binary=nova-compute")
	if err == nil && list.Services == nil {
		err = errIncomplete
	}
	if err != nil {
		return nil, explain("listing Nova's compute services", err)
	}
	return list.Services, nil
}

// Disable keeps new guests away from the service's host.
func (c *Client) Disable(ctx context.Context, s Service, reason string) error {
	return c.update(ctx, "disabling", s, services.UpdateOpts{Status: services.ServiceDisabled, DisabledReason: reason})
}

// Enable undoes Disable, whoever called that.
func (c *Client) Enable(ctx context.Context, s Service) error {
	return c.update(ctx, "enabling", s, services.UpdateOpts{Status: services.ServiceEnabled})
}

func (c *Client) update(ctx context.Context, verb string, s Service, change services.UpdateOpts) error {
	if err := services.Update(ctx, c.compute, s.ID, change).Err; err != nil {
		return explain(fmt.Sprintf("%s the compute service of %q", verb, s.Host), err)
	}
	return nil
}
