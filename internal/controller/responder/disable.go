package responder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
)

// reasonPrefix marks a disable as ours. Other clusters and namespaces may share the cloud,
// and without the UID each would take the others' disables for leftovers of its own.
func (s snapshot) reasonPrefix() string { return fmt.Sprintf("kubelet-cpu-agent[%s]: ", s.uid) }

func (s snapshot) isOurs(service openstack.Service) bool {
	return service.Disabled() && strings.HasPrefix(service.Reason, s.reasonPrefix())
}

// isNeeded asks for no pod and no unique name: the pod is away during its restart, and a
// Node that joins must not end another's disable.
func (s snapshot) isNeeded(service openstack.Service) bool {
	return slices.ContainsFunc(s.fleet.HandingOver(), func(node fleet.Node) bool {
		step := node.Handover.Step
		return (step.NeedsDisable() || step == fleet.StepUnknown) && sameHost(node.Name, service.Host)
	})
}

// runsHere reports whether the service may be that of one of the namespace's pods.
func (s snapshot) runsHere(service openstack.Service) bool {
	for node := range s.pods {
		if sameHost(node, service.Host) {
			return true
		}
	}
	return false
}

// leftovers is what remains of our disables after a sweep.
type leftovers struct {
	// kept says that some are still needed.
	kept bool
	// failed says, by host, why one may remain although it is not needed.
	failed map[string]error
}

// lift ends each disable of ours that no Node needs.
func (c consultation) lift(ctx context.Context) leftovers {
	left := leftovers{failed: map[string]error{}}
	_, noted := c.notedCloud()
	for _, service := range c.services {
		switch {
		case noted && isUnknown(service) && c.runsHere(service):
			left.failed[service.Host] = errUnknown(service)
		case !c.isOurs(service):
		case c.isNeeded(service):
			left.kept = true
		default:
			log.FromContext(ctx).Info("Enabling the compute service", "namespace", c.namespace, "host", service.Host)
			if err := c.openstack.Enable(ctx, service); err != nil {
				left.failed[service.Host] = err
			}
		}
	}
	return left
}

// disable returns the Node's service if that was disabled already, by us or by anyone.
func (c consultation) disable(ctx context.Context, node fleet.Node) (openstack.Service, error) {
	service, err := serviceOf(node.Name, c.fleet, c.services)
	switch {
	case err != nil:
		return service, err
	case isUnknown(service):
		return service, errUnknown(service)
	case service.Disabled() && !c.isOurs(service):
		return service, nil
	}
	// A disable that is in place is noted again, since kubectl replace drops the note.
	if err := c.note(ctx, c.snapshot, node.Name); err != nil || service.Disabled() {
		return service, err
	}
	log.FromContext(ctx).Info("Disabling the compute service", "namespace", c.namespace, "host", service.Host)
	if err := c.openstack.Disable(ctx, service, c.reasonPrefix()+"its CPU sets are changing; it is enabled again afterwards"); err != nil {
		return service, err
	}
	// The next pass sees a build that the scheduler was placing in this very moment.
	return service, errors.New("the compute service has just been disabled")
}

func isUnknown(service openstack.Service) bool { return !service.Enabled() && !service.Disabled() }

func errUnknown(service openstack.Service) error {
	return fmt.Errorf("the status of the compute service of %q is unknown to Nova; check the database of its cell", service.Host)
}
