package agent

import (
	"context"
	"math"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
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
	Reconciled(o *outcome.Outcome, took time.Duration)
	Audited(r *audit.Report)
}

// Watcher is a host.Watcher.
type Watcher interface {
	Follow(hostFiles, localFiles []string) (added bool)
	Wait(ctx context.Context, delay, debounce time.Duration, node <-chan struct{}) (filesChanged bool)
	Close()
}

// Daemon reconciles whenever an input changes.
type Daemon struct {
	Agent    *Agent
	Reporter Reporter
	// Files and Jitter are nil for the kernel's file events and a random delay of up to double.
	Files  Watcher
	Jitter func(time.Duration) time.Duration

	// deadline is when the round under way counts as hung, in Unix seconds.
	deadline atomic.Int64
	unlock   func()
	// good is the last config that could be read.
	good     *config.Config
	logged   outcome.Outcome
	audited  time.Time
	watching kube.API
	unwatch  context.CancelFunc
	kit      *rescueKit
	// speaksForNode says that the Node's status is this daemon's, and not another agent's.
	speaksForNode bool
}

// Alive reports whether the daemon is idle, or within the time that a round can take.
func (d *Daemon) Alive() bool {
	deadline := d.deadline.Load()
	return deadline == 0 || time.Now().Unix() < deadline
}

// Run returns when ctx ends. A change that is under way then is left to the guard:
// systemd orders kubelet's start after the agent's stop, so waiting would deadlock.
func (d *Daemon) Run(ctx context.Context) {
	defer d.release()
	late := time.AfterFunc(bootTime, d.Reporter.Booted)
	d.boot(ctx)
	late.Stop()
	d.Reporter.Booted()

	if d.Files == nil {
		d.Files = host.NewWatcher(d.Agent.Host, d.Agent.Log)
	}
	if d.Jitter == nil {
		d.Jitter = func(delay time.Duration) time.Duration { return wait.Jitter(delay, 1) }
	}
	defer d.Files.Close()
	nodeChanged := make(chan struct{}, 1)
	// The retries come later with each round in a row that has left work undone.
	fresh := wait.Backoff{Duration: firstRetry, Factor: 2, Cap: 24 * time.Hour, Steps: math.MaxInt}
	for retries := fresh; ctx.Err() == nil; {
		start := time.Now()
		r, o := d.round(ctx, false)
		if ctx.Err() != nil {
			break
		}
		d.log(o)
		d.Reporter.Reconciled(o, time.Since(start))
		d.audit(ctx, r, o)
		d.watchNode(ctx, nodeChanged)

		delay := r.settings.Resync
		switch {
		case d.Files.Follow(r.files()):
			// A file may have changed before it was watched.
			delay = r.settings.Debounce
		case r.isWaiting || o.Handover.ID != "":
			delay, retries = min(delay, pollInterval), fresh
		case r.isBehind:
			delay = d.Jitter(min(retries.Step(), delay/2))
		default:
			retries = fresh
		}
		if r.lookAgain > 0 {
			delay = min(delay, r.lookAgain)
		}
		if d.Files.Wait(ctx, delay, r.settings.Debounce, nodeChanged) {
			retries = fresh
		}
	}
}

// SignOff tells the Node that nobody keeps its status current any more. It is for after Run.
func (d *Daemon) SignOff(ctx context.Context) error {
	api := d.Agent.memory.connection.api
	if api == nil || !d.speaksForNode {
		return nil
	}
	return rollout.Publisher{Link: &kube.Link{API: api}}.SignOff(ctx)
}

// files returns the names that the round's result depends on: the host's, and this machine's.
func (r *round) files() (onHost, local []string) {
	onHost = append([]string{config.PauseFile, config.DefaultPath}, r.watch...)
	if path.IsAbs(r.facts.Path) {
		onHost = append(onHost, r.facts.Path)
	} else if r.facts.Path != "" {
		local = append(local, r.facts.Path)
	}
	if r.Settings.Path != "" {
		local = append(local, r.Settings.Path, r.Settings.ProposalPath())
	} else {
		onHost = append(onHost, r.Settings.ProposalPath())
	}
	if r.store != nil && r.store.Node.Paused {
		// This is where resume lifts the Node's pause while the API server is away.
		onHost = append(onHost, state.Path)
	}
	return onHost, local
}

// boot writes what kubelet should start with, without systemd or the API server.
func (d *Daemon) boot(ctx context.Context) {
	if running, unseen := distro.FindRunning(d.Agent.Host, ""); running == nil && unseen == nil {
		_, o := d.round(ctx, true)
		d.log(o)
	}
}

