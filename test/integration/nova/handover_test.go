//go:build integration

package nova_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

var (
	wide   = nodeapi.NovaCPUs{Dedicated: "4-9", Shared: "10-13"}
	narrow = nodeapi.NovaCPUs{Dedicated: "4-7", Shared: "10-13"}
	pinned = novalab.Flavor{VCPUs: 2, Pinned: true}
)

// site is a namespace with real Nova on three Nodes.
type site struct {
	*space
	cloud               *novalab.Cloud
	controller          replica
	first, second, last computeNode
	// root outlives each story, as a controller that a story starts must.
	root *testing.T
}

// TestHandover plays the agents against the real controller, API server, Nova and Placement.
// The stories run in order, and each ends its handover.
func TestHandover(t *testing.T) {
	suite := install(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	s := &site{cloud: novalab.Start(t), controller: suite.startController(t), space: suite.newSpace(t), root: t}
	s.first = s.addNovaHost(t, s.cloud, "compute-1", "compute-1", wide)
	// Nova knows this host by its full name.
	s.second = s.addNovaHost(t, s.cloud, "compute-2", "compute-2.example.com", wide)
	// This name starts with the first one's.
	s.last = s.addNovaHost(t, s.cloud, "compute-10", "compute-10", wide)
	s.setPolicy(t, "novaCPUSets: true")
	s.apply(t, daemonSet("nova", "compute")+"  updateStrategy: {type: OnDelete}\n")
	for _, c := range []computeNode{s.first, s.second, s.last} {
		c.awaitRunning(t, wide)
	}
	for _, story := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"without a cloud the controller declines", s.testDeclines},
		{"missing rights are named", s.testRights},
		{"a core leaves Nova", s.testShrink},
		{"Placement shows a guest in the way", s.testPinInTheWay},
		{"a Nova that does not start is restored", s.testCrashLoop},
		{"an operator's disable", s.testForeignDisable},
		{"only the Node's own pod", s.testForeignPods},
		{"a pending template", s.testPendingTemplate},
		{"OpenStack is away", s.testCloudAway},
		{"the controller is killed", s.testKilled},
		{"the policy is deleted", s.testPolicyDeleted},
		{"Nova starts on the chart's overrides", s.testOverrides},
	} {
		if !t.Run(story.name, story.run) {
			return
		}
	}
}

func (s *site) testDeclines(t *testing.T) {
	c := s.first
	equal(t, "annotation without a handover", "", c.pod(t).Annotations[nodeapi.AnswerAnnotation])
	c.step(t, nodeapi.StepDisable)
	eventually(t, "answer", nodeapi.Answer{Version: nodeapi.AnswerVersion, ID: t.Name()}, func() nodeapi.Answer { return c.answer(t) })
	c.publish(t, nodeapi.Handover{Step: nodeapi.StepAwaitRestart})
	eventually(t, "annotation outside the turn", "", func() string { return c.pod(t).Annotations[nodeapi.AnswerAnnotation] })
	s.awaitHandover(t, "compute-1 AwaitingRestart ", "for you to restart")
	c.publish(t, nodeapi.Handover{})
}

func (s *site) testRights(t *testing.T) {
	c := s.first
	contains(t, s.refusal(t, policyManifest("nova", "novaCPUSets: true, novaRestart: Auto")), "Auto needs spec.cloud")
	s.setPolicy(t, unattended)
	s.awaitCloud(t, "CloudUnavailable", "bind the ClusterRole nova-workload-controller-cloud")
	equal(t, "idle answer", nodeapi.Answer{Version: nodeapi.AnswerVersion, Cloud: true, Restarts: true}, c.answer(t))

	s.grantCloud(t, s.cloud)
	s.kubectl(t, "delete", "rolebinding", name+"-restart")
	c.step(t, nodeapi.StepDisable)
	c.awaitAnswer(t, nodeapi.ServiceWaiting, "bind the ClusterRole nova-workload-controller-restart")
	s.apply(t, s.example(t, "unattended.yaml"))
	c.awaitAnswer(t, nodeapi.ServiceQuiet)
	s.awaitCloud(t, "Reachable")
	c.finish(t)
}

