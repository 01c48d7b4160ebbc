package fakenode

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Kubelet's files.
const (
	KubeletConfig = "/var/lib/kubelet/config.yaml"
	Checkpoint    = "/var/lib/kubelet/cpu_manager_state"
)

// FatalKubeReserved passes every check, and then the fake kubelet dies of it.
const FatalKubeReserved = "666m"

// Systemd is a host's systemd with a kubelet under it. Its unit allows five
// starts, and a kubelet that dies uses them up at once.
type Systemd struct {
	Host Host
	Unit string
	Args kubeletcfg.Args
	// Before, if set, can fail or delay each call.
	Before func(ctx context.Context, call string) error
	// Report, if set, hears of each kubelet that comes up.
	Report func(Status)
	// DiesOf, if set, decides instead of FatalKubeReserved.
	DiesOf func(*kubeletcfg.Config) bool
	// DiesAfter is how long such a kubelet first seems well, and even reports.
	DiesAfter time.Duration
	// Launched, if set, hears of each guard that is started.
	Launched func()

	// Cgroups is nil before UseCgroups.
	Cgroups *Cgroups
	// Config is what kubelet runs with, and nil while it does not run.
	Config *kubeletcfg.Config
	// Starts counts the times that kubelet was started, and Guards the guards.
	Starts, Guards int

	pid    int
	failed bool
}

// Status is what a kubelet reports when it has come up.
type Status struct {
	Capacity, Allocatable cpupool.Millicores
	BootID                string
	Time                  time.Time
	Memory                MemoryStatus
}

// NewSystemd writes the unit of a kubelet that has these flags beside --config.
func NewSystemd(h Host, name string, flags ...string) *Systemd {
	s := &Systemd{Host: h, Unit: name, pid: 100}
	s.Args = append(kubeletcfg.Args{"--config=" + KubeletConfig, "--kubeconfig=/etc/kubernetes/kubelet.conf"}, flags...)
	h.Write("/etc/default/kubelet", "FLAGS="+strings.Join(s.Args, " ")+"\n")
	h.Write("/etc/systemd/system/"+name, "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet $FLAGS\n")
	s.PowerCycle()
	return s
}

// PowerCycle ends all processes and begins a new boot, with kubelet not yet started.
func (s *Systemd) PowerCycle() {
	s.Host.boot()
	s.Config, s.failed, s.Guards = nil, false, 0
	if s.Cgroups != nil {
		s.Cgroups.Boot()
	}
}

// StopKubelet is systemctl stop.
func (s *Systemd) StopKubelet() {
	s.Host.Kill(s.pid)
	s.Config = nil
}

// OnDisk returns the config that kubelet would start with, and whether it would load.
func (s *Systemd) OnDisk() (*kubeletcfg.Config, bool) {
	sources := kubeletcfg.Sources{Args: s.Args, Main: &kubeletcfg.File{Path: KubeletConfig, Data: []byte(s.Host.Read(KubeletConfig))}}
	if dir := s.Args.Value("config-dir"); dir != "" {
		for name, text := range s.Host.Files(dir) {
			if path.Ext(name) == ".conf" {
				sources.DropIns = append(sources.DropIns, kubeletcfg.File{Path: name, Data: []byte(text)})
			}
		}
	}
	c, found := kubeletcfg.Load(sources)
	return c, len(found.Errors()) == 0
}

// StartKubelet is systemctl restart.
func (s *Systemd) StartKubelet() {
	s.StopKubelet()
	s.Starts, s.failed = s.Starts+1, true
	topology, err := cpupool.ReadTopology(s.Host.Attach(nil).FS())
	s.Host.must(err)
	c, loads := s.OnDisk()
	cpu := c.CPU()
	if !loads || !cpu.Reserved.IsSubsetOf(topology.Online) || !s.Host.startMemoryManager(c) {
		return
	}
	switch text := s.Host.Read(Checkpoint); {
	case text != "":
		if checkpoint, err := kubeletcfg.ParseCheckpoint([]byte(text)); err != nil || checkpoint.Conflict(cpu, topology.Online) != nil {
			return
		}
	case cpu.Strict:
		s.Host.Write(Checkpoint, fmt.Sprintf(`{"policyName":"static","defaultCpuSet":"%s"}`, topology.Online.Difference(cpu.Reserved)))
	case cpu.Static:
		s.Host.Write(Checkpoint, fmt.Sprintf(`{"policyName":"static","defaultCpuSet":"%s"}`, topology.Online))
	default:
		s.Host.Write(Checkpoint, `{"policyName":"none","defaultCpuSet":""}`)
	}
	doomed := s.DiesOf != nil && s.DiesOf(c) || cpu.KubeReserved.String() == FatalKubeReserved
	if doomed && s.DiesAfter == 0 {
		return
	}
	s.run(c, topology, Process{PID: s.pid + 1})
	if doomed {
		time.AfterFunc(s.DiesAfter, func() {
			if s.Config == c {
				s.StopKubelet()
				s.failed = true
			}
		})
	}
}

