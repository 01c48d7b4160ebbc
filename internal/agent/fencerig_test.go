package agent_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	podsDropIn = "/etc/systemd/system/kubepods-.slice.d/90-kubelet-cpu-agent.conf"
	// poolsSwapped has as many CPUs for pods as poolsR, so kubelet's count stays.
	poolsSwapped = `{"platform": "0,8", "default": "2-4,10-12", "vm": "1,5-7,9,13-15"}`

	allOfR, podsOfR, hostOfR = "0-15", "1-3,9-11", "0-3,8-11"
	allFences                = "fence=pods,host,irq"
)

// fenceRig is a rig with cgroups and interrupts, and with poolsR applied but no fence.
type fenceRig struct {
	*rig
	cgroups *fakenode.Cgroups
	// pod and service are the PIDs of two processes that are not pinned, and nic is an interrupt's file.
	pod, service int
	nic          string
	lastPID      int
}

// runFence runs a test on a kernel that erases pins, and on one that keeps them.
func runFence(t *testing.T, name string, test func(*testing.T, *fenceRig)) {
	t.Helper()
	for kernel, isOld := range map[string]bool{"5.15": true, "6.8": false} {
		run(t, name+"/"+kernel, func(t *testing.T, r *rig) {
			r.mustApply()
			test(t, newFenceRig(r, isOld))
		})
	}
}

func newFenceRig(r *rig, isOldKernel bool) *fenceRig {
	f := &fenceRig{rig: r, cgroups: r.systemd.UseCgroups(layout.CPUs(allOfR), isOldKernel), lastPID: 2000}
	r.optsOutOfFence = true
	f.bootInterrupts()
	f.pod, f.service = f.runPod("web", ""), f.runIn("/system.slice/sshd.service", "sshd", "")
	r.systemd.Starts = 0
	return f
}

func (f *fenceRig) bootInterrupts() {
	f.BootInterrupts(layout.CPUs(allOfR))
	f.nic = f.AddInterrupt(30, "eth0", "")
}

// runIn starts a process, which pins itself if it is given CPUs.
func (f *fenceRig) runIn(group, name, cpus string, args ...string) int {
	f.lastPID++
	f.cgroups.Run(fakenode.Process{PID: f.lastPID, Cgroup: group, Argv: append([]string{name}, args...), CPUs: cpus})
	return f.lastPID
}

func (f *fenceRig) runPod(name, cpus string) int {
	return f.runIn(fakenode.PodCgroup(string(f.addPod(name, "100m").UID)), name, cpus)
}

func (f *fenceRig) wantCPUs(pid int, want string) {
	f.t.Helper()
	if got := f.cgroups.CPUsOf(pid).String(); got != want {
		f.t.Errorf("PID %d may run on CPUs %s, want %s", pid, got, want)
	}
}

func (f *fenceRig) wantAffinity(file, want string) {
	f.t.Helper()
	if got := f.Affinity(file).String(); got != want {
		f.t.Errorf("%s has CPUs %s, want %s", file, got, want)
	}
}

// wantFences checks all three, with a pod and an interrupt that come afterwards.
func (f *fenceRig) wantFences(pods, others string) {
	f.t.Helper()
	late := f.runPod("late", "")
	for pid, want := range map[int]string{f.pod: pods, late: pods, f.service: others, 1: others} {
		f.wantCPUs(pid, want)
	}
	for _, file := range []string{f.nic, census.DefaultAffinityFile, census.WorkAffinityFile} {
		f.wantAffinity(file, others)
	}
	f.cgroups.End(late)
	f.cluster.PodList = f.cluster.PodList[:len(f.cluster.PodList)-1]
}

func (f *fenceRig) wantNoTrace() {
	f.t.Helper()
	f.wantFences(allOfR, allOfR)
	for unit, cpus := range f.cgroups.Properties {
		if !strings.HasPrefix(unit, "kubepods-") || cpus.String() != allOfR {
			f.t.Errorf("%s keeps AllowedCPUs=%s", unit, cpus)
		}
	}
	for _, dir := range []string{"kubepods-.slice.d", "system.slice.d", "user.slice.d", "init.scope.d"} {
		if f.Attach(nil).Exists("/etc/systemd/system/" + dir) {
			f.t.Errorf("%s is left", dir)
		}
	}
}

func (r *rig) wantIsolation(want string) {
	r.t.Helper()
	if got := nodeapi.ParseStatus(r.cluster.Object.Annotations); got.Isolation != want {
		r.t.Errorf("the Node's status is %+v, want the isolation %q", got, want)
	}
}

// breaches returns the kinds and subjects that an audit finds.
func (r *rig) breaches(settings ...string) string {
	a := r.agent(settings...)
	topology, l, _ := a.Layout(r.t.Context())
	var all []string
	for _, b := range a.Audit(r.t.Context(), topology, l).Breaches {
		all = append(all, fmt.Sprintf("%s %.13s", b.Kind, b.Subject))
	}
	return strings.Join(all, "; ")
}
