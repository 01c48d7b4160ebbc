package agent

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func (s *session) runner() *change.Runner {
	return &change.Runner{
		Host: s.Host, Store: s.store, Systemd: s.Systemd, Node: s.readNode, Healthy: s.Healthy, Program: s.Program, Log: s.Log,
		Unguarded:     slices.Contains(s.config.Override, "guard-failed"),
		DespiteHealth: slices.Contains(s.config.Override, "kubelet-unhealthy"),
	}
}

// carryOut passes the gates that a plan cannot see, and makes the change.
func (s *session) carryOut(ctx context.Context, in *plan.Input, p *plan.Plan) error {
	if err := s.setback.pending(p.Attempt); err != nil {
		return err
	}
	runner := s.runner()
	j := &state.Journal{Revision: p.Revision(), Attempt: p.Attempt, Files: slices.Clone(p.Files), Checkpoint: p.Checkpoint, Applied: p.Applied, Owned: p.Owned}
	if p.Restarts(s.config) {
		j.Restart = s.restartOf(in, p)
		if err := runner.Preflight(ctx, j.Restart); err != nil {
			return err
		}
		if err := s.takeTurn(ctx, in, p); err != nil {
			return err
		}
		if err := s.cordon(ctx, in, p); err != nil {
			return s.failed(p, err)
		}
	} else if p.RestartRequired {
		j.Unverified = s.wayBack(p)
	}
	if err := runner.Apply(ctx, j); err != nil {
		return s.failed(p, err)
	}
	if p.Repair {
		s.store.Repairs = append(state.LastHour(s.store.Repairs, time.Now()), time.Now())
	}
	if s.result.Written = append(s.result.Written, p.Files...); j.Restart != nil {
		s.result.Restart = RestartVerified
	}
	// Warnings about the change itself would be gone from the next plan.
	s.result.add(p.Findings...)
	return nil
}

// setback keeps the daemon from trying again at once, as its own writes would
// otherwise wake it to do.
type setback struct {
	attempt string
	cause   error
	pause   time.Duration
	until   time.Time
}

func (b setback) pending(attempt string) error {
	if b.attempt == attempt && time.Now().Before(b.until) {
		return b.cause
	}
	return nil
}

// failed notes a change that was begun in vain. One that was rolled back is in
// the state instead.
func (s *session) failed(p *plan.Plan, cause error) error {
	if s.store.Failed == nil || s.store.Failed.Attempt != p.Attempt {
		pause := 5 * time.Second
		if s.setback.attempt == p.Attempt {
			pause = min(2*s.setback.pause, 5*time.Minute)
		}
		s.setback = setback{attempt: p.Attempt, cause: cause, pause: pause, until: time.Now().Add(pause)}
	}
	return cause
}

func (s *session) restartOf(in *plan.Input, p *plan.Plan) *state.Restart {
	k := in.Kubelet
	return &state.Restart{
		Unit: k.Unit, BootID: in.BootID, Old: *p.Running, New: p.Want, Capacity: cpupool.Count(p.Topology.Online),
		OldAllocatable: p.Current.CPU().Allocatable(p.Topology.Online),
		OldHealthURL:   s.healthURL(p.Current), NewHealthURL: s.healthURL(p.Next),
		NodeName: s.nodeName, Kubeconfig: k.PathFlag("kubeconfig"), WasReady: kube.IsReady(in.Node),
		Settle: s.config.Settle, Timeout: s.config.VerifyTimeout,
	}
}

// healthURL returns "" where the port is off, or is not that of this machine.
func (s *session) healthURL(c *kubeletcfg.Config) string {
	port := cmp.Or(c.Get("healthzPort").Value, "10248")
	if s.config.KubeletHealthURL != "" || !s.Host.Live || port == "0" {
		return s.config.KubeletHealthURL
	}
	address := c.Get("healthzBindAddress").Value
	if ip := net.ParseIP(address); ip == nil || ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(address, port) + "/healthz"
}

// cordon keeps pods from slipping in while their room shrinks, as it also does in
// the rollback of a growth, and then checks once more that none has. Publishing lifts it.
func (s *session) cordon(ctx context.Context, in *plan.Input, p *plan.Plan) error {
	from := p.Running.Runtime
	if from.Allocatable == p.Want.Allocatable && from.PodCPUs == p.Want.PodCPUs && p.Checkpoint == nil || s.node == nil {
		return nil
	}
	patch := kube.NewPatch(s.node)
	patch.Cordon(true)
	if err := s.patch(ctx, patch); err != nil {
		return finding.Error("cordon-failed", "cannot cordon the Node for the length of the change: "+err.Error(),
			"The daemon tries again. The credential needs to patch its Node.")
	}
	s.cordoned = !patch.IsEmpty()
	s.observeWorkload(ctx, in, p)
	if refusals := plan.Make(in).Findings.Errors(); len(refusals) > 0 {
		return refusals[0]
	}
	return nil
}

// recoverChange deals with a change that was left open, and reports whether
// the way is clear for another.
func (s *session) recoverChange(ctx context.Context) bool {
	runner, j := s.runner(), s.store.Journal
	err := runner.RecoverAtBoot()
	if err == nil && s.offline && s.store.Journal != nil {
		err = finding.Error("change-unfinished", "a change was left open", "The daemon deals with it next.")
	} else if err == nil {
		if j != nil && j.Restart != nil {
			k, _ := s.discover()
			c := s.credentials(k)
			c.NodeName = cmp.Or(c.NodeName, j.Restart.NodeName)
			if c.Kubeconfig == "" && s.Host.Live && !s.Host.InPod {
				c.Kubeconfig = j.Restart.Kubeconfig
			}
			s.dial(c)
		}
		err = runner.Recover(ctx)
	}
	if err != nil {
		s.result.fail(err)
	}
	return err == nil
}
