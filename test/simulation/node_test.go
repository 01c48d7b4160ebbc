package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	kubeletConfig = kubeletcfg.Header + "cgroupDriver: systemd\n"
	novaFile      = "/etc/nova/nova.conf.d/90-cpu-pools.conf"
	bootUnitLink  = "/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent-rollback.service"
)

// node is a host with a kubelet, perhaps a Nova, and the agent as a daemon.
type node struct {
	fakenode.Host
	world   *world
	name    string
	index   int
	systemd *fakenode.Systemd
	cluster *fakenode.Cluster
	flags   map[string]string
	// settings are in its config, and coming are on their way there.
	settings, coming settings

	isUp     bool
	bootedAt time.Time
	// thisBoot ends with a power cut, by halt.
	thisBoot   context.Context
	halt       context.CancelFunc
	killDaemon context.CancelFunc
	guards     int
	files      chan struct{}
	// unsent is a status that kubelet has yet to get through to the API server.
	unsent *fakenode.Status

	cutOffUntil time.Time
	rewrites    int
	strike      func()
	stepsLeft   int

	workload
	poolsSide
	novaSide
	switchSide
	fenceSide
	memorySide
	defaultsSide
	turnSide
	history
}

func newNode(w *world, index int, first settings) *node {
	n := &node{
		Host:  fakenode.NewLiveHost(w.t, fakenode.Machine{Sockets: 1, NodesPerSocket: 1, CoresPerNode: cpus, Threads: 1}),
		world: w, name: fmt.Sprintf("node-%02d", index), index: index, coming: first, files: make(chan struct{}, 1),
		flags: map[string]string{"kubelet-version": "1.34", "kubelet-health-url": "fake", "resync": "10m", "max-restarts-per-hour": "100", "audit-interval": "24h"},
	}
	n.SkewClock(pick(w, 0, 0, 0, -3*time.Minute, 3*time.Minute))
	if w.oneIn(5) {
		n.flags["override"] = "pods-unknown"
	}
	n.cluster = w.server.AddNode(n.name)
	n.cluster.Before, n.cluster.After = n.beforeCall, n.afterCall
	n.labelCanary()
	n.chooseForm()
	n.installNova()
	n.chooseCounts()
	n.chooseDefaults()
	n.Write("/program", "")
	n.Write("/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent.service", "")
	n.Write(fakenode.KubeletConfig, kubeletConfig)

	n.systemd = fakenode.NewSystemd(n.Host, "kubelet.service", pick(w, "--v=1", "--config-dir=/etc/kubelet.d"))
	n.installSwitch(first)
	n.installCgroups()
	n.installMemory()
	n.findNova(first)
	n.configure(first)
	n.systemd.DiesAfter = pick(w, 0, w.upTo(8*time.Second))
	n.systemd.Report = func(s fakenode.Status) {
		n.podCPUs, n.unsent = offeredBy(n.systemd.Config), &s
		n.sawMemoryLimited(s.Memory)
		n.report()
	}
	n.systemd.Launched = func() { n.startGuard(w.upTo(time.Second)) }
	n.systemd.Before = func(_ context.Context, call string) error {
		n.step()
		if call == "restart" || call == "stop" {
			w.sleep(w.upTo(2 * time.Second))
			n.sawKubeletTouched()
			n.checkCanary()
		}
		return nil
	}
	w.later(time.Second, n.boot)
	return n
}

func (n *node) configure(s settings) {
	n.check()
	n.settings = s
	text := fmt.Sprintf("maxConcurrentRestarts: %d\nreserve: %s\npools: {%s}\n", n.world.budget, n.world.reserve, n.poolsText(s))
	if !n.usesDefaults {
		text += fmt.Sprintf("fence: [%s]\n", n.fencesFor(s))
	}
	maps.DeleteFunc(n.promised, func(fence config.Fence, _ bool) bool { return !n.fencesFor(s).Has(fence) })
	if n.splitsMemory && !n.usesDefaults {
		text += fmt.Sprintf("memory: {platform: %s, default: %s, vm: rest}\n", platformMemory, s.memory)
	}
	if n.world.hasCanary() {
		text += "canary: {nodeLabels: {canary: 'yes'}, soak: 1m}\n"
	}
	if s.fatal {
		text += "role: worker\nkubelet: {common: {cgroupDriver: systemd, tlsCertFile: /missing.pem}}\n"
	}
	if s.invalid {
		text += "kubeReserved: [\n"
	}
	n.configText = text
	n.Write(config.DefaultPath, text)
	n.filesChanged()
}

func (n *node) report() {
	if n.unsent != nil && n.reachesAPI() {
		status := *n.unsent
		n.unsent = nil
		n.cluster.Report(status)
	}
}

func (n *node) status() nodeapi.Status { return nodeapi.ParseStatus(n.cluster.Object.Annotations) }

