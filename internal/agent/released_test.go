package agent_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/irq"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	v1 "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state/v1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/stored"
)

// Nodes hold these hashes, and another would retry every change that was rolled back.
func TestStoredAttemptsNeverChange(t *testing.T) {
	for settings, attempt := range map[string]string{
		"":                                    "fd176936086e",
		"kube-reserved=2":                     "306bc1a0c6b4",
		"reserve=cpuset":                      "302c88984021",
		"reserve=strict":                      "d5382cbeabf2",
		"reserve=strict kubelet-version=1.32": "d5382cbeabf2",
		"role=worker":                         "e5bf422e7ac2",
		"role=worker reserve=strict":          "7b3747d6859b",
	} {
		run(t, settings, func(t *testing.T, r *rig) {
			if strings.Contains(settings, "role") {
				r.Write(config.DefaultPath, "kubelet: {common: {maxPods: 50}}")
			}
			old := r.systemd.Config
			r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return fmt.Sprint(c.CPU()) != fmt.Sprint(old.CPU()) }
			r.wantFinding(r.apply(strings.Fields(settings)...), "rolled-back")
			if got := stored.Of(t, r.Host).Parts.Kubelet.Failed.Attempt; got != attempt {
				t.Errorf("got %s, want %s", got, attempt)
			}
		})
	}
}

// atRest are the nodes on which an upgrade has nothing to do, with their states.
var atRest = map[string]nodeapi.State{
	"415915a/settled": nodeapi.Applied, "415915a/settled-strict": nodeapi.Applied, "415915a/settled-whole-file": nodeapi.Applied,
	"415915a/rolled-back": nodeapi.RolledBack,
	"dd3152d/settled":     nodeapi.Applied, "dd3152d/settled-whole-file": nodeapi.Applied,
	"dd3152d/rolled-back": nodeapi.RolledBack, "dd3152d/unverified": nodeapi.Pending,
}

const initDropIn = "/etc/systemd/system/init.scope.d/90-kubelet-cpu-agent.conf"

// restoreAtRest is restore with PID 1's drop-in, which no release wrote, on a node that has the host fence.
func (r *rig) restoreAtRest(name string) restored {
	n := r.restore(name)
	if services := r.Read("/etc/systemd/system/system.slice.d/90-kubelet-cpu-agent.conf"); services != "" {
		r.Write(initDropIn, strings.Replace(services, "[Slice]", "[Scope]", 1))
	}
	return n
}

func TestAnUpgradeAtRest(t *testing.T) {
	run(t, "the host fence gains only PID 1's drop-in", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/settled")
		if changes := r.must(n.again()).Changes(); len(changes) != 1 || changes[0].Path != initDropIn {
			t.Errorf("it has changed %v", changes)
		}
		r.wantStarts(0)
		r.wantState(nodeapi.Applied)
	})
	for name, want := range atRest {
		run(t, name+": nothing is restarted or retried", func(t *testing.T, r *rig) {
			n := r.restoreAtRest(name)
			slots, status := fmt.Sprint(r.cluster.Server.Leases), r.report().Status
			r.fault = func(step, name string) error {
				if !strings.HasPrefix(name, state.Dir) {
					t.Errorf("%s of %s", step, name)
				}
				return nil
			}
			n.again()
			r.wantMigrated()
			r.fault = func(step, name string) error { t.Errorf("a second round does a %s of %s", step, name); return nil }
			n.again()
			r.wantState(want)
			r.wantStarts(0)
			if now := r.report().Status; now.Reason != status.Reason || now.Revision != status.Revision || now.Isolation != status.Isolation {
				t.Errorf("the status went from %+v to %+v", status, now)
			}
			// One patch may add what the released agent did not say.
			if r.cluster.Patches > 1 || len(r.cluster.Events) > 0 || fmt.Sprint(r.cluster.Server.Leases) != slots {
				t.Errorf("%d patches, the Events %v and the Leases %v", r.cluster.Patches, r.cluster.Events, r.cluster.Server.Leases)
			}
		})
		run(t, name+": plan and observing write nothing", func(t *testing.T, r *rig) {
			n := r.restoreAtRest(name)
			r.fault = func(step, name string) error { t.Errorf("%s of %s", step, name); return nil }
			if o := r.agent(n.settings...).Plan(t.Context()); len(o.Steps) > 0 {
				t.Errorf("it would %v", o.Steps)
			}
			r.apply(append(n.settings, "observe=true")...)
		})
		run(t, name+": revert restores the first file", func(t *testing.T, r *rig) {
			n := r.restore(name)
			r.must(r.agent(append(n.settings, "restart=auto")...).Revert(t.Context()))
			r.wantFile(mainFile, original)
			if n.nova == nil {
				r.wantFile(novaFile, "")
			}
			r.wantRunning("15")
			r.wantNoSlot()
			if left := r.Files(state.Dir); len(left) > 0 {
				t.Errorf("left: %v", slices.Sorted(maps.Keys(left)))
			}
			if n.fences != nil {
				n.fences.wantFences(allOfR, allOfR)
			}
		})
	}
	for _, name := range []string{"415915a/rolled-back", "dd3152d/rolled-back"} {
		run(t, name+": mending the input ends the halt", func(_ *testing.T, r *rig) {
			r.restore(name)
			r.Write(config.DefaultPath, map[bool]string{true: "{}", false: splitSmall}[strings.HasPrefix(name, "415915a")])
			r.mustApply()
			r.wantNoSlot()
			r.wantStarts(0)
		})
	}
	run(t, "a rollback keeps the revision that it was recorded with", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/rolled-back")
		n.again()
		r.setRecord("parts.kubelet.failed.revision", `"earlier"`)
		if got := n.again().Status.Revision; got != "earlier" {
			t.Errorf("the revision is %s", got)
		}
	})
	run(t, "a Nova without a RAM ratio is not restarted for one", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/settled")
		r.Remove(fakenode.NovaConf)
		starts := n.nova.compute.Starts
		r.wantFinding(r.must(n.again()), "memory-promised-twice", "ram_allocation_ratio")
		if r.wantState(nodeapi.Pending); n.nova.compute.Starts != starts {
			t.Error("nova-compute was restarted")
		}
		r.Write(config.DefaultFacts, poolsLessDedicated)
		r.must(n.again())
		r.wantState(nodeapi.Applied)
	})
	run(t, "a template that has changed meanwhile is a new revision", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/settled-whole-file")
		before := r.report().Revision
		r.Write(config.DefaultPath, splitSmall+"\nkubelet: {common: {maxPods: 60}}")
		r.must(n.again())
		if r.wantStarts(1); r.report().Revision == before {
			t.Errorf("the revision is still %s", before)
		}
	})
}

