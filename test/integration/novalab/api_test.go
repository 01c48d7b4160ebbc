//go:build integration

package novalab_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/hypervisors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/services"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"github.com/gophercloud/gophercloud/v2/openstack/placement/v1/resourceproviders"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

// testGophercloud is the only story that uses the public endpoints, so its
// outages disturb no other.
func testGophercloud(t *testing.T, cloud *novalab.Cloud) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	c := startHost(t, cloud, "gophercloud", "2-5", "6-7")
	guest := c.boot(pinned)

	auth, endpoint, _, err := clouds.Parse(clouds.WithCloudsYAML(strings.NewReader(cloud.CloudsYAML())), clouds.WithCloudName(novalab.CloudName))
	check(t, err)
	auth.AllowReauth = true
	provider, err := config.NewProviderClient(ctx, auth)
	check(t, err)
	nova, err := openstack.NewComputeV2(provider, endpoint)
	check(t, err)
	nova.Microversion = "2.53"
	placement, err := openstack.NewPlacementV1(provider, endpoint)
	check(t, err)
	placement.Microversion = "1.6"

	service := only(ctx, t, services.List(nova, services.ListOpts{Host: c.Name()}), services.ExtractServices)
	check(t, services.Update(ctx, nova, service.ID, services.UpdateOpts{Status: services.ServiceDisabled, DisabledReason: "a handover"}).Err)
	if got := c.service(); got.DisabledReason != "a handover" {
		t.Errorf("the service is %+v", got)
	}
	if got := only(ctx, t, servers.List(nova, servers.ListOpts{AllTenants: true, Host: c.Name()}), servers.ExtractServers); got.ID != guest.UUID {
		t.Errorf("the host has the server %s, want %s", got.ID, guest.UUID)
	}
	var migrations struct{ Migrations []struct{ Status string } }
	_, err = nova.Get(ctx, nova.ServiceURL("os-migrations")+"?host="+c.Name(), &migrations, nil) //nolint:bodyclose // gophercloud closes what it decodes.
	if err != nil || migrations.Migrations == nil {
		t.Errorf("os-migrations gives %v, %v", migrations, err)
	}

	hypervisor := only(ctx, t, hypervisors.List(nova, hypervisors.ListOpts{HypervisorHostnamePattern: new(c.Name())}), hypervisors.ExtractHypervisors)
	inventories, err := resourceproviders.GetInventories(ctx, placement, hypervisor.ID).Extract()
	check(t, err)
	allocations, err := resourceproviders.GetAllocations(ctx, placement, hypervisor.ID).Extract()
	check(t, err)
	traits, err := resourceproviders.GetTraits(ctx, placement, hypervisor.ID).Extract()
	check(t, err)
	if inventories.Inventories["PCPU"].Total != 4 || allocations.Allocations[guest.UUID].Resources["PCPU"] != 2 || !slices.Contains(traits.Traits, "COMPUTE_STATUS_DISABLED") {
		t.Errorf("Placement has %+v, %+v and %+v", inventories, allocations, traits)
	}

	t.Log("Keystone wants the password, and the APIs a live token.")
	auth.Password = "wrong"
	if _, err := config.NewProviderClient(ctx, auth); !gophercloud.ResponseCodeIs(err, http.StatusUnauthorized) {
		t.Errorf("a wrong password gives %v", err)
	}
	get := func(ctx context.Context) error { return servers.Get(ctx, nova, guest.UUID).Err }
	oldToken := provider.Token()
	cloud.RevokeTokens()
	check(t, get(ctx))
	if provider.Token() == oldToken {
		t.Error("a revoked token still works")
	}

	cloud.SetOutage(novalab.Unavailable)
	if err := get(ctx); !gophercloud.ResponseCodeIs(err, http.StatusServiceUnavailable) {
		t.Errorf("an unavailable cloud gives %v", err)
	}
	cloud.SetOutage(novalab.Silent)
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := get(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a silent cloud gives %v", err)
	}
	c.wantTotals(4, 2)
	cloud.SetOutage(novalab.NoOutage)
	check(t, get(ctx))
}

// only returns the one item of a list.
func only[Item any](ctx context.Context, t *testing.T, pager pagination.Pager, extract func(pagination.Page) ([]Item, error)) Item {
	t.Helper()
	pages, err := pager.AllPages(ctx)
	check(t, err)
	items, err := extract(pages)
	check(t, err)
	if len(items) != 1 {
		t.Fatalf("got %+v, want one item", items)
	}
	return items[0]
}