// Adopt makes it so that a kubelet has run with the present files since these ticks.
func (s *Systemd) Adopt(pid, ticks int) {
	s.StopKubelet()
	topology, err := cpupool.ReadTopology(s.Host.Attach(nil).FS())
	s.Host.must(err)
	c, _ := s.OnDisk()
	s.run(c, topology, Process{PID: pid, Ticks: ticks})
}

func (s *Systemd) run(c *kubeletcfg.Config, topology *cpupool.Topology, p Process) {
	p.Cgroup = cmp.Or(c.Get("kubeletCgroups").Value, "/system.slice/"+s.Unit)
	p.Argv = append([]string{"/usr/bin/kubelet"}, s.Args...)
	s.Config, s.failed, s.pid = c, false, p.PID
	s.Host.Spawn(p)
	if s.Cgroups != nil {
		s.Cgroups.startKubelet()
	}
	if r := s.Host.ram; r.hugePages() > 0 && c.LimitsPods() {
		s.Host.limitMemory(census.PodsSlice, r.Total-r.reserved(c))
	}
	if s.Report != nil {
		s.Report(Status{cpupool.Count(topology.Online), c.CPU().Allocatable(topology.Online), s.Host.BootID(), s.Host.Now(), s.Host.ram.status(c)})
	}
}

func (s *Systemd) call(ctx context.Context, name string, do func()) error {
	if s.Before != nil {
		if err := s.Before(ctx, name); err != nil {
			return err
		}
	}
	if ctx.Err() == nil {
		do()
	}
	return ctx.Err()
}

// Status implements agent.Systemd.
func (s *Systemd) Status(ctx context.Context, _ string) (systemd.Status, error) {
	status := systemd.Status{Active: "inactive", Sub: "dead"}
	err := s.call(ctx, "status", func() {
		if s.Config != nil {
			status = systemd.Status{Active: "active", Sub: "running", MainPID: uint32(s.pid)}
		} else if s.failed {
			status = systemd.Status{Active: "failed", Sub: "failed"}
		}
	})
	return status, err
}

// Services implements agent.Systemd. It has always just reloaded the units' files.
func (s *Systemd) Services(ctx context.Context, names ...string) ([]systemd.Service, error) {
	var services []systemd.Service
	err := s.call(ctx, "services", func() {
		for _, name := range names {
			service, err := systemd.ReadService(s.Host.Attach(nil), name)
			if name == s.Unit && s.Config != nil {
				service.MainPID = uint32(s.pid)
			}
			if err == nil && len(service.Files) > 0 {
				services = append(services, service)
			}
		}
	})
	return services, err
}

// ResetFailed implements agent.Systemd.
func (s *Systemd) ResetFailed(ctx context.Context, _ string) error {
	return s.call(ctx, "reset-failed", func() { s.failed = false })
}

// Restart implements agent.Systemd.
func (s *Systemd) Restart(ctx context.Context, name string) error {
	if s.failed {
		return fmt.Errorf("%w: %s has used up its starts", systemd.ErrFailed, name)
	}
	return s.call(ctx, "restart", s.StartKubelet)
}

// Stop implements agent.Systemd.
func (s *Systemd) Stop(ctx context.Context, _ string) error {
	return s.call(ctx, "stop", s.StopKubelet)
}

// SetMemoryMax implements agent.Systemd, for a slice at the top.
func (s *Systemd) SetMemoryMax(ctx context.Context, unit string, bytes int64) error {
	return s.call(ctx, "set-property", func() { s.Host.limitMemory("/"+unit, ram.Bytes(bytes)) })
}

// Launch implements agent.Systemd. The test runs the guard itself.
func (s *Systemd) Launch(ctx context.Context, _, _ string, _ []string) error {
	return s.call(ctx, "launch", func() {
		s.Guards++
		if s.Launched != nil {
			s.Launched()
		}
	})
}

// Close implements agent.Systemd.
func (s *Systemd) Close() {}
