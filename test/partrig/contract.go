package partrig

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// Contract checks what the loop relies on in every part. The part must have work to do for Pools, and
// may have more for WiderPools. Evidence names the files from which it tells what it holds.
func Contract[R any](t *testing.T, subject Subject[R], evidence ...string) {
	run(t, "observing writes nothing", subject, func(_ *testing.T, r *rig[R]) {
		for _, pools := range []string{Pools, WiderPools} {
			r.SetPools(pools)
			r.wantOnlyReads(false)
			r.wantOnlyReads(true)
			r.settle(false)
		}
	})
	run(t, "a second run has no steps", subject, func(t *testing.T, r *rig[R]) {
		for _, pools := range []string{Pools, WiderPools} {
			r.SetPools(pools)
			if first, second := r.settle(false), r.settle(false); first == 0 && pools == Pools || second > 0 {
				t.Errorf("for %s, the first run takes %d steps and the second %d", pools, first, second)
			}
		}
	})
	run(t, "revert restores", subject, func(t *testing.T, r *rig[R]) {
		before := r.configuration()
		r.settle(false)
		r.SetPools(WiderPools)
		r.settle(false)
		if cmp.Equal(before, r.configuration()) {
			t.Fatal("the part has changed nothing")
		}
		r.settle(true)
		if diff := cmp.Diff(before, r.configuration()); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
		// The loop erases the records last, once every part is reverted. Until then they must leave nothing under way.
		if s := r.part.Standing(r.record); len(s.Isolation) > 0 || s.Open != nil || s.KeepsTurn {
			t.Errorf("its record still says %+v", s)
		}
	})
	for _, name := range evidence {
		run(t, "without "+name+" it frees nothing", subject, func(t *testing.T, r *rig[R]) {
			r.settle(false)
			r.Hide(name)
			s, observed, _ := r.look(false)
			if claim := observed.Holds(); claim.Unseen == nil && !claim.CPUs.Equals(s.Topology.Present) {
				t.Errorf("it is sure to hold only CPUs %s", claim.CPUs)
			}
		})
	}
}

// wantOnlyReads asks the part all that the loop asks, but takes no step.
func (r *rig[R]) wantOnlyReads(isRevert bool) {
	r.beforeWrite = func(step, name string) error { r.t.Errorf("it does a %s of %s", step, name); return nil }
	defer func() { r.beforeWrite = nil }()
	effects := func() string { return fmt.Sprint(r.saves, r.Systemd.Starts, r.Cluster.Patches, r.Cgroups.Properties) }
	before := effects()
	_, observed, _ := r.look(isRevert)
	observed.Holds()
	observed.Ongoing()
	observed.Status()
	if after := effects(); after != before {
		r.t.Errorf("its saves, restarts, patches and properties went from %s to %s", before, after)
	}
}

// configuration returns what a part may change: files, interrupts, and where the cgroups and the kernel's threads run.
func (r *rig[R]) configuration() map[string]string {
	files := r.Files("/etc", fakenode.KubeletConfig, "/proc/irq", census.WorkAffinityFile, "/sys/fs/cgroup")
	for name, text := range files {
		// The kernel cannot clear cpuset.cpus, and adds a line end to what is written.
		if files[name] = strings.TrimSpace(text); name == config.DefaultFacts || path.Base(name) == "cpuset.cpus" {
			delete(files, name)
		}
	}
	for _, pid := range strings.Fields(r.Read("/sys/fs/cgroup/cgroup.procs")) {
		files[pid] = r.Read("/proc/" + pid + "/status")
	}
	for name, text := range r.Files("/proc") {
		if path.Base(name) == "oom_score_adj" {
			files[name] = text
		}
	}
	return files
}
