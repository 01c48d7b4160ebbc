package novalab

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

// image is one of those in Nova's fake Glance.
const image = "155d900f-4e14-4e4c-a73d-069cbf4541e6"

// EmulatorPolicy is a value of hw:emulator_threads_policy.
type EmulatorPolicy string

const (
	// Isolate gives the emulator a dedicated CPU of its own.
	Isolate EmulatorPolicy = "isolate"
	// Share runs the emulator on the shared set.
	Share EmulatorPolicy = "share"
)

// Flavor describes a guest. The zero value floats and has one virtual CPU and 256 MiB.
type Flavor struct {
	VCPUs     int
	MemoryMiB int
	// PageSizeKiB sets hw:mem_page_size, and so gives the guest a NUMA cell.
	PageSizeKiB int
	// Pinned sets hw:cpu_policy=dedicated.
	Pinned bool
	// Emulator is for pinned guests. Without it, the emulator runs on their CPUs.
	Emulator EmulatorPolicy
	// ExtraSpecs are any others, such as hw:numa_nodes.
	ExtraSpecs map[string]string
}

// Boot builds a guest, and returns once it runs. The scheduler is asked for this
// host, and applies its filters. If the build fails, the error is a Fault, and
// the guest is returned too, in ERROR.
func (h *Host) Boot(ctx context.Context, flavor Flavor) (*Guest, error) {
	g, err := h.create(ctx, flavor, nil)
	if err != nil {
		return nil, err
	}
	return g, g.settle(ctx, Active)
}

// Build is a build that waits, as if for its image.
type Build struct {
	// Guest has claimed its CPUs and has the task "spawning", but no definition.
	Guest *Guest
}

// HoldBuild is Boot up to the point where nova-compute fetches the image.
func (h *Host) HoldBuild(ctx context.Context, flavor Flavor) (*Build, error) {
	g, err := h.create(ctx, flavor, map[string]string{"hold": "true"})
	if err != nil {
		return nil, err
	}
	err = await(ctx, "the build of "+g.UUID, func(ctx context.Context) (bool, error) {
		server, err := g.server(ctx)
		if err != nil {
			return false, err
		}
		if Status(server.Status) == Error {
			return false, faultOf(server)
		}
		return g.isHeld(ctx)
	})
	if err != nil {
		return nil, err
	}
	return &Build{Guest: g}, nil
}

// Release lets the build go on, and returns once the guest runs. A build does
// not survive a stop of nova-compute: the next start puts its guest in ERROR,
// and Release returns an error that wraps ErrStopped.
func (b *Build) Release(ctx context.Context) error {
	g := b.Guest
	isHeld, err := g.isHeld(ctx)
	if err != nil {
		return err
	}
	if !isHeld {
		return fmt.Errorf("the build of %s was released already, or its %w any more", g.UUID, ErrStopped)
	}
	if err := g.host.cloud.driver.do(ctx, "release_build", arguments{Host: g.host.name, UUID: g.UUID}); err != nil {
		return err
	}
	return g.settle(ctx, Active)
}

func (g *Guest) isHeld(ctx context.Context) (bool, error) {
	held, err := ask[[]string](ctx, g.host.cloud.driver, "held_builds", arguments{Host: g.host.name})
	return slices.Contains(held, g.UUID), err
}

func (h *Host) create(ctx context.Context, flavor Flavor, metadata map[string]string) (*Guest, error) {
	flavorID, err := h.cloud.createFlavor(ctx, flavor)
	if err != nil {
		return nil, fmt.Errorf("create a flavor: %w", err)
	}
	server, err := servers.Create(ctx, h.cloud.compute, servers.CreateOpts{
		Name:               "guest",
		ImageRef:           image,
		FlavorRef:          flavorID,
		Networks:           "none",
		Metadata:           metadata,
		HypervisorHostname: h.name,
	}, nil).Extract()
	if err != nil {
		return nil, fmt.Errorf("create a guest on %s: %w", h.name, err)
	}
	return &Guest{UUID: server.ID, host: h}, nil
}

func (c *Cloud) createFlavor(ctx context.Context, flavor Flavor) (string, error) {
	options := flavors.CreateOpts{Name: rand.Text(), VCPUs: cmp.Or(flavor.VCPUs, 1), RAM: cmp.Or(flavor.MemoryMiB, 256), Disk: new(1)}
	created, err := flavors.Create(ctx, c.compute, options).Extract()
	if err != nil {
		return "", err
	}
	specs := flavors.ExtraSpecsOpts{}
	if flavor.Pinned {
		specs["hw:cpu_policy"] = "dedicated"
	}
	if flavor.Emulator != "" {
		specs["hw:emulator_threads_policy"] = string(flavor.Emulator)
	}
	if flavor.PageSizeKiB > 0 {
		specs["hw:mem_page_size"] = strconv.Itoa(flavor.PageSizeKiB)
	}
	maps.Copy(specs, flavor.ExtraSpecs)
	if len(specs) == 0 {
		return created.ID, nil
	}
	return created.ID, flavors.CreateExtraSpecs(ctx, c.compute, created.ID, specs).Err
}