func (d *Daemon) round(ctx context.Context, atBoot bool) (*round, *outcome.Outcome) {
	in := d.readInput()
	in.unattended, in.booting = true, atBoot
	r, c := d.Agent.newRound(in), in.settings
	// A round can wait out a restart of kubelet, a verification, the same again, the restart of another part's service, and the pods.
	d.deadline.Store(time.Now().Add(12*(c.VerifyTimeout+c.Settle) + 2*time.Minute).Unix())
	defer d.deadline.Store(0)
	if c.Observe {
		d.release()
		o := r.reconcile(ctx)
		d.speaksForNode = r.speaksForNode
		return r, o
	}
	if d.unlock == nil {
		unlock, fault := d.Agent.lock(ctx, state.DaemonLock, 0)
		d.unlock, d.speaksForNode = unlock, fault == nil
		if fault != nil {
			return r, r.lockedOut(*fault)
		}
	}
	r.isDaemons = true
	if atBoot {
		return r, r.reconcile(ctx)
	}
	return r, d.reconcileWithKit(ctx, r)
}

// reconcileWithKit equips the host for a rescue before the round, which may be what calls for one.
func (d *Daemon) reconcileWithKit(ctx context.Context, r *round) *outcome.Outcome {
	if d.kit == nil {
		d.kit = &rescueKit{Settings: d.Agent.Settings, Program: d.Agent.Program, Version: d.Agent.Version}
	}
	var inForce *config.Config
	if r.settingsFault == nil && !r.settings.IsBlank {
		inForce = r.settings
	}
	if err := d.kit.Keep(inForce); err != nil {
		r.notes = append(r.notes, code.RescueFailed.Warning("commands on the host may lack the daemon's config or its program: "+err.Error(),
			"Free some space in "+state.Dir+". The daemon tries again."))
	}
	r.hasProgramCopy = d.kit.hasProgram
	o := r.reconcile(ctx)
	if o.Observed {
		// If this fails, so does the next round's Keep, or nothing but these warnings is lost.
		_ = d.kit.Note(o.Warnings)
	}
	return o
}

// readInput goes on with the last good settings while the config is invalid, or
// is missing or empty, as it is for a moment when someone replaces it.
func (d *Daemon) readInput() input {
	loader := d.Agent.Settings
	c, err := loader.Load()
	hasFile := func(c *config.Config) bool { return c != nil && c.Path != "" && !c.IsBlank }
	if err == nil && hasFile(d.good) && !hasFile(c) {
		err = loader.Lost(c)
	}
	if err == nil {
		d.good = c
	}
	// The defaults were good only as long as there was no file that says otherwise.
	if err == nil || !hasFile(d.good) {
		return d.Agent.inputFor(c, err)
	}
	in := d.Agent.inputFor(d.good, nil)
	f := code.SettingsInvalid.From(err, "")
	in.rejected, in.rejectedID = &f, c.RejectedID
	in.notes = finding.List{finding.Warning(f.Code, f.Message+"; the last good settings stay in force", f.Remedy)}
	return in
}

func (d *Daemon) release() {
	if d.unlock != nil {
		d.unlock()
		d.unlock = nil
	}
}

// log says each thing once, so that an idle daemon is silent.
func (d *Daemon) log(o *outcome.Outcome) {
	log := d.Agent.Log
	for _, f := range o.Findings {
		if slices.Contains(d.logged.Findings, f) {
			continue
		}
		switch {
		case code.IsRoutine(finding.List{f}):
			log.Info(f.Message, "code", f.Code)
		case code.ClassOf(f) == code.Wait || code.ClassOf(f) == code.Pause:
			log.Info(f.Message, "code", f.Code, "remedy", f.Remedy)
		case f.Severity == finding.SeverityError:
			log.Error(f.Message, "code", f.Code, "remedy", f.Remedy)
		default:
			log.Warn(f.Message, "code", f.Code, "remedy", f.Remedy)
		}
	}
	if o.Status != d.logged.Status {
		log.Info("status", "state", o.Status.State, "reason", o.Status.Reason, "revision", o.Status.Revision)
	}
	d.logged = outcome.Outcome{Findings: o.Findings, Status: o.Status}
}

func (d *Daemon) audit(ctx context.Context, r *round, o *outcome.Outcome) {
	if o.Layout != nil && (o.Restart != "" || len(o.Steps) > 0 || time.Since(d.audited) >= o.Settings.AuditInterval) {
		d.audited = time.Now()
		d.Reporter.Audited(r.audit(ctx, o.Topology, o.Layout))
	}
}

// watchNode follows the Node through whichever connection the agent now has.
func (d *Daemon) watchNode(ctx context.Context, changed chan<- struct{}) {
	api := d.Agent.memory.connection.api
	if api == d.watching {
		return
	}
	if d.unwatch != nil {
		d.unwatch()
	}
	d.watching = api
	if api == nil {
		return
	}
	ctx, d.unwatch = context.WithCancel(ctx)
	go api.Watch(ctx, func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
}
