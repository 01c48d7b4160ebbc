package agent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Nodes hold these hashes. Another revision would rewrite every Node's status, and
// another attempt would retry every change that was rolled back.
func TestStoredHashesNeverChange(t *testing.T) {
	for _, c := range []struct{ settings, revision, attempt string }{
		{"", "b14b57d1b74e", "fd176936086e"},
		{"kube-reserved=2", "4f07d96f15c8", "306bc1a0c6b4"},
		{"reserve=cpuset", "e008accafda4", "302c88984021"},
		{"reserve=strict", "686bb53404ae", "d5382cbeabf2"},
		{"reserve=strict kubelet-version=1.32", "686bb53404ae", "d5382cbeabf2"},
		{"role=worker", "74778093220b", "e5bf422e7ac2"},
		{"role=worker reserve=strict", "f1c518eb61d9", "7b3747d6859b"},
	} {
		run(t, c.settings, func(t *testing.T, r *rig) {
			r.Write(config.DefaultPath, "kubelet: {common: {maxPods: 50}}")
			old := r.systemd.Config
			r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return fmt.Sprint(c.CPU()) != fmt.Sprint(old.CPU()) }
			r.wantFinding(r.apply(strings.Fields(c.settings)...), "rolled-back")
			var stored state.State
			check(t, json.Unmarshal([]byte(r.Read(state.Path)), &stored))
			if got := stored.Failed; got.Revision != c.revision || got.Attempt != c.attempt {
				t.Errorf("revision %s and attempt %s, want %s and %s", got.Revision, got.Attempt, c.revision, c.attempt)
			}
		})
	}
}

// restore makes the rig the node that a file of testdata/released holds.
func (r *rig) restore(name string) {
	archive, err := txtar.ParseFile("testdata/released/415915a/" + name + ".txtar")
	check(r.t, err)
	var pid int
	var slots []coordinationv1.Lease
	for _, f := range archive.Files {
		switch f.Name {
		case "kubelet.pid":
			check(r.t, json.Unmarshal(f.Data, &pid))
		case "node.json":
			check(r.t, json.Unmarshal(f.Data, &r.cluster.Object))
		case "leases.json":
			check(r.t, json.Unmarshal(f.Data, &slots))
		default:
			r.Write(f.Name, string(f.Data))
		}
	}
	for _, slot := range slots {
		slot.ResourceVersion = "0"
		r.cluster.Server.Leases[slot.Name] = slot
	}
	// On those nodes, a process's start time was its PID.
	r.systemd.Adopt(pid, pid)
	r.mayLease = true
}

func TestReplacingTheReleasedAgent(t *testing.T) {
	for name, want := range map[string]nodeapi.State{
		"settled": nodeapi.Applied, "settled-strict": nodeapi.Applied, "settled-whole-file": nodeapi.Applied, "rolled-back": nodeapi.RolledBack,
	} {
		run(t, name+": nothing is restarted or retried", func(t *testing.T, r *rig) {
			r.restore(name)
			slots, status := fmt.Sprint(r.cluster.Server.Leases), nodeapi.ParseStatus(r.cluster.Object.Annotations)
			r.apply()
			r.apply()
			r.wantState(want)
			r.wantStarts(0)
			if now := nodeapi.ParseStatus(r.cluster.Object.Annotations); now.Reason != status.Reason || now.Revision != status.Revision {
				t.Errorf("the status went from %+v to %+v", status, now)
			}
			// The one patch adds the details that the released agent did not give.
			if r.cluster.Patches != 1 || len(r.cluster.Events) > 0 || fmt.Sprint(r.cluster.Server.Leases) != slots {
				t.Errorf("%d patches, the Events %v and the Leases %v", r.cluster.Patches, r.cluster.Events, r.cluster.Server.Leases)
			}
		})
		run(t, name+": revert restores the first file", func(t *testing.T, r *rig) {
			r.restore(name)
			r.must(r.agent().Revert(t.Context()))
			r.wantFile(mainFile, original)
			r.wantRunning("15")
			r.wantNoSlot()
		})
	}
	run(t, "mending the input ends its halt", func(_ *testing.T, r *rig) {
		r.restore("rolled-back")
		r.Write(config.DefaultPath, "{}")
		r.mustApply()
		r.wantNoSlot()
		r.wantStarts(0)
	})
	run(t, "also if this agent ran on the node before it", func(_ *testing.T, r *rig) {
		r.restore("rolled-back")
		r.Write(state.TurnPath, `{"version": 1}`)
		r.Write(config.DefaultPath, "{}")
		r.mustApply()
		r.wantNoSlot()
	})
	inFleet(t, "it would find this agent's halt", func(t *testing.T, r *rig) {
		if r.apply(fatal); !strings.Contains(r.Read(state.Path), `"slotNamespace"`) {
			t.Error("the state does not say where the slot is")
		}
	})
	run(t, "an open change is verified, and its slot and cordon go", func(_ *testing.T, r *rig) {
		r.restore("open-journal")
		r.mustApply()
		r.wantRunning("8")
		r.wantStarts(0)
		r.wantNoSlot()
		r.wantCordon(false)
	})
	run(t, "or it is rolled back, and halts the rollout", func(_ *testing.T, r *rig) {
		r.restore("open-journal")
		r.systemd.StopKubelet()
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.CPU().SystemReserved == 7000 }
		r.systemd.StartKubelet()
		r.wantFinding(r.apply(), "rolled-back")
		r.wantRunning("6")
		r.wantHalt()
		r.wantCordon(false)
	})
}