func (s *site) testShrink(t *testing.T) {
	c, old := s.first, s.first.pod(t).UID
	build, err := c.HoldBuild(t.Context(), pinned)
	check(t, err)
	elsewhere, err := s.last.HoldBuild(t.Context(), pinned)
	check(t, err)

	c.step(t, nodeapi.StepDisable)
	c.awaitAnswer(t, nodeapi.ServiceWaiting, build.Guest.UUID, "is being built")
	s.awaitHandover(t, "compute-1 DisablingService Waiting", build.Guest.UUID)
	equal(t, "metric", 1, s.metric(t, `handover{compute_node="compute-1",policy_namespace=%q,step="DisablingService"}`))
	contains(t, c.service(t).DisabledReason, "kubelet-cpu-agent[")
	equal(t, "another host disabled", false, s.last.service(t).IsDisabled)
	if _, err := c.Boot(t.Context(), pinned); !errors.Is(err, novalab.ErrNoValidHost) {
		t.Fatalf("a build on the disabled host gives %v", err)
	}

	// An agent would wait for Quiet first. The controller does not count on that.
	c.publishSets(t, narrow)
	c.askToRestart(t, old)
	eventually(t, "sets in the answer", narrow, func() nodeapi.NovaCPUs { return c.answer(t).Sets })
	s.awaitComputePods(t, "compute-1 NeedsRestart")
	equal(t, "pod during the build", old, c.pod(t).UID)
	check(t, build.Release(t.Context()))

	c.awaitRunning(t, narrow)
	replacement := c.pod(t).UID
	c.step(t, nodeapi.StepVerify)
	c.awaitAnswer(t, nodeapi.ServiceConfirmed)
	equal(t, "totals", novalab.Totals{PCPU: 4, VCPU: 4}, c.totals(t))
	equal(t, "disabled until the end", true, c.service(t).IsDisabled)
	c.finish(t)

	equal(t, "disabled after the end", false, c.service(t).IsDisabled)
	equal(t, "pod after its one restart", replacement, c.pod(t).UID)
	_, err = c.Boot(t.Context(), pinned)
	check(t, errors.Join(err, elsewhere.Release(t.Context())))
	s.awaitReason(t, "nova", "InEffect")
	ds := s.daemonSet(t, "nova-compute")
	equal(t, "generation", 1, ds.Generation)
	equal(t, "note", "", ds.Annotations[responder.NoteAnnotation])
}

// restart asks for a nova-compute with other sets, and waits until the old pod is gone.
func (c computeNode) restart(t *testing.T, sets nodeapi.NovaCPUs) {
	t.Helper()
	old := c.pod(t).UID
	c.publishSets(t, sets)
	c.askToRestart(t, old)
	eventually(t, "a new pod that has started", true, func() bool {
		pod := c.pod(t)
		return pod.UID != old && len(pod.Status.ContainerStatuses) > 0
	})
}

// The first host's guests are pinned to CPUs 4-7.
func (s *site) testPinInTheWay(t *testing.T) {
	c := s.first
	c.restart(t, nodeapi.NovaCPUs{Dedicated: "6-7", Shared: "10-13"})
	c.step(t, nodeapi.StepVerify)
	c.awaitAnswer(t, nodeapi.ServiceQuiet, "has 4 PCPU and 4 VCPU in Placement, and its sets have 2 and 4")
	c.restart(t, narrow)
	c.step(t, nodeapi.StepVerify)
	c.awaitAnswer(t, nodeapi.ServiceConfirmed)
	c.finish(t)
}

func (s *site) testCrashLoop(t *testing.T) {
	c := s.first
	c.restart(t, nodeapi.NovaCPUs{Shared: "10-13"})
	c.step(t, nodeapi.StepVerify)
	c.awaitAnswer(t, nodeapi.ServiceQuiet, "the compute service is down")
	c.restart(t, wide)
	c.step(t, nodeapi.StepVerify)
	c.awaitAnswer(t, nodeapi.ServiceConfirmed)
	c.finish(t)
	_, err := c.Boot(t.Context(), pinned)
	check(t, err)
}

