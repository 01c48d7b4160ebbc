package oomscore_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/oomscore"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

const libvirtd, qemu, swtpm, newcomer = 700, 710, 720, 730

func start(n *partrig.Node, pid, score int, cgroup string, argv ...string) {
	n.Spawn(fakenode.Process{PID: pid, Cgroup: cgroup, Argv: argv, CPUs: "4"})
	n.SetOOMScore(pid, score)
	time.Sleep(time.Second)
	n.Write(fmt.Sprint(census.RunningDir, "/", pid, ".pid"), "")
}

func subject(n *partrig.Node) plan.Part[oomscore.Record] {
	const scope = "/machine.slice/machine-qemu-1.scope"
	n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB})
	n.Write(config.DefaultPath, "memory: {platform: 8Gi, default: 16Gi, vm: rest}")
	start(n, libvirtd, 1000, "/osh-libvirt", "libvirtd")
	start(n, qemu, 1000, scope, "qemu-kvm", "-name", "guest=instance-1")
	start(n, swtpm, 1000, scope, "swtpm")
	return &oomscore.Part{}
}

func starting(score int, cgroup string, argv ...string) func(*partrig.Node) {
	return func(n *partrig.Node) { start(n, newcomer, score, cgroup, argv...) }
}

func TestContract(t *testing.T) { partrig.Contract(t, subject) }

func TestPlan(t *testing.T) {
	turnOff := func(n *partrig.Node) { n.Write(config.DefaultPath, "memory: off") }
	inPod := func(argv ...string) func(*partrig.Node) {
		return func(n *partrig.Node) {
			const uid = "11111111-0000-0000-0000-000000000000"
			n.Cluster.PodList = append(n.Cluster.PodList, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "ci", UID: uid}})
			start(n, newcomer, 1000, fakenode.PodCgroup(uid), argv...)
		}
	}
	partrig.Table(t, subject, map[string]partrig.Case{
		"it goes on first in the turn":     {IsFresh: true, Steps: "shrink"},
		"also before a split is found":     {IsFresh: true, Change: func(n *partrig.Node) { n.Remove(config.DefaultPath) }, Steps: "shrink"},
		"the site does not split memory":   {IsFresh: true, Change: turnOff},
		"it is in place":                   {},
		"the site no longer splits memory": {Change: turnOff, Steps: "grow"},
		"revert":                           {IsRevert: true, Steps: "grow"},
		"someone raises a score":           {Change: func(n *partrig.Node) { n.SetOOMScore(qemu, 500) }, Steps: "repair"},
		"libvirt's pod starts again":       {Change: starting(1000, "/osh-libvirt", "libvirtd"), Steps: "repair"},
		"a score that is lower stays":      {Change: starting(-900, "/osh-libvirt", "virtqemud")},
		"a tenant's libvirt":               {Change: inPod("libvirtd")},
		"a tenant's guest":                 {Change: inPod("qemu-kvm", "-name", "guest=instance-2")},
		"a score is unreadable":            {Change: func(n *partrig.Node) { n.Hide("/proc/710/oom_score_adj") }, Findings: "guests-unprotected"},
	})
}
