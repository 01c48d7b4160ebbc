package responder

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	// maxParallel bounds the Nodes that are looked up in OpenStack at a time.
	maxParallel = 8
	// maxMessage bounds what OpenStack can put into an annotation.
	maxMessage = 1000
)

// consultation is the part of a pass that has OpenStack.
type consultation struct {
	*Responder
	snapshot
	openstack *openstack.Client
	services  []openstack.Service
}

// outcome is what a consultation found.
type outcome struct {
	// answers has one for each Node that asks.
	answers map[string]nodeapi.Answer
	// holding says that a disable of ours may be in place.
	holding bool
	// err is trouble with the cloud as a whole, or with lifting a disable.
	err error
}

// progress is the part of an answer that depends on OpenStack.
type progress struct {
	state   nodeapi.ServiceState
	message string
}

func waiting(cause error) progress { return progress{nodeapi.ServiceWaiting, cause.Error()} }

func (r *Responder) consult(ctx context.Context, s snapshot, old session, cloud v1alpha1.Cloud) (session, outcome) {
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	current := r.renew(ctx, old, s.namespace, cloud)
	if current.err != nil {
		return current, s.unanswered(current.err)
	}
	services, err := current.client.Services(ctx)
	switch {
	case errors.Is(err, openstack.ErrRefused):
		return current.failed(err, r.now()), s.unanswered(err)
	case err != nil:
		return current, s.unanswered(err)
	}
	return current, consultation{r, s, current.client, services}.run(ctx)
}

// unanswered is the outcome if not even the services could be listed.
func (s snapshot) unanswered(cause error) outcome {
	_, noted := s.notedCloud()
	o := outcome{answers: map[string]nodeapi.Answer{}, holding: noted, err: cause}
	for _, node := range s.askers() {
		o.answers[node.Name] = s.answer(node, waiting(cause))
	}
	return o
}

func (s snapshot) answer(node fleet.Node, p progress) nodeapi.Answer {
	answer, _ := s.offer.FirstAnswer(node.Handover)
	answer.Sets, answer.Memory = node.CPUs, node.Memory
	answer.Service, answer.Message = p.state, fmt.Sprintf("%.*s", maxMessage, p.message)
	return answer
}

func (c consultation) run(ctx context.Context) outcome {
	left := c.lift(ctx)
	askers := c.askers()
	found := make([]progress, len(askers))
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for i, node := range askers {
		group.Go(func() error {
			found[i] = c.serve(ctx, node, left)
			return nil
		})
	}
	_ = group.Wait() // No member returns an error.

	o := outcome{answers: map[string]nodeapi.Answer{}, holding: left.kept || len(left.failed) > 0}
	for i, node := range askers {
		o.answers[node.Name] = c.answer(node, found[i])
		o.holding = o.holding || node.Handover.Step.NeedsDisable()
	}
	if hosts := slices.Sorted(maps.Keys(left.failed)); len(hosts) > 0 {
		o.err = left.failed[hosts[0]]
	}
	if !o.holding {
		o.err = c.dropNotes(ctx, c.snapshot)
	}
	return o
}

func (c consultation) serve(ctx context.Context, node fleet.Node, left leftovers) progress {
	switch step := node.Handover.Step; {
	case step == fleet.StepUnknown:
		return waiting(errors.New("the controller does not know this step of a handover; upgrade it to the agent's version"))
	case step.NeedsDisable():
		return c.hold(ctx, node)
	}
	for _, service := range c.services {
		if err := left.failed[service.Host]; err != nil && sameHost(node.Name, service.Host) {
			return waiting(err)
		}
	}
	return progress{state: nodeapi.ServiceReleased}
}

// hold serves the steps during which the service is disabled. Confirmed is kept for the
// steps after a restart: before it, the old process may have the same totals.
func (c consultation) hold(ctx context.Context, node fleet.Node) progress {
	service, err := c.disable(ctx, node)
	if err != nil {
		return waiting(err)
	}
	host, busy := c.checkQuiet(ctx, service)
	step := node.Handover.Step
	// A nova-compute that is down finishes no work, and only a restart can bring it back.
	if step == nodeapi.StepRestart && c.offer.Restarts && (busy == nil || service.Down()) {
		if err := c.restart(ctx, node); err != nil {
			return waiting(err)
		}
	}
	if busy != nil {
		return waiting(busy)
	}
	switch {
	case step == nodeapi.StepDisable && c.offer.Restarts:
		// Up to here the Node has changed nothing, so this is the cheapest place to wait.
		if err := c.rehearseRestart(ctx, node); err != nil {
			return waiting(err)
		}
	case step == nodeapi.StepVerify || step == nodeapi.StepMove:
		if err := c.checkInEffect(ctx, node, service, host); err != nil {
			return progress{nodeapi.ServiceQuiet, err.Error()}
		}
		return progress{state: nodeapi.ServiceConfirmed}
	}
	return progress{state: nodeapi.ServiceQuiet}
}

func (c consultation) checkQuiet(ctx context.Context, service openstack.Service) (openstack.Host, error) {
	const mostNamed = 3
	host, err := c.openstack.Host(ctx, service)
	if err != nil {
		return host, err
	}
	work, err := c.openstack.OpenWork(ctx, host)
	if err != nil || len(work) == 0 {
		return host, err
	}
	if len(work) > mostNamed {
		work = append(work[:mostNamed], fmt.Sprintf("and %d more", len(work)-mostNamed))
	}
	return host, errors.New("work is under way on the host: " + strings.Join(work, "; "))
}

func (c consultation) checkInEffect(ctx context.Context, node fleet.Node, service openstack.Service, host openstack.Host) error {
	if !node.HasCPUs() {
		return errors.New("the Node has no CPU sets to compare Placement with; check the agent there")
	}
	if !service.Up() {
		return errors.New("the compute service is down; see the log of nova-compute")
	}
	comparesMemory := node.SplitsMemory()
	for _, pod := range c.pods[node.Name] {
		switch running, known := handover.Running(pod); {
		case known && running.NovaCPUs != node.CPUs:
			return fmt.Errorf("pod %s still runs with other CPU sets than its Node's", pod.Name)
		case known && running != handover.SettingsFor(pod, node.CPUs, node.Memory):
			return fmt.Errorf("pod %s still runs with other memory settings than its Node's", pod.Name)
		}
		// A pod that is not wired for memory would never report the Node's reserve.
		comparesMemory = comparesMemory && handover.IsMemoryWired(pod.Spec)
	}
	inventory, err := c.openstack.Inventory(ctx, host)
	if err != nil {
		return err
	}
	if dedicated, shared := node.Sizes(); inventory.PCPU != dedicated || inventory.VCPU != shared {
		return fmt.Errorf("the host has %d PCPU and %d VCPU in Placement, and its sets have %d and %d CPUs; if that lasts, look for CPUPinningUnknown in the log of nova-compute", inventory.PCPU, inventory.VCPU, dedicated, shared)
	}
	if comparesMemory && inventory.ReservedMB != node.Memory.ReservedMB {
		return fmt.Errorf("the host has %d MiB of MEMORY_MB reserved in Placement, and its Node asks for %d; if that lasts, remove reserved_host_memory_mb from Nova's own config, and see the log of nova-compute", inventory.ReservedMB, node.Memory.ReservedMB)
	}
	return nil
}