// boot runs the units in systemd's order: the guard's, the agent's, and then kubelet and Nova.
func (n *node) boot() {
	w := n.world
	n.thisBoot, n.halt = context.WithCancel(w.ctx)
	n.isUp, n.bootedAt = true, time.Now()
	n.register()
	n.bootSwitch()
	n.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.Get("tlsCertFile").Value != "" }
	if boot := n.thisBoot; n.Attach(nil).IsLink(bootUnitLink) {
		n.guards++
		err := n.newAgent(boot, false).Guard(boot, true)
		n.guards--
		if boot.Err() != nil {
			return
		}
		w.tell(n.name, "boot guard", fmt.Sprint(err))
		n.startGuard(time.Second + w.upTo(time.Second))
	}
	n.startDaemon()
	boot := n.thisBoot
	w.after(100*time.Millisecond+w.upTo(100*time.Millisecond), func() {
		if boot.Err() == nil {
			n.systemd.StartKubelet()
			n.startCompute()
			n.check()
		}
	})
}

// newAgent returns a process that can do nothing once ctx has ended. Only a pod's daemon has a credential of its own.
func (n *node) newAgent(ctx context.Context, isDaemon bool) *agent.Agent {
	h := n.Attach(func(step, name string) error {
		if ctx.Err() == nil {
			n.step()
		}
		n.isStale = n.isStale || step == "rename" && name == state.Path
		n.hasWrittenFence = n.hasWrittenFence || step == "rename" && name == podsDropIn
		return ctx.Err()
	})
	log := slog.New(slog.DiscardHandler)
	if *trace {
		log = slog.New(slog.NewTextHandler(os.Stdout, nil)).With("node", n.name, "daemon", isDaemon)
	}
	loader, api := &config.Loader{Host: h}, kube.API(n.cluster)
	if isDaemon {
		loader.Given = maps.Clone(n.flags)
	}
	if isDaemon && !n.isUnit {
		loader.Given["kubeconfig"], api = "/daemonset.conf", fakenode.Coordinator{Cluster: n.cluster}
	}
	a := agent.New(loader, log)
	a.Program, a.Parser = "/program", &n.world.parser
	a.Systemd = fakenode.SystemdWithCompute{Systemd: n.systemd, RestartCompute: n.restartUnit}
	a.Libvirt = nova.Libvirt{Ping: n.libvirt.Ping, Move: n.libvirt.Move, Redefine: n.moveGuest}
	if n.vswitch != nil {
		a.Switch = n.vswitch
	}
	a.Connect = func(kube.Credentials) (kube.API, string, error) { return api, n.name, nil }
	a.Healthy = func(context.Context, string) error { return nil }
	return a
}

func (n *node) startDaemon() {
	w := n.world
	if !n.isUp || n.killDaemon != nil {
		return
	}
	ctx, kill := context.WithCancel(n.thisBoot)
	n.killDaemon = kill
	d := &agent.Daemon{Agent: n.newAgent(ctx, true), Reporter: n, Files: n, Jitter: func(d time.Duration) time.Duration { return d + w.upTo(d) }}
	delay := w.upTo(50 * time.Millisecond)
	w.running.Go(func() {
		if w.sleep(delay); ctx.Err() == nil {
			d.Run(ctx)
		}
	})
}

// startGuard runs it as systemd does: again and again, until it succeeds or its program is gone.
func (n *node) startGuard(delay time.Duration) {
	w, ctx := n.world, n.thisBoot
	n.guards++
	w.running.Go(func() {
		for w.sleep(delay); ctx.Err() == nil && n.Attach(nil).Exists(state.GuardProgram); w.sleep(10 * time.Second) {
			patches := n.cluster.Patches
			err := n.newAgent(ctx, false).Guard(ctx, false)
			if ctx.Err() == nil && n.killDaemon == nil && n.cluster.Patches > patches {
				w.tell(n.name, "guard acts", fmt.Sprint(err))
			}
			if err == nil {
				break
			}
		}
		if w.ctx.Err() == nil {
			n.guards--
			n.check()
		}
	})
}

// Booted implements agent.Reporter.
func (n *node) Booted() {}

// Audited implements agent.Reporter.
func (n *node) Audited(*audit.Report) {}

// Reconciled implements agent.Reporter.
func (n *node) Reconciled(o *outcome.Outcome, _ time.Duration) {
	n.world.counts["round"]++
	if o.Status != n.lastStatus {
		n.lastStatus = o.Status
		n.world.tell(n.name, "status", fmt.Sprintf("%s %.110s", o.Status.State, o.Status.Reason))
	}
	if o.Findings.Has("canary-failed") {
		n.world.counts["canary holds"]++
	}
	n.checkApplied(o)
	n.noteIsolation(o)
	n.mindCompute(o)
}

func (n *node) filesChanged() {
	select {
	case n.files <- struct{}{}:
	default:
	}
}

// Follow implements agent.Watcher.
func (n *node) Follow(_, _ []string) bool { return false }

// Close implements agent.Watcher.
func (n *node) Close() {}

// Wait implements agent.Watcher. It always takes some time, in which whoever woke it goes back to sleep.
func (n *node) Wait(ctx context.Context, delay, debounce time.Duration, nodeChanged <-chan struct{}) (filesChanged bool) {
	pause := debounce + time.Duration(n.index)
	select {
	case <-n.files:
		filesChanged = true
	default:
		select {
		case <-ctx.Done():
			return false
		case <-n.files:
			filesChanged = true
		case <-nodeChanged:
		case <-time.After(delay):
		}
	}
	n.world.sleep(pause)
	select {
	case <-nodeChanged:
	default:
	}
	return filesChanged
}