func (s *site) testForeignDisable(t *testing.T) {
	const reason = "a fan is broken"
	c := s.second
	check(t, c.Disable(t.Context(), reason))
	c.step(t, nodeapi.StepDisable)
	c.awaitAnswer(t, nodeapi.ServiceQuiet)
	equal(t, "reason during the handover", reason, c.service(t).DisabledReason)

	check(t, c.Enable(t.Context()))
	eventually(t, "disabled again", true, func() bool { return c.service(t).IsDisabled })
	check(t, c.Disable(t.Context(), reason))
	c.finish(t)
	equal(t, "reason after the handover", reason, c.service(t).DisabledReason)
	check(t, c.Enable(t.Context()))
}

func (s *site) testForeignPods(t *testing.T) {
	c, own, neighbour := s.second, s.second.pod(t), s.last.pod(t)
	libvirt := s.barePod("libvirt", "libvirt", "libvirt")
	libvirt.Spec.NodeName = c.node
	check(t, s.client.Create(t.Context(), libvirt))
	for _, victim := range []client.Object{&neighbour, libvirt} {
		t.Run(victim.GetName(), func(t *testing.T) {
			c.askToRestart(t, victim.GetUID())
			c.awaitAnswer(t, nodeapi.ServiceQuiet)
			equal(t, "deletion", "", s.field(t, "pod/"+victim.GetName(), ".metadata.deletionTimestamp"))
			equal(t, "the Node's own pod", own.UID, c.pod(t).UID)
		})
	}
	c.finish(t)
}

func (s *site) testPendingTemplate(t *testing.T) {
	c, old := s.second, s.second.pod(t).UID
	s.kubectl(t, "set", "image", "ds/nova-compute", "nova-compute=nova:next")
	c.publishSets(t, narrow)
	c.askToRestart(t, old)
	c.awaitAnswer(t, nodeapi.ServiceWaiting, "the template of DaemonSet nova-compute has changed")
	equal(t, "pod", old, c.pod(t).UID)

	s.kubectl(t, "set", "image", "ds/nova-compute", "nova-compute=nova")
	c.awaitRunning(t, narrow)
	equal(t, "image", "nova", c.pod(t).Spec.Containers[0].Image)
	c.finish(t)
}

func (s *site) testCloudAway(t *testing.T) {
	c := s.last
	s.cloud.SetOutage(novalab.Silent)
	c.step(t, nodeapi.StepDisable)
	s.awaitHandover(t, "compute-10 DisablingService ", "the agent waits")
	// The rest of the controller goes on while the first request still hangs.
	c.publishSets(t, narrow)
	s.awaitComputePods(t, "compute-10 NeedsRestart")
	equal(t, "answer while OpenStack hangs", "", c.answer(t).Service)
	c.publishSets(t, wide)

	s.cloud.SetOutage(novalab.Unavailable)
	c.awaitAnswer(t, nodeapi.ServiceWaiting, "503")
	s.cloud.RevokeTokens()
	s.cloud.SetOutage(novalab.NoOutage)
	c.awaitAnswer(t, nodeapi.ServiceQuiet)

	s.cloud.SetOutage(novalab.Unavailable)
	c.publish(t, nodeapi.Handover{})
	s.awaitCloud(t, "ServiceLeftDisabled", "503")
	equal(t, "metric", 1, s.metric(t, `service_left_disabled{policy_namespace=%q}`))
	s.cloud.SetOutage(novalab.NoOutage)
	c.awaitEnabled(t)
	s.awaitCloud(t, "Reachable")
}

func (s *site) testKilled(t *testing.T) {
	asks, leaves := s.last, s.first
	for _, c := range []computeNode{asks, leaves} {
		c.step(t, nodeapi.StepDisable)
		c.awaitAnswer(t, nodeapi.ServiceQuiet)
	}
	s.whileKilled(t, func() {
		asks.publishSets(t, narrow)
		asks.askToRestart(t, asks.pod(t).UID)
		leaves.publish(t, nodeapi.Handover{})
	})
	leaves.awaitEnabled(t)
	asks.awaitRunning(t, narrow)
	asks.step(t, nodeapi.StepVerify)
	asks.awaitAnswer(t, nodeapi.ServiceConfirmed)
	asks.finish(t)
}

