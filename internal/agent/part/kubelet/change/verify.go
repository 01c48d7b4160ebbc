package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

const pollInterval = time.Second

// errBlind says that verification could not see the unit, which tells nothing
// about kubelet.
var errBlind = errors.New("systemd does not answer")

// errNodeUnread says that all is well but for the Node, which could not be read.
var errNodeUnread = errors.New("the Node cannot be read")

var errStopped = errors.New("someone stopped kubelet before it was verified, and it stays stopped")

// errAllocatable says that the Node has shown another value than was planned.
var errAllocatable = errors.New("the Node's allocatable")

// expectation is what a verification waits for.
type expectation struct {
	allocatable cpupool.Millicores
	// memory is nil if any will do.
	memory    *kubeletfacts.Memory
	healthURL string
	// replaces is the ID of a kubelet process that does not count, if any.
	replaces string
	// meanwhile, if set, is called at each poll.
	meanwhile func(context.Context)
}

// verifyNew verifies kubelet on the change's config, and then its pods. An outage is no fault
// of the change, but without the Node only the files can show that kubelet was started with it.
func (r *Runner) verifyNew(ctx context.Context, j *Journal) error {
	pods := r.watchPods(j)
	err := r.verify(ctx, j.Restart, expectation{
		allocatable: j.Restart.New.Allocatable, memory: j.Memory, healthURL: j.Restart.NewHealthURL,
		replaces: j.Restart.Old.ID, meanwhile: pods.glance,
	})
	switch {
	case err == nil:
		err = pods.await(ctx)
	case !errors.Is(err, errNodeUnread) || ctx.Err() != nil:
	case !r.isWritten(j):
		err = fmt.Errorf("someone changed kubelet's files during its restart, and %w", err)
	default:
		err = nil
	}
	lost := pods.losses()
	if err != nil && lost != nil {
		return fmt.Errorf("%w; and %w", err, lost)
	}
	return cmp.Or(err, lost)
}

// verify waits until one kubelet process has been up for the settling time and is well.
// A finished job or one passed health check would not do: both can come just
// before a crash.
func (r *Runner) verify(ctx context.Context, restart *Restart, want expectation) error {
	ctx, cancel := context.WithTimeout(ctx, restart.Settle+restart.Timeout)
	defer cancel()
	var first *systemd.Status
	var seen sighting
	for lacking := errBlind; ; {
		var now error
		switch status, err := r.Systemd.Status(ctx, restart.Unit); {
		case err != nil:
			now = fmt.Errorf("%w: %w", errBlind, err)
		case status.Active == "inactive" && !status.Busy:
			return errStopped
		case status.Active == "failed" || status.Sub == "auto-restart":
			return fmt.Errorf("kubelet exited, and %s is %s (%s)", restart.Unit, status.Active, status.Sub)
		case status.Active != "active":
			now = fmt.Errorf("%s is still %s", restart.Unit, status.Active)
		case first != nil && status.MainPID != first.MainPID:
			return fmt.Errorf("kubelet exited, and %s started it again", restart.Unit)
		default:
			first = &status
			seen = r.follow(seen, restart.Unit, want.replaces)
			now = seen.unsettled(restart)
			if now == nil {
				now = r.isWell(ctx, restart, seen.process, want)
			}
		}
		if now == nil && ctx.Err() == nil {
			return nil
		}
		// A call that the deadline cut short says less than the one before it, and so
		// does a Node that cannot be read after it has shown a wrong value.
		saysLess := ctx.Err() != nil || errors.Is(now, errNodeUnread) && errors.Is(lacking, errAllocatable)
		if !saysLess {
			lacking = now
		}
		if want.meanwhile != nil {
			want.meanwhile(ctx)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("after %s, %w", restart.Settle+restart.Timeout, lacking)
		}
	}
}

// sighting is the kubelet process that a verification follows.
type sighting struct {
	// process is nil while none runs. Since is when it was first seen.
	process *distro.Running
	since   time.Time
	// exits counts the processes that came before it.
	exits int
}

// follow starts the settling time anew for each process. Under a supervisor, as in RKE2 and
// k0s, the unit shows nothing of an exit, and one exit while the runtime starts is usual.
func (r *Runner) follow(seen sighting, unit, replaces string) sighting {
	if p := seen.process; p != nil {
		if r.Host.Process(p.PID).ID() == p.ID {
			return seen
		}
		seen = sighting{exits: seen.exits + 1}
	}
	if running := r.running(unit); running != nil && running.ID != replaces {
		seen.process, seen.since = running, time.Now()
	}
	return seen
}

func (s sighting) unsettled(restart *Restart) error {
	switch {
	case s.process != nil && time.Since(s.since) >= max(restart.Settle, pollInterval):
		return nil
	case s.exits > 0:
		return fmt.Errorf("kubelet does not stay up for %s inside %s (exits seen: %d)", restart.Settle, restart.Unit, s.exits)
	case s.process == nil:
		return fmt.Errorf("no new kubelet runs in %s", restart.Unit)
	}
	return errors.New("kubelet has only just started")
}

func (r *Runner) isWell(ctx context.Context, restart *Restart, running *distro.Running, want expectation) error {
	if err := r.health(ctx, want.healthURL); err != nil {
		return fmt.Errorf("kubelet is not healthy: %w", err)
	}
	switch node := r.Link.ReadNode(ctx); {
	case node == nil && r.Link.API != nil && restart.WasReady:
		return errNodeUnread
	case node == nil:
		return nil
	case !kube.IsCurrent(node, r.Host.BootID(), running.Started):
		return errors.New("kubelet has not reported to the API server")
	case kube.Allocatable(node) != want.allocatable && !recounted(node, restart):
		return fmt.Errorf("%w CPU is %s and not %s", errAllocatable, kube.Allocatable(node), want.allocatable)
	case restart.WasReady && !kube.IsReady(node):
		return errors.New("the Node is no longer Ready")
	default:
		return checkMemory(node, want.memory)
	}
}

// checkMemory compares what kubelet keeps from pods, and not what it offers them, because
// that also depends on the huge pages that it has found at its start.
func checkMemory(node *corev1.Node, want *kubeletfacts.Memory) error {
	withheld, isShown := kube.WithheldMemory(node)
	if want == nil || node.Status.Capacity.Memory().IsZero() || isShown && withheld.IsNear(want.Withheld) {
		return nil
	}
	return fmt.Errorf("%w memory is %s and not %s", errAllocatable, ram.Of(node.Status.Allocatable.Memory()), want.Allocatable)
}

// recounted reports whether kubelet found other CPUs than the plan did. That is no
// fault of the change, and the next plan makes up for it.
func recounted(node *corev1.Node, restart *Restart) bool {
	capacity := cpupool.Millicores(node.Status.Capacity.Cpu().MilliValue())
	return capacity != 0 && capacity != restart.Capacity
}

func (r *Runner) health(ctx context.Context, url string) error {
	if url == "" {
		return nil
	}
	return r.Healthy(ctx, url)
}

// GetHealth is Runner.Healthy for a real kubelet.
func GetHealth(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A transport of its own takes no proxy from the environment.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return fmt.Errorf("%s answers %s: %q", url, response.Status, body)
	}
	return nil
}
