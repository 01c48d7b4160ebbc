package novalab

import (
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/services"
	"github.com/gophercloud/gophercloud/v2/openstack/placement/v1/resourceproviders"
)

// Service is a host's entry in os-services.
type Service struct {
	ID             string
	IsUp           bool
	IsDisabled     bool
	DisabledReason string
}

// Totals are a host's inventories in Placement. A class that it lacks is 0.
type Totals struct {
	PCPU, VCPU int
}

// Service returns the host's compute service, which exists from its first start.
func (h *Host) Service(ctx context.Context) (Service, error) {
	pages, err := services.List(h.cloud.compute, services.ListOpts{Binary: "nova-compute", Host: h.name}).AllPages(ctx)
	if err != nil {
		return Service{}, err
	}
	all, err := services.ExtractServices(pages)
	if err != nil {
		return Service{}, err
	}
	if len(all) != 1 {
		return Service{}, fmt.Errorf("%s has %d compute services", h.name, len(all))
	}
	s := all[0]
	return Service{ID: s.ID, IsUp: s.State == "up", IsDisabled: s.Status == string(services.ServiceDisabled), DisabledReason: s.DisabledReason}, nil
}

// Disable disables the compute service as an operator would. The reason may be empty.
func (h *Host) Disable(ctx context.Context, reason string) error {
	return h.updateService(ctx, services.UpdateOpts{Status: services.ServiceDisabled, DisabledReason: reason})
}

// Enable enables the compute service.
func (h *Host) Enable(ctx context.Context) error {
	return h.updateService(ctx, services.UpdateOpts{Status: services.ServiceEnabled})
}

func (h *Host) updateService(ctx context.Context, update services.UpdateOpts) error {
	service, err := h.Service(ctx)
	if err != nil {
		return err
	}
	return services.Update(ctx, h.cloud.compute, service.ID, update).Err
}

// Totals returns what Placement holds for the host.
func (h *Host) Totals(ctx context.Context) (Totals, error) {
	inventories, err := h.inventories(ctx)
	return Totals{PCPU: inventories["PCPU"].Total, VCPU: inventories["VCPU"].Total}, err
}

func (h *Host) inventories(ctx context.Context) (map[string]resourceproviders.Inventory, error) {
	pages, err := resourceproviders.List(h.cloud.placement, resourceproviders.ListOpts{}).AllPages(ctx)
	if err != nil {
		return nil, err
	}
	providers, err := resourceproviders.ExtractResourceProviders(pages)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(providers, func(p resourceproviders.ResourceProvider) bool { return p.Name == h.name })
	if i < 0 {
		return nil, fmt.Errorf("%s has no resource provider", h.name)
	}
	got, err := resourceproviders.GetInventories(ctx, h.cloud.placement, providers[i].UUID).Extract()
	if err != nil {
		return nil, err
	}
	return got.Inventories, nil
}
