//go:build e2e

package fleet

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// earlier is the version that a released commit is built as.
const earlier = "v1.0.0"

// release is a commit that users may have installed.
type release struct {
	commit string
	// features turns on all that leaves a record with that agent.
	features string
	// source and dist are directories.
	source, dist string
}

func buildRelease(t *testing.T, commit, features string) release {
	if exec.Command("git", "-C", tools.Repo(t), "cat-file", "-e", commit).Run() != nil {
		tools.Missing(t, "this checkout does not have commit "+commit)
	}
	source := t.TempDir()
	if out, err := exec.Command("sh", "-ec", `git -C "$0" archive "$1" | tar -x -C "$2"`, tools.Repo(t), commit, source).CombinedOutput(); err != nil {
		t.Fatalf("cannot unpack %s: %v\n%s", commit, err, out)
	}
	return release{commit, features, source, buildDistOf(t, source, earlier)}
}

// upgrade is a node that goes from a release to this tree, in one form.
type upgrade struct {
	node
	features          string
	released, current form
}

// TestUpgrade replaces each released agent, in each form, on a node that has a pod.
func TestUpgrade(t *testing.T) {
	const novaFile = "novaConfig: /etc/nova/nova.conf.d/90-cpu-pools.conf\n"
	first := buildRelease(t, "415915a", novaFile)
	second := buildRelease(t, "dd3152d", novaFile+"fence: "+allFences+"\nmemory: {platform: 800Mi, default: 1000Mi, vm: rest}\n")
	dist := buildDist(t)
	var tests []lab.SharedTest
	add := func(name string, from release, forms func(*testing.T, node, release) (released, current form), steps func(*upgrade) []step) {
		tests = append(tests, leavingPlain(from.commit+"-"+name, func(t *testing.T, n node) {
			n.dist = dist
			u := &upgrade{node: n, features: from.features}
			u.released, u.current = forms(t, n, from)
			n.StartPod(t, lab.MakeBusy(lab.GuaranteedPod("web", "100m")))
			n.follow(t, steps(u))
		}))
	}
	for _, from := range []release{first, second} {
		add("unit", from, units, (*upgrade).atRest)
		add("DaemonSet", from, daemonSets, (*upgrade).atRest)
	}
	add("guard", second, units, (*upgrade).withGuardArmed)
	lab.Share(t, bootPlain, tests...)
}

func units(_ *testing.T, n node, from release) (released, current form) {
	released, current = n.asUnit(), n.asUnit()
	released.install = func(t *testing.T, config string) {
		n.Put(t, deb, node{dist: from.dist}.artifact(t, name+"_1.0.0_amd64.deb"), 0o644)
		n.Run(t, "dpkg --install "+deb)
		released.edit(t, config)
		n.Run(t, "systemctl enable --now "+name)
	}
	current.install = func(t *testing.T, _ string) {
		n.letUnitsTakeTurns(t)
		n.Put(t, deb, n.artifact(t, name+"_1.2.3_amd64.deb"), 0o644)
		n.Run(t, "dpkg --force-confold --install "+deb+"; systemctl start "+name)
	}
	return released, current
}

func daemonSets(t *testing.T, n node, from release) (released, current form) {
	s := n.newSiteOf(t, from.source, earlier)
	released = s.asDaemonSet()
	released.install = func(t *testing.T, config string) {
		s.ImportImage(t, node{dist: from.dist}.artifact(t, name+"_"+earlier+".oci.tar"))
		s.apply(t, s.overlay, config)
	}
	return released, n.newSite(t).asDaemonSet()
}

func (u *upgrade) config(forPods, forGuests string) string {
	return fmt.Sprintf("%ssettle: 10s\nresync: 3s\n%spools: {platform: '0-1', default: '%s', vm: '%s'}\n", enforce, u.features, forPods, forGuests)
}

// fatal leaves the pools as they are, and gives kubelet a config that it dies of.
func (u *upgrade) fatal() string {
	return strings.Replace(site{node: u.node}.fatal("/missing.crt"), twoForPods, u.config("2-5", "6-7"), 1)
}

func (u *upgrade) atRest() []step {
	return u.around(
		step{"and rolls back a config that kubelet dies of", func(t *testing.T) {
			u.released.edit(t, u.fatal())
			u.await(t, "RolledBack 4")
			u.WaitReady(t)
			u.awaitNoGuard(t)
		}},
		step{"this one replaces it, and restarts and retries nothing", u.replaceQuietly},
	)
}