// underWay are the nodes whose agent was killed in the middle of a change, each with how that must end.
var underWay = map[string]func(restored){
	"415915a/open-journal": func(n restored) {
		n.wantRunning("8")
		n.wantStarts(0)
		n.wantState(nodeapi.Applied)
		n.wantNoSlot()
	},
	"dd3152d/open-journal": func(n restored) {
		n.wantMemory(24 * ram.GiB)
		n.wantStarts(0)
		n.wantState(nodeapi.Applied)
		n.wantNoSlot()
	},
	"dd3152d/handover-disablingservice": handedOver,
	"dd3152d/handover-restartingnova":   handedOver,
	"dd3152d/handover-verifyingnova":    handedOver,
	"dd3152d/handover-movingcpus":       handedOver,
	"dd3152d/handover-enablingservice":  handedOver,
	"dd3152d/handover-undone": func(n restored) {
		n.nova.wantSets(setsBoth)
		n.nova.wantSplit(16*ram.GiB, reserveSmall)
		n.nova.wantHalt("nova-compute did not start")
	},
	"dd3152d/moving-fence": func(n restored) {
		n.fences.wantFences("2-4,10-12", "0,2-4,8,10-12")
		n.wantIsolation("pods,host,irq")
		n.wantStarts(0)
	},
}

func handedOver(n restored) {
	n.nova.wantDone(setsLessDedicated, "8")
	n.nova.wantSplit(24*ram.GiB, reserveLarge)
}

func TestAnUpgradeDuringAChange(t *testing.T) {
	for name, wantEnd := range underWay {
		run(t, name, func(_ *testing.T, r *rig) {
			n := r.restore(name)
			if n.nova != nil {
				n.nova.meanwhile = n.nova.checkPromises
			}
			n.again()
			wantEnd(n)
			r.wantClosed(false)
			r.wantMigrated()
		})
	}
	run(t, "an armed guard is joined by one that can read the new state", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/open-journal")
		r.Write(state.GuardProgram, "the released program")
		var program, record string
		r.systemd.Launched = func() { program, record = r.Read(state.GuardProgram), r.Read(state.Path) }
		released := r.Read(state.Path)
		n.again()
		if program == "" || program == "the released program" || record != released {
			t.Errorf("the new guard did not start before the migration: its program was %q, and the state %s", program, record)
		}
	})
	run(t, "415915a: a change that fails is rolled back, and halts the rollout", func(_ *testing.T, r *rig) {
		r.restore("415915a/open-journal")
		r.systemd.StopKubelet()
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.CPU().SystemReserved == 7000 }
		r.systemd.StartKubelet()
		r.wantFinding(r.apply(), "rolled-back")
		r.wantRunning("6")
		r.wantHalt()
		r.wantClosed(false)
	})
	run(t, "dd3152d: the pods and the limits of its journal still count", func(_ *testing.T, r *rig) {
		r.restore("dd3152d/open-journal")
		r.rejectFirstPod()
		r.UseMemory(census.PodsSlice, 20*ram.GiB)
		r.wantFinding(r.apply(), "rollback-waits", "ns/web", "than the 16Gi that the old config limits them to")
		r.UseMemory(census.PodsSlice, ram.GiB)
		r.wantFinding(r.apply(), "rolled-back")
		r.wantMemory(16 * ram.GiB)
	})
}

