package novalab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

// Status is a guest's status in the compute API.
type Status string

// The statuses that the methods here can lead to.
const (
	Building         Status = "BUILD"
	Active           Status = "ACTIVE"
	ShutOff          Status = "SHUTOFF"
	ShelvedOffloaded Status = "SHELVED_OFFLOADED"
	Error            Status = "ERROR"
	Deleted          Status = "DELETED"
)

// Fault is Nova's reason for putting a guest in ERROR.
type Fault string

// ErrNoValidHost matches, with errors.Is, the scheduler's refusal.
const ErrNoValidHost Fault = "No valid host was found"

func (f Fault) Error() string { return string(f) }

// Is reports whether this fault begins with the other, since Nova adds details.
func (f Fault) Is(other error) bool {
	prefix, isFault := other.(Fault)
	return isFault && strings.HasPrefix(string(f), string(prefix))
}

// faultOf returns nil in the moment between a guest's ERROR and the record of its cause.
func faultOf(server *servers.Server) error {
	if server.Fault.Message == "" {
		return nil
	}
	return Fault(server.Fault.Message)
}

// State is what the compute API says of a guest.
type State struct {
	Status Status
	// Task is the task_state, and "" if Nova is doing nothing to the guest.
	Task string
	// Host is "" for a guest that is on none.
	Host string
}

// Guest is a server. Its methods return once Nova has finished, and the mirror
// shows the result. Most of them need nova-compute to be running.
type Guest struct {
	UUID string
	host *Host
}

// Stop shuts the guest off. It stays defined.
func (g *Guest) Stop(ctx context.Context) error {
	return g.follow(ctx, servers.Stop(ctx, g.host.cloud.compute, g.UUID).Err, ShutOff)
}

// Start starts a guest that is shut off.
func (g *Guest) Start(ctx context.Context) error {
	return g.follow(ctx, servers.Start(ctx, g.host.cloud.compute, g.UUID).Err, Active)
}

// HardReboot has Nova write the definition anew and start another process.
func (g *Guest) HardReboot(ctx context.Context) error {
	return g.follow(ctx, servers.Reboot(ctx, g.host.cloud.compute, g.UUID, servers.RebootOpts{Type: servers.HardReboot}).Err, Active)
}

// Shelve shelves the guest and offloads it, after which it holds nothing on the host.
func (g *Guest) Shelve(ctx context.Context) error {
	return g.follow(ctx, servers.Shelve(ctx, g.host.cloud.compute, g.UUID).Err, ShelvedOffloaded)
}

// Unshelve brings the guest back to its host, through the scheduler.
func (g *Guest) Unshelve(ctx context.Context) error {
	// gophercloud's Unshelve cannot name a host.
	compute := g.host.cloud.compute
	action := map[string]map[string]string{"unshelve": {"host": g.host.name}}
	response, err := compute.Post(ctx, compute.ServiceURL("servers", g.UUID, "action"), action, nil, nil)
	if err == nil {
		err = response.Body.Close()
	}
	return g.follow(ctx, err, Active)
}

// Delete deletes the guest.
func (g *Guest) Delete(ctx context.Context) error {
	return g.follow(ctx, servers.Delete(ctx, g.host.cloud.compute, g.UUID).Err, Deleted)
}

// RewriteAllocation writes the guest's allocation in Placement anew, as the first step of every migration and resize does.
func (g *Guest) RewriteAllocation(ctx context.Context) error {
	// In this version, an allocation is written as it is read.
	placement := *g.host.cloud.placement
	placement.Microversion = "1.28"
	address := placement.ServiceURL("allocations", g.UUID)
	var allocation json.RawMessage
	read, err := placement.Get(ctx, address, &allocation, nil)
	if err != nil {
		return err
	}
	defer read.Body.Close()
	written, err := placement.Put(ctx, address, allocation, nil, &gophercloud.RequestOpts{OkCodes: []int{http.StatusNoContent}})
	if err != nil {
		return err
	}
	return written.Body.Close()
}

// State returns the guest's state.
func (g *Guest) State(ctx context.Context) (State, error) {
	server, err := g.server(ctx)
	if err != nil {
		return State{}, err
	}
	return State{Status: Status(server.Status), Task: server.TaskState, Host: server.Host}, nil
}

// Affinity returns where the guest's definition puts its threads.
func (g *Guest) Affinity(ctx context.Context) (Affinity, error) {
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	domains, err := g.host.domains(ctx)
	if err != nil {
		return Affinity{}, err
	}
	d, isDefined := domains[g.UUID]
	if !isDefined {
		return Affinity{}, fmt.Errorf("guest %s is not defined on %s", g.UUID, g.host.name)
	}
	return d.affinity(g.host.mirror.online), nil
}

func (g *Guest) server(ctx context.Context) (*servers.Server, error) {
	server, err := servers.Get(ctx, g.host.cloud.compute, g.UUID).Extract()
	if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		return &servers.Server{Status: string(Deleted)}, nil
	}
	if err != nil {
		return nil, err
	}
	// Nova ends these two tasks before it has freed what the guest holds.
	switch status := Status(server.Status); {
	case status == Deleted:
		server.TaskState = "deleting"
	case status == ShelvedOffloaded && server.Host != "":
		server.TaskState = cmp.Or(server.TaskState, "shelving_offloading")
	}
	return server, nil
}

// follow waits for the end of an action, unless the API refused it.
func (g *Guest) follow(ctx context.Context, refusal error, want Status) error {
	if refusal != nil {
		return fmt.Errorf("guest %s: %w", g.UUID, refusal)
	}
	return g.settle(ctx, want)
}

// settle waits until Nova is doing nothing to the guest, and checks its status.
func (g *Guest) settle(ctx context.Context, want Status) error {
	err := await(ctx, fmt.Sprintf("guest %s to be %s", g.UUID, want), func(ctx context.Context) (bool, error) {
		server, err := g.server(ctx)
		if err != nil {
			return false, err
		}
		switch status := Status(server.Status); {
		case server.TaskState != "" || status == Building:
			return false, nil
		case status == want:
			return true, nil
		case status == Error:
			return false, faultOf(server)
		default:
			return false, fmt.Errorf("it ended as %s", status)
		}
	})
	return g.host.synced(ctx, err)
}