func (s *site) testPolicyDeleted(t *testing.T) {
	c, generation := s.last, s.daemonSet(t, "nova-compute").Generation
	s.setPolicy(t, unattended+", rollout: Immediate")
	c.step(t, nodeapi.StepDisable)
	c.awaitAnswer(t, nodeapi.ServiceQuiet)
	s.whileKilled(t, func() { s.kubectl(t, "delete", "nwp/nova") })

	eventually(t, "answer", nodeapi.Answer{Version: nodeapi.AnswerVersion, ID: t.Name()}, func() nodeapi.Answer { return c.answer(t) })
	eventually(t, "OpenStack reached", 1, func() float64 { return s.metric(t, `cloud_reachable{policy_namespace=%q}`) })
	equal(t, "disabled while the Node needs it", true, c.service(t).IsDisabled)
	c.publish(t, nodeapi.Handover{})
	c.awaitEnabled(t)
	eventually(t, "note", "", func() string { return s.daemonSet(t, "nova-compute").Annotations[responder.NoteAnnotation] })
	equal(t, "generation without the policy", generation, s.daemonSet(t, "nova-compute").Generation)
}

func (s *site) testOverrides(t *testing.T) {
	s.last.publishSets(t, nodeapi.NovaCPUs{Dedicated: "8"})
	nodes := filepath.Join(t.TempDir(), "nodes.yaml")
	check(t, os.WriteFile(nodes, []byte(s.kubectl(t, "get", "nodes", "-o", "yaml")), 0o600))
	printed, err := exec.CommandContext(t.Context(), tools.Build(t, "./cmd/"+name),
		"values", "--cpu-sets", "--policy", tools.Repo(t, "examples", "nova", "policy.yaml"), "--nodes", nodes).Output()
	check(t, err)
	values := filepath.Join(t.TempDir(), "values.yaml")
	check(t, os.WriteFile(values, printed, 0o600))

	var secret struct{ StringData map[string]string }
	check(t, yaml.Unmarshal([]byte(run(t, helm(t, "helm3", t.TempDir(), "template", "testdata/overrides", "--values", values))), &secret))
	for node, want := range map[string]novalab.Totals{"compute-1": {PCPU: 6, VCPU: 4}, "compute-2": {PCPU: 4, VCPU: 4}, "compute-10": {PCPU: 1}} {
		host := s.cloud.AddHost(t, novalab.HostOptions{Name: "from-" + node, Node: fakenode.NewLiveHost(t, novalab.Machine())})
		check(t, host.StartCompute(t.Context(), novalab.Command{
			Argv: []string{"nova-compute"}, Files: map[string]string{"/etc/nova/nova.conf": secret.StringData[node]},
		}))
		equal(t, "totals of "+node, want, computeNode{Host: host}.totals(t))
	}
}

// whileKilled does something between the death of the controller and the start of the next.
func (s *site) whileKilled(t *testing.T, do func()) {
	t.Helper()
	s.controller.Stop()
	do()
	// This spares the next one the wait for the Lease to run out.
	s.Kubectl(t, "", "delete", "lease", name, "--namespace", home)
	s.controller = s.startController(s.root)
}

func (s *site) metric(t *testing.T, seriesFormat string) float64 {
	t.Helper()
	return s.controller.metric(t, metricPrefix+fmt.Sprintf(seriesFormat, s.namespace))
}

// awaitHandover waits until the policy's status has one handover, as "NODE STEP SERVICE".
func (s *site) awaitHandover(t *testing.T, want string, parts ...string) {
	t.Helper()
	awaitText(t, "the handover in the status", want, parts, func() (string, string) {
		var h v1alpha1.HandoverStatus
		if list := s.policy(t).Status.Handovers; len(list) == 1 {
			h = list[0]
		}
		return h.Node + " " + h.Step + " " + h.Service, h.Message
	})
}