// withGuardArmed has the released guard find a state that the new agent has migrated and then left open.
func (u *upgrade) withGuardArmed() []step {
	const guard = " 'kubelet-cpu-agent-guard-*'"
	return u.around(
		step{"and dies while kubelet is down, with its guard held up", func(t *testing.T) {
			kubelet := u.kubeletPID(t)
			u.Put(t, "/var/tmp/fatal.yaml", []byte(u.fatal()), 0o644)
			// The last line proves that the agent had not begun to roll back.
			u.Run(t, `cp /var/tmp/fatal.yaml `+settings+`
				while kill -0 `+kubelet+` 2>/dev/null; do sleep 0.1; done
				systemctl kill --signal STOP`+guard+`
				systemctl kill --signal KILL `+name+`; systemctl stop `+name+`
				grep -q missing.crt `+kubeletConfig)
		}},
		step{"this one migrates the state, and dies too", func(t *testing.T) {
			u.Put(t, deb, u.artifact(t, name+"_1.2.3_amd64.deb"), 0o644)
			u.Run(t, `dpkg --force-confold --install `+deb+`; systemctl start --no-block `+name+`
				until jq -e '.version == 2' `+state.Path+`; do sleep 0.1; done
				systemctl kill --signal KILL `+name+`; systemctl stop `+name+`
				jq -e .parts.kubelet.journal `+state.Path)
		}},
		step{"this version's guard ends the rollback, and the released one gives up", func(t *testing.T) {
			u.Run(t, "systemctl kill --signal CONT"+guard)
			u.await(t, "RolledBack 4")
			u.WaitReady(t)
			u.awaitNoGuard(t)
			u.AwaitScript(t, "! systemctl list-units --all | grep kubelet-cpu-agent-guard")
		}},
		step{"the daemon restarts and retries nothing", u.replaceQuietly},
	)
}

// around puts the main job before and after some steps, and checks that the pod outlives all of them.
func (u *upgrade) around(steps ...step) []step {
	var containers string
	before := step{"the released agent applies pools", func(t *testing.T) {
		containers = u.containers(t)
		u.released.install(t, u.config("2-5", "6-7"))
		u.await(t, "Applied 4")
		u.awaitNoGuard(t)
	}}
	after := step{"it changes the pools", func(t *testing.T) {
		u.current.edit(t, u.config("2-3", "4-7"))
		u.await(t, "Applied 2")
		wantIn(t, u.Run(t, "cat /etc/nova/nova.conf.d/90-cpu-pools.conf"), "4-7")
		if strings.Contains(u.features, "fence") {
			equal(t, "the pod's CPUs", u.CPUsOf(t, lab.BusyPIDs), "2-3")
		}
		equal(t, "the pod's processes", u.containers(t), containers)
	}}
	return slices.Concat([]step{before}, steps, []step{after, {"uninstall", u.current.uninstall}})
}

func (u *upgrade) awaitNoGuard(t *testing.T) {
	t.Helper()
	u.AwaitScript(t, "[ ! -e "+state.GuardProgram+" ]")
}

func (u *upgrade) replaceQuietly(t *testing.T) {
	// The host fence gains PID 1's drop-in, which no release wrote.
	written := "stat -c '%n %i %z' " + kubeletConfig + " $(find /etc/nova /etc/systemd/system -name '90-*.conf' | grep -v init.scope | sort)"
	kubelet, files, before := u.kubeletPID(t), u.Run(t, written), u.object(t).Annotations
	u.current.install(t, u.fatal())
	u.AwaitScript(t, "jq -e '.agent == \""+version+"\"' "+state.DaemonPath+" && jq -e '.version == 2' "+state.Path)
	// This is time for several rounds.
	time.Sleep(20 * time.Second)
	u.await(t, "RolledBack 4")
	equal(t, "kubelet's process", u.kubeletPID(t), kubelet)
	equal(t, "the agent's files", u.Run(t, written), files)
	equal(t, "the side files", u.Run(t, "ls "+state.Dir+" | grep -Ex '(turn|nova|fence|irq|memory|pods|limits|canary).json' || true"), "")
	after := u.object(t).Annotations
	if strings.Contains(u.features, "fence") {
		// Otherwise the layout now has the default fence.
		equal(t, "the revision", nodeapi.ParseStatus(after).Revision, nodeapi.ParseStatus(before).Revision)
	}
	for _, key := range []string{nodeapi.PoolsAnnotation, nodeapi.ReservationAnnotation, nodeapi.NovaAnnotation} {
		equal(t, key, after[key], before[key])
	}
}
