package novalab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/utils/cpuset"
)

// ErrStopped says that a host's nova-compute is not running.
var ErrStopped = errors.New("nova-compute is not running")

// Command is how nova-compute is started.
type Command struct {
	// Argv is the whole command line, in which an interpreter may come before
	// nova-compute. Without --config-file, Nova reads /etc/nova/nova.conf, and
	// without --config-dir, /etc/nova/nova.conf.d. Paths must be absolute.
	Argv []string
	// Env holds NAME=value.
	Env []string
	// Cgroup is a pod's, from fakenode.PodCgroup, or a unit's.
	Cgroup string
	// Files, unless it is nil, is all that the process sees, by absolute name, as
	// in a container. It is shown under /proc/PID/root. Otherwise the process
	// sees the node's files.
	Files map[string]string
}

// Sets are the cpu_dedicated_set and cpu_shared_set that Nova has parsed. One
// that is not set is empty. If both are, Nova offers every online CPU as VCPU.
type Sets struct {
	Dedicated, Shared cpuset.CPUSet
}

// run is a nova-compute that has started.
type run struct {
	pid       int
	sets      Sets
	updateErr error
}

// StartCompute starts nova-compute, which has made its first resource update
// and is up when this returns. If Nova refuses to start, the error has its
// exception, and the process is gone again.
func (h *Host) StartCompute(ctx context.Context, command Command) error {
	h.lifecycle.Lock()
	defer h.lifecycle.Unlock()
	return h.start(ctx, command)
}

// StopCompute stops nova-compute, if it runs, and leaves the guests alone. The
// service is down at once, where a real cloud would take a minute to notice.
func (h *Host) StopCompute(ctx context.Context) error {
	h.lifecycle.Lock()
	defer h.lifecycle.Unlock()
	return h.stop(ctx)
}

// RestartCompute is StopCompute and then StartCompute.
func (h *Host) RestartCompute(ctx context.Context, command Command) error {
	h.lifecycle.Lock()
	defer h.lifecycle.Unlock()
	if err := h.stop(ctx); err != nil {
		return err
	}
	return h.start(ctx, command)
}

func (h *Host) start(ctx context.Context, command Command) error {
	if h.PID() != 0 {
		return fmt.Errorf("nova-compute is running on %s already", h.name)
	}
	ctx, err := uninterruptible(ctx)
	if err != nil {
		return err
	}
	// The process comes first, so that no file that it reads is younger than it
	// seems to an agent that compares their times.
	h.mu.Lock()
	pid := h.mirror.showCompute(command)
	h.mu.Unlock()

	started, err := h.launch(ctx, command)

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.mirror.kill(pid)
		return fmt.Errorf("nova-compute did not start on %s: %w", h.name, err)
	}
	started.pid = pid
	h.running = &started
	return h.syncLocked(ctx)
}

func (h *Host) launch(ctx context.Context, command Command) (run, error) {
	root, err := os.MkdirTemp(h.scratch, "root")
	if err != nil {
		return run{}, err
	}
	defer os.RemoveAll(root)
	args, err := copyConfig(root, command, h.node.Attach(nil))
	if err != nil {
		return run{}, err
	}
	env := map[string]string{}
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	type report struct {
		Dedicated, Shared []int
		UpdateError       string
	}
	got, err := ask[report](ctx, h.cloud.driver, "start", arguments{Host: h.name, Root: root, Args: args, Env: env})
	if err != nil {
		return run{}, errors.New(strings.ReplaceAll(err.Error(), root, ""))
	}
	sets := Sets{Dedicated: cpuset.New(got.Dedicated...), Shared: cpuset.New(got.Shared...)}
	return run{sets: sets, updateErr: asError(got.UpdateError)}, nil
}

func (h *Host) stop(ctx context.Context) error {
	pid := h.PID()
	if pid == 0 {
		return nil
	}
	ctx, err := uninterruptible(ctx)
	if err != nil {
		return err
	}
	if err := h.cloud.driver.do(ctx, "stop", arguments{Host: h.name}); err != nil {
		return fmt.Errorf("stop nova-compute on %s: %w", h.name, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = nil
	h.mirror.kill(pid)
	return h.syncLocked(ctx)
}

// uninterruptible returns the context for a start or a stop. The driver would
// finish one that the caller gave up, and the mirror would then be wrong.
func uninterruptible(ctx context.Context) (context.Context, error) {
	return context.WithoutCancel(ctx), ctx.Err()
}

// ReplaceFile changes one of Command.Files under the running nova-compute, as kubelet
// does when it refreshes a volume. Nova does not read it again.
func (h *Host) ReplaceFile(name, text string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		return ErrStopped
	}
	h.mirror.replaceFile(h.running.pid, name, text)
	return nil
}

// UpdateResources runs the periodic task that reports to Placement, which never
// runs by itself here. It returns the error that Nova only logs.
func (h *Host) UpdateResources(ctx context.Context) error {
	h.lifecycle.Lock()
	defer h.lifecycle.Unlock()
	if h.PID() == 0 {
		return ErrStopped
	}
	logged, err := ask[string](ctx, h.cloud.driver, "update_resources", arguments{Host: h.name})
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running.updateErr = asError(logged)
	return h.running.updateErr
}

// LastUpdateError returns what the latest resource update logged, be it the one
// at the start, or ErrStopped.
func (h *Host) LastUpdateError() error {
	running, isRunning := h.current()
	if !isRunning {
		return ErrStopped
	}
	return running.updateErr
}

// Sets returns the sets of the running nova-compute, and false if none runs.
func (h *Host) Sets() (Sets, bool) {
	running, isRunning := h.current()
	return running.sets, isRunning
}

// PID returns the PID of the running nova-compute in the mirror, or 0.
func (h *Host) PID() int {
	running, _ := h.current()
	return running.pid
}

func (h *Host) current() (run, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		return run{}, false
	}
	return *h.running, true
}

func asError(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(text)
}
