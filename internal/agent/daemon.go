package agent

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/watch"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const (
	// bootTime is how long the agent may keep kubelet from starting.
	bootTime   = 8 * time.Second
	firstRetry = time.Second
)

// Reporter hears what the daemon does.
type Reporter interface {
	// Booted says that kubelet may start. It can be called more than once, and
	// from any goroutine.
	Booted()
	Reconciled(r *Result, took time.Duration)
	Audited(r *audit.Report)
}

// Daemon reconciles whenever an input changes.
type Daemon struct {
	Agent    *Agent
	Reporter Reporter

	// deadline is when the round under way counts as hung, in Unix seconds.
	deadline atomic.Int64
	unlock   func()
	// good is the last config that could be read.
	good     *config.Config
	logged   *Result
	audited  time.Time
	watching Cluster
	unwatch  context.CancelFunc
}

// Alive reports whether the daemon is idle, or within the time that a round can take.
func (d *Daemon) Alive() bool {
	deadline := d.deadline.Load()
	return deadline == 0 || time.Now().Unix() < deadline
}

// Run returns when ctx ends. A change that is under way then is left to the guard:
// systemd orders kubelet's start after the agent's stop, so waiting would deadlock.
func (d *Daemon) Run(ctx context.Context) {
	late := time.AfterFunc(bootTime, d.Reporter.Booted)
	d.boot(ctx)
	late.Stop()
	d.Reporter.Booted()

	files := watch.New(d.Agent.Host, d.Agent.Log)
	defer files.Close()
	defer d.release()
	nodeChanged := make(chan struct{}, 1)
	for retry := firstRetry; ctx.Err() == nil; {
		start := time.Now()
		r := d.round(ctx, false)
		if ctx.Err() != nil {
			break
		}
		d.log(r)
		d.Reporter.Reconciled(r, time.Since(start))
		d.audit(r)
		d.watchNode(ctx, nodeChanged)

		delay := r.Config.Resync
		switch due := time.Until(d.Agent.turn.at); {
		case files.Follow(r.hostFiles, r.localFiles):
			// A file may have changed before it was watched.
			delay = r.Config.Debounce
		case due > 0:
			delay = min(delay, due)
		case r.again || r.Findings.Has("locked"):
			delay, retry = wait.Jitter(min(retry, delay/2), 1), min(2*retry, delay)
		default:
			retry = firstRetry
		}
		if files.Wait(ctx, delay, r.Config.Debounce, nodeChanged) {
			retry = firstRetry
		}
	}
}

// boot writes what kubelet should start with, without systemd or the API server.
func (d *Daemon) boot(ctx context.Context) {
	if k, _ := distro.Discover(d.Agent.Host, d.Agent.Host.Processes(), ""); k.Running == nil {
		d.log(d.round(ctx, true))
	}
}

func (d *Daemon) round(ctx context.Context, atBoot bool) *Result {
	s := d.Agent.begin(plan.Daemon)
	s.offline = atBoot
	d.keepGoodSettings(s)
	c := s.config
	// A round can wait out a restart, a verification, and the same again.
	d.deadline.Store(time.Now().Add(8*(c.VerifyTimeout+c.Settle) + 2*time.Minute).Unix())
	defer d.deadline.Store(0)
	if c.Observe {
		d.release()
	} else if d.unlock == nil {
		var ok bool
		if d.unlock, ok = s.lock(ctx, state.DaemonLock, 0); !ok {
			return s.result
		}
	}
	s.reconcile(ctx, false)
	return s.result
}

// keepGoodSettings lets the daemon go on after a bad edit of its config.
func (d *Daemon) keepGoodSettings(s *session) {
	switch {
	case len(s.faults) == 0:
		d.good = s.config
	case d.good != nil:
		f := s.faults[0]
		s.result.add(finding.Warning(f.Code, f.Message+"; the last good settings stay in force", f.Remedy))
		s.config, s.result.Config, s.faults = d.good, d.good, nil
	}
}

func (d *Daemon) release() {
	if d.unlock != nil {
		d.unlock()
		d.unlock = nil
	}
}

// log says each thing once, so that an idle daemon is silent.
func (d *Daemon) log(r *Result) {
	log, last := d.Agent.Log, cmp.Or(d.logged, &Result{})
	for _, f := range r.Findings {
		if slices.Contains(last.Findings, f) {
			continue
		}
		if f.Severity == finding.SeverityError {
			log.Error(f.Message, "code", f.Code, "remedy", f.Remedy)
		} else {
			log.Warn(f.Message, "code", f.Code, "remedy", f.Remedy)
		}
	}
	if r.Status != last.Status {
		log.Info("status", "state", r.Status.State, "reason", r.Status.Reason, "revision", r.Status.Revision)
	}
	d.logged = &Result{Findings: r.Findings, Status: r.Status}
}

func (d *Daemon) audit(r *Result) {
	if p := r.Final; p != nil && p.Layout != nil && (r.Restart != "" || time.Since(d.audited) >= r.Config.AuditInterval) {
		d.audited = time.Now()
		d.Reporter.Audited(audit.Check(d.Agent.Host, p.Topology, p.Layout.Pools))
	}
}

// watchNode follows the Node through whichever connection the agent now has.
func (d *Daemon) watchNode(ctx context.Context, changed chan<- struct{}) {
	cluster := d.Agent.connection.cluster
	if cluster == d.watching {
		return
	}
	if d.unwatch != nil {
		d.unwatch()
	}
	if d.watching = cluster; cluster == nil {
		return
	}
	ctx, d.unwatch = context.WithCancel(ctx)
	go cluster.Watch(ctx, func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
}
