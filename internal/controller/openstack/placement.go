package openstack

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/hypervisors"
	"github.com/gophercloud/gophercloud/v2/openstack/placement/v1/resourceproviders"
	"github.com/gophercloud/gophercloud/v2/pagination"
)

// Host is a compute host, as Nova and Placement each name it.
type Host struct {
	name     string
	provider string
}

// Inventory is what a host has reported to Placement. A class that it lacks counts as 0.
type Inventory struct {
	// PCPU and VCPU are totals.
	PCPU, VCPU int
	// ReservedMB is the part of MEMORY_MB that no guest gets.
	ReservedMB int64
}

// Host finds the resource provider of a service, which has the UUID of its hypervisor.
func (c *Client) Host(ctx context.Context, s Service) (Host, error) {
	// A hypervisor is nearly always named after its host, and the whole list is long.
	short, _, _ := strings.Cut(s.Host, ".")
	ids, err := c.hypervisorsOf(ctx, s, hypervisors.ListOpts{HypervisorHostnamePattern: &short})
	if err == nil && len(ids) == 0 || gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		ids, err = c.hypervisorsOf(ctx, s, hypervisors.ListOpts{})
	}
	if err != nil {
		return Host{}, explain("listing Nova's hypervisors", err)
	}
	if len(ids) != 1 {
		return Host{}, fmt.Errorf("the compute service of %q has %d hypervisors instead of one; check 'openstack hypervisor list', and that the host is mapped to a cell", s.Host, len(ids))
	}
	return Host{name: s.Host, provider: ids[0]}, nil
}

func (c *Client) hypervisorsOf(ctx context.Context, s Service, options hypervisors.ListOpts) ([]string, error) {
	var ids []string
	err := hypervisors.List(c.compute, options).EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
		list, err := hypervisors.ExtractHypervisors(page)
		for _, h := range list {
			if h.Service.Host == s.Host {
				ids = append(ids, h.ID)
			}
		}
		return true, err
	})
	return ids, err
}

// Inventory reads a host's inventory.
func (c *Client) Inventory(ctx context.Context, h Host) (Inventory, error) {
	list, err := resourceproviders.GetInventories(ctx, c.placement, h.provider).Extract()
	if err != nil {
		return Inventory{}, explain("reading the host's inventory in Placement", err)
	}
	classes := list.Inventories
	return Inventory{PCPU: classes["PCPU"].Total, VCPU: classes["VCPU"].Total, ReservedMB: int64(classes["MEMORY_MB"].Reserved)}, nil
}

// consumers returns the UUIDs of the guests and migrations that have resources on the host.
func (c *Client) consumers(ctx context.Context, h Host) ([]string, error) {
	list, err := resourceproviders.GetAllocations(ctx, c.placement, h.provider).Extract()
	if err == nil && list.Allocations == nil {
		err = errIncomplete
	}
	if err != nil {
		return nil, explain("reading the host's allocations in Placement", err)
	}
	return slices.Sorted(maps.Keys(list.Allocations)), nil
}