// TestAMigrationSurvivesAPowerCut cuts the power at each write, up to the first that is not the migration's own.
func TestAMigrationSurvivesAPowerCut(t *testing.T) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(atRest)), slices.Sorted(maps.Keys(underWay))) {
		for at, isOver := 0, false; !isOver; at++ {
			for _, isFlushed := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					isOver = newRig(t).cutMigration(name, at, isFlushed)
				})
			}
		}
	}
}

// cutMigration reports whether the migration was over before the cut.
func (r *rig) cutMigration(name string, at int, isFlushed bool) (isOver bool) {
	r.restore(name)
	h := r.Attach(nil)
	before := wholeState(r.t, h)
	steps := 0
	r.fault = func(string, string) error {
		if steps++; steps > at {
			panic(errKilled)
		}
		return nil
	}
	process(func() {
		store, _ := openAll(r.t, r.Attach(r.fault))
		check(r.t, store.AllowWrites(func() error { return nil }))
		check(r.t, store.Save())
		isOver = true
	})
	r.Memory.CutPower(func() bool { return isFlushed })
	if diff := gocmp.Diff(before, wholeState(r.t, h)); diff != "" {
		r.t.Errorf("%s, cut at write %d (-before +after):\n%s", name, at, diff)
	}
	if isOver {
		r.wantMigrated()
	}
	return isOver
}

type records struct {
	Document   state.Document
	Kubelet    *kubelet.Record
	Nova       *nova.Record
	Pods, Host *fence.Record
	IRQ        *irq.Record
}

func openAll(t *testing.T, h *host.Host) (*state.Store, records) {
	store, err := state.Open(h)
	check(t, err)
	all := records{Document: store.Document}
	all.Kubelet, _ = state.OpenPart[kubelet.Record](store, "kubelet")
	all.Nova, _ = state.OpenPart[nova.Record](store, "nova")
	all.Pods, _ = state.OpenPart[fence.Record](store, "pods-fence")
	all.Host, _ = state.OpenPart[fence.Record](store, "host-fence")
	all.IRQ, _ = state.OpenPart[irq.Record](store, "irq-fence")
	if len(store.Faults) > 0 {
		t.Fatal(store.Faults)
	}
	return store, all
}

func wholeState(t *testing.T, h *host.Host) string {
	_, all := openAll(t, h)
	data, err := json.MarshalIndent([]any{all, all.Pods.Kept, all.Host.Kept, all.IRQ.Steered}, "", " ")
	check(t, err)
	return string(data)
}

// Each value in the released files must be somewhere in what the agent makes of them.
func TestAMigrationLosesNoValue(t *testing.T) {
	// These only tied the files to each other.
	ties := []string{"version", "change", "bootID"}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(atRest)), slices.Sorted(maps.Keys(underWay))) {
		run(t, name, func(t *testing.T, r *rig) {
			r.restore(name)
			migrated := wholeState(t, r.Attach(nil))
			for file, text := range r.Files(state.Dir) {
				if file != state.Path && !v1.IsSideFile(path.Base(file)) {
					continue
				}
				text = withoutUnusedSplits(text, r.Read(state.Path))
				// This listed the credentials that had to take turns, which is now all of them.
				text = regexp.MustCompile(`"coordinators": \[[^\]]*\]`).ReplaceAllString(text, "")
				for _, pair := range regexp.MustCompile(`(?m)^\s*(?:"(\w+)": )?("(?:[^"\\]|\\.)+"|\d+|true),?$`).FindAllStringSubmatch(text, -1) {
					key := strings.NewReplacer("slotNamespace", "namespace", "step", "handover").Replace(pair[1])
					if !slices.Contains(ties, key) && !strings.Contains(migrated, strings.TrimPrefix(fmt.Sprintf("%q: %s", key, pair[2]), `"": `)) {
						t.Errorf("%s has lost %s", file, strings.TrimSpace(pair[0]))
					}
				}
			}
		})
	}
}

// withoutUnusedSplits drops those of revisions that no stored layout has, which nothing could look up.
func withoutUnusedSplits(text, stateFile string) string {
	split := regexp.MustCompile(`"(\w{12})": \{[^}]*\}`)
	return split.ReplaceAllStringFunc(text, func(entry string) string {
		layout := regexp.MustCompile(`"revision": "` + split.FindStringSubmatch(entry)[1] + `",\s*"source"`)
		if !layout.MatchString(stateFile) {
			return ""
		}
		return entry
	})
}
