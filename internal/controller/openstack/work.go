package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
)

type guest struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Task   string `json:"OS-EXT-STS:task_state"`
}

type migration struct {
	Guest  string `json:"instance_uuid"`
	Type   string `json:"migration_type"`
	Status string `json:"status"`
}

// OpenWork describes each build, task and migration that a restart of the host's
// nova-compute could break, or that may still pin CPUs there.
func (c *Client) OpenWork(ctx context.Context, h Host) ([]string, error) {
	// In this order a build cannot slip between two requests: the scheduler gives it an
	// allocation before it is listed on the host.
	consumers, err := c.consumers(ctx, h)
	if err != nil {
		return nil, err
	}
	guests, err := c.guestsOn(ctx, h)
	if err != nil {
		return nil, err
	}
	arriving, err := c.guestsAmong(ctx, slices.DeleteFunc(consumers, func(id string) bool {
		return slices.ContainsFunc(guests, func(g guest) bool { return g.ID == id })
	}))
	if err != nil {
		return nil, err
	}
	migrations, err := c.migrationsOf(ctx, h)
	if err != nil {
		return nil, err
	}

	var work []string
	for _, g := range slices.Concat(guests, arriving) {
		switch {
		case g.Status == "BUILD":
			work = append(work, fmt.Sprintf("guest %s is being built", g.ID))
		case g.Status == "VERIFY_RESIZE":
			work = append(work, fmt.Sprintf("guest %s has a resize to confirm or revert", g.ID))
		case g.Task != "":
			work = append(work, fmt.Sprintf("guest %s has the task %s", g.ID, g.Task))
		}
	}
	// The status "finished" is not among these: such a resize still waits to be confirmed.
	ended := []string{"completed", "confirmed", "reverted", "done", "cancelled", "error", "failed"}
	for _, m := range migrations {
		if !slices.Contains(ended, m.Status) {
			work = append(work, fmt.Sprintf("the %s of guest %s is open, with status %s", m.Type, m.Guest, m.Status))
		}
	}
	slices.Sort(work)
	return work, nil
}

type guestPage struct {
	Guests []guest            `json:"servers"`
	Links  []gophercloud.Link `json:"servers_links"`
}

// guestsOn does its own paging, since gophercloud's takes any document for an empty list.
func (c *Client) guestsOn(ctx context.Context, h Host) ([]guest, error) {
	var all []guest
	query := url.Values{"all_tenants": {"true"}, "host": {h.name}}
	for {
		page, err := get[guestPage](ctx, c.compute, c.compute.ServiceURL("servers", "detail")+"?"+query.Encode())
		if err == nil && page.Guests == nil {
			err = errIncomplete
		}
		if err != nil {
			return nil, explain("listing the host's guests", err)
		}
		all = append(all, page.Guests...)
		if len(page.Links) == 0 || len(page.Guests) == 0 {
			return all, nil
		}
		query.Set("marker", all[len(all)-1].ID)
	}
}

// guestsAmong passes over consumers that are no guests. Those are migrations, which have
// a list of their own, or allocations that Nova has leaked and that would never go away.
func (c *Client) guestsAmong(ctx context.Context, consumers []string) ([]guest, error) {
	var guests []guest
	for _, id := range consumers {
		found, err := get[struct{ Server guest }](ctx, c.compute, c.compute.ServiceURL("servers", url.PathEscape(id)))
		if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			continue
		}
		if err != nil {
			return nil, explain("reading guest "+id, err)
		}
		guests = append(guests, found.Server)
	}
	return guests, nil
}

// migrationsOf lists those from the host and those to it. At our microversion they come in one page.
func (c *Client) migrationsOf(ctx context.Context, h Host) ([]migration, error) {
	list, err := get[struct{ Migrations []migration }](ctx, c.compute, c.compute.ServiceURL("os-migrations")+"?host="+url.QueryEscape(h.name))
	if err == nil && list.Migrations == nil {
		err = errIncomplete
	}
	if err != nil {
		return nil, explain("listing the host's migrations", err)
	}
	return list.Migrations, nil
}
