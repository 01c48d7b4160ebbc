//go:build integration

package nova_test

import (
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

const metricPrefix = "kubelet_cpu_agent_controller_"

// TestOutage is case 23: the controller goes away, and a second replica takes over.
func TestOutage(t *testing.T) {
	s := install(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	first := s.startController(t)
	n := s.newSpace(t)
	n.addNode(t, "compute-1", annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"4-7"}`))
	n.setPolicy(t, "novaCPUSets: true, priorityClassName: {default: platform}")
	n.apply(t, daemonSet("nova", "compute"))
	compute := n.awaitPods(t, "compute", 1, true)[0]
	first.Stop()

	// The worst outage: a peer that takes the connection and never answers.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	s.routeWebhook(t, silent.Addr().String())
	for _, pod := range []*corev1.Pod{
		(&space{s, "kube-system"}).barePod("cni", "calico", "node"),
		(&space{s, home}).barePod("controller", name, "controller"),
		n.barePod("nova-test", "nova", "test"),
	} {
		start := time.Now()
		check(t, s.client.Create(t.Context(), pod))
		t.Logf("%s was admitted in %v", pod.Name, time.Since(start).Round(time.Millisecond))
	}
	// That bounds the wait, however busy the machine that runs this test.
	equal(t, "timeouts", "2 2", n.field(t, "mutatingwebhookconfiguration/"+name, ".webhooks[*].timeoutSeconds"))

	s.routeWebhook(t, first.webhook)
	contains(t, n.refusal(t, policyManifest("nova", "priorityClassName: {nova_comptue: platform}")), "each key must be default or a workload key")
	contains(t, n.refusal(t, policyManifest("nova", "novaCPUSets: true, novaRestart: Auto")), "Auto needs cloud and novaCPUSets")
	n.checkReplaceIsRefused(t)
	n.apply(t, job("db-sync"))
	n.kubectl(t, "delete", "pod", compute.Name, "--force")
	compute = n.awaitPods(t, "compute", 1, true)[0]
	if initContainer(t, compute).Run() == nil {
		t.Error("nova-compute would start without its CPU sets")
	}

	second := s.startController(t)
	// It serves with the first one's certificate, while that one's lease still runs.
	late := n.barePod("nova-late-test", "nova", "test")
	check(t, s.client.Create(t.Context(), late))
	equal(t, "class from the second replica", "platform", late.Spec.PriorityClassName)

	n.awaitState(t, "Pod/nova-test", v1alpha1.Pending, "created without the policy's priorityClassName")
	equal(t, "label that was caught up on", "db-sync", n.field(t, "job/nova-db-sync", ".metadata.labels.component"))
	equal(t, "sets that were caught up on", nodeapi.NovaCPUs{Dedicated: "4-7"}, novaReads(t, n.awaitPods(t, "compute", 1, true)[0]))
	equal(t, "pending workloads", 2, second.metric(t, metricPrefix+`workloads{policy_namespace="`+n.namespace+`",state="Pending"}`))
	equal(t, "changed pods", 1, second.metric(t, metricPrefix+`admissions_total{kind="Pod",result="changed"}`))
	scrape := second.scrape(t)
	contains(t, scrape, `rest_client_requests_total{code="200"`)
	equal(t, "requests that RBAC refused", 0, strings.Count(scrape, `rest_client_requests_total{code="403"`))
}
