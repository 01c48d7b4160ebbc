package change

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unit"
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
var errAllocatable = errors.New("the Node's allocatable CPU is")

// verifyNew verifies kubelet on the change's config. An outage is no fault of the change,
// but without the Node only the files can show that kubelet was started with it.
func (r *Runner) verifyNew(ctx context.Context, j *state.Journal) error {
	err := r.verify(ctx, j.Restart, j.Restart.New.Allocatable, j.Restart.NewHealthURL)
	switch {
	case !errors.Is(err, errNodeUnread) || ctx.Err() != nil:
		return err
	case !r.isWritten(j):
		return fmt.Errorf("someone changed kubelet's files during its restart, and %w", err)
	}
	return nil
}

// verify waits until one process has been up for the settling time and is well.
// A finished job or one passed health check would not do: both can come just
// before a crash.
func (r *Runner) verify(ctx context.Context, restart *state.Restart, want cpupool.Millicores, healthURL string) error {
	ctx, cancel := context.WithTimeout(ctx, restart.Settle+restart.Timeout)
	defer cancel()
	var first unit.Status
	var since time.Time
	var running *distro.Running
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
		case since.IsZero():
			first, since, now = status, time.Now(), errors.New("kubelet has only just started")
		case status.MainPID != first.MainPID:
			return fmt.Errorf("kubelet exited, and %s started it again", restart.Unit)
		case time.Since(since) < restart.Settle:
			now = lacking
		default:
			if running == nil {
				running = r.running(restart.Unit)
			}
			if now = r.isWell(ctx, restart, running, want, healthURL); now == nil && ctx.Err() == nil {
				return nil
			}
		}
		// A call that the deadline cut short says less than the one before it, and so
		// does a Node that cannot be read after it has shown a wrong value.
		saysLess := ctx.Err() != nil || errors.Is(now, errNodeUnread) && errors.Is(lacking, errAllocatable)
		if !saysLess {
			lacking = now
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("after %s, %w", restart.Settle+restart.Timeout, lacking)
		case <-time.After(pollInterval):
		}
	}
}

func (r *Runner) isWell(ctx context.Context, restart *state.Restart, running *distro.Running, want cpupool.Millicores, healthURL string) error {
	if err := r.health(ctx, healthURL); err != nil {
		return fmt.Errorf("kubelet is not healthy: %w", err)
	}
	if running == nil {
		return fmt.Errorf("no kubelet runs in %s", restart.Unit)
	}
	switch node := r.Link.ReadNode(ctx); {
	case node == nil && r.Link.API != nil && restart.WasReady:
		return errNodeUnread
	case node == nil:
		return nil
	case !kube.IsCurrent(node, r.Host.BootID(), running.Started):
		return errors.New("kubelet has not reported to the API server")
	case kube.Allocatable(node) != want && !recounted(node, restart):
		return fmt.Errorf("%w %s and not %s", errAllocatable, kube.Allocatable(node), want)
	case restart.WasReady && !kube.IsReady(node):
		return errors.New("the Node is no longer Ready")
	}
	return nil
}

// recounted reports whether kubelet found other CPUs than the plan did. That is no
// fault of the change, and the next plan makes up for it.
func recounted(node *corev1.Node, restart *state.Restart) bool {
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
