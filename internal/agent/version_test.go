package agent_test

import (
	"context"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// answerAfter gives the host a kubelet binary that takes this long to tell its version. It returns how often that is asked.
func (r *rig) answerAfter(delay time.Duration, version string) (asked *int) {
	asked = new(0)
	r.equip = func(a *agent.Agent) {
		a.Host.Start = func(ctx context.Context, _ *exec.Cmd) ([]byte, error) {
			*asked++
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(delay):
				return []byte("Kubernetes " + version), nil
			}
		}
	}
	return asked
}

func TestKubeletsBinaryIsAskedOnceARound(t *testing.T) {
	for name, c := range map[string]struct {
		delay time.Duration
		want  kubeletcfg.Version
	}{
		"when it answers":  {time.Second, "v1.34.3"},
		"when it does not": {time.Hour, ""},
	} {
		run(t, name, func(t *testing.T, r *rig) {
			r.systemd.PowerCycle()
			r.cutAPI()
			// On a host that has no state, apply makes a round of planning first.
			r.Write(state.ChangeLock, "")
			asked := r.answerAfter(c.delay, "v1.34.3")
			if result := r.mustApply("kubelet-version="); *asked != 1 || result.After.Version != c.want {
				t.Errorf("it was asked %d times, and the version is %q", *asked, result.After.Version)
			}
			r.wantFile(mainFile, applied)
		})
	}
}

// bootUntilKubeletMayStart runs a daemon for as long as it holds kubelet back, and returns that time.
func (r *rig) bootUntilKubeletMayStart(a *agent.Agent) (held time.Duration) {
	ctx, cancel := context.WithCancel(r.t.Context())
	start := time.Now()
	booted := sync.OnceFunc(func() {
		held = time.Since(start)
		cancel()
	})
	(&agent.Daemon{Agent: a, Files: noEvents{}, Reporter: reporter{booted: booted, reconciled: func(*outcome.Outcome) {}}}).Run(ctx)
	return held
}

func TestASlowBinaryAtBoot(t *testing.T) {
	run(t, "leaves most of the time for the repair of a checkpoint", func(t *testing.T, r *rig) {
		r.mustApply("reserve=strict")
		r.systemd.PowerCycle()
		r.SetOnline("0-10,12-14")
		r.answerAfter(time.Hour, "v1.34.3")
		if held := r.bootUntilKubeletMayStart(r.agent("reserve=strict", "kubelet-version=")); held != 2*time.Second {
			t.Errorf("kubelet was held back for %s", held)
		}
		r.systemd.StartKubelet()
		r.wantRunning("5")
	})
	run(t, "is waited for on a node that knows no earlier version", func(_ *testing.T, r *rig) {
		r.systemd.PowerCycle()
		r.answerAfter(4*time.Second, "v1.34.3")
		r.bootUntilKubeletMayStart(r.agent("reserve=strict", "kubelet-version="))
		r.systemd.StartKubelet()
		r.wantFile(fakenode.Checkpoint, `{"policyName":"static","defaultCpuSet":"1-3,9-11"}`)
	})
}
