package kubelet_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

const podUID = "11111111-0000-0000-0000-000000000000"

func subject(n *partrig.Node) plan.Part[kubelet.Record] {
	return &kubelet.Part{Systemd: n.Systemd, Healthy: func(context.Context, string) error { return nil }}
}

func TestContract(t *testing.T) { partrig.Contract(t, subject, "/proc") }

// runPod starts a pod as process 9, which pins itself if it is given CPUs.
func runPod(n *partrig.Node, request, cpus string) {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(request)}
	n.Cluster.PodList = append(n.Cluster.PodList, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: podUID},
		Spec:       corev1.PodSpec{NodeName: "r", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	})
	n.Cgroups.Run(fakenode.Process{PID: 9, Cgroup: fakenode.PodCgroup(podUID), Argv: []string{"web"}, CPUs: cpus})
}

func strictBeside(cpus string, hidden ...string) func(*partrig.Node) {
	return func(n *partrig.Node) {
		n.Settings["reserve"] = "strict"
		runPod(n, "1", cpus)
		for _, name := range hidden {
			n.Hide(name)
		}
	}
}

func TestPlan(t *testing.T) {
	const toPools, toWider = "restart while closed -0,4-8,12-15", "restart while closed +4,12 -0,5-8,13-15"
	partrig.Table(t, subject, map[string]partrig.Case{
		"kubelet gets its first keys": {IsFresh: true, Steps: toPools},
		"it runs with them":           {},
		"revert":                      {IsRevert: true, Steps: "restart while closed"},
		"revert of nothing":           {IsFresh: true, IsRevert: true},
		"it follows the pools":        {Change: partrig.Widen, Steps: toWider},
		"another pool of that size needs only the record": {
			Change: func(n *partrig.Node) {
				n.SetPools(`{"platform": "0,8", "default": "2-4,10-12", "vm": "1,5-7,9,13-15"}`)
			},
			Steps: "restart +4,12 -0-1,5-9,13-15",
		},
		"without a restart it frees nothing": {
			IsFresh: true, Change: func(n *partrig.Node) { n.Settings["restart"] = "never" }, Steps: "restart",
		},
		"someone has taken the key out": {
			Change: func(n *partrig.Node) {
				n.Write(fakenode.KubeletConfig, kubeletcfg.Header+"kubeReserved:\n  cpu: \"1\"\n")
			},
			Steps: "repair -0,4-8,12-15",
		},
		"someone has staged an edit": {
			Change: func(n *partrig.Node) {
				n.Write(fakenode.KubeletConfig, n.Read(fakenode.KubeletConfig)+"maxPods: 9\n")
				partrig.Widen(n)
			},
			Steps: toWider, Findings: "pending-edits!",
		},
		"the pods fit":                        {IsFresh: true, Change: func(n *partrig.Node) { runPod(n, "6", "") }, Steps: toPools},
		"the pods do not fit":                 {IsFresh: true, Change: func(n *partrig.Node) { runPod(n, "7", "") }, Steps: toPools, Findings: "pods-do-not-fit!"},
		"strict moves no pinned task":         {Change: strictBeside("2"), Steps: toPools},
		"strict would move one":               {Change: strictBeside("5"), Steps: toPools, Findings: "strict-fences-task!"},
		"strict cannot read a pod's tasks":    {Change: strictBeside("2", "/proc/9/task"), Steps: toPools, Findings: "tasks-unknown!"},
		"strict cannot tell whose task it is": {Change: strictBeside("5", "/proc/9/cgroup"), Steps: toPools, Findings: "tasks-unknown!"},
	})
}
