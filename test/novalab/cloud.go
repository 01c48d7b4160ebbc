// Package novalab runs a real Nova and Placement on loopback for the length of
// a test, and mirrors each compute host into a fakenode.Host.
//
// The API, the scheduler, the conductor, the compute manager, the libvirt driver
// and Placement are real. libvirt, Neutron and Glance are Nova's own fakes, so
// no virtual machine runs. All methods are safe for concurrent use, and each has
// a deadline of its own. Only those that take a testing.TB fail the test.
package novalab

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
)

const (
	callTimeout  = time.Minute
	pollInterval = 100 * time.Millisecond

	// computeVersion is the first that can unshelve a guest to a given host.
	computeVersion   = "2.91"
	placementVersion = "1.39"
)

// Cloud is a running OpenStack. Its methods, and those of its hosts and guests,
// bypass the public endpoints, so they work during an outage too.
type Cloud struct {
	driver    *driver
	front     *front
	compute   *gophercloud.ServiceClient
	placement *gophercloud.ServiceClient
}

// Start returns once the cloud, which has no compute host yet, serves requests.
// It stops the cloud when t ends.
func Start(t testing.TB) *Cloud {
	t.Helper()
	d := startDriver(t)
	provider := &gophercloud.ProviderClient{}
	provider.HTTPClient.Timeout = callTimeout
	client := func(kind, path, version string) *gophercloud.ServiceClient {
		return &gophercloud.ServiceClient{ProviderClient: provider, Type: kind, Endpoint: d.url.String() + path + "/", Microversion: version}
	}
	return &Cloud{
		driver:    d,
		front:     startFront(t, d.url),
		compute:   client("compute", computePath, computeVersion),
		placement: client("placement", placementPath, placementVersion),
	}
}

// await calls done until it says so or fails.
func await(ctx context.Context, what string, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		isDone, err := done(ctx)
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if isDone {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
}
