//go:build integration && e2e

package nova_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const novaGuide = "docs/nova.md"

// reader follows the guide on a cluster with one compute node.
type reader struct {
	*agentNode
	desk *tools.Desk
	// provider is the UUID of the host in Placement, once the reader has looked it up.
	provider string
}

// TestGuide runs the guide's commands as they are written, with only the words in capitals filled in.
// The agent and the controller run beside the cluster, whose pods have no kubelet to start them.
func TestGuide(t *testing.T) {
	r := newReader(t)
	install := tools.Commands(t, novaGuide, "From an installed chart to PCPU", 4)
	move := tools.Commands(t, novaGuide, "Move a core", 3)

	t.Log("From an installed chart to PCPU")
	r.ship(t, forNova)
	r.awaitStep(t, nodeapi.StepAwaitRestart)
	contains(t, r.run(t, install[0]), `{"cpuDedicatedSet":"4-9","cpuSharedSet":"10-13"}`)
	r.space.Kubectl(t, "", "wait", "--for=condition=Established", "crd/novaworkloadpolicies.kubelet-cpu-agent.io")
	r.space.startController(t)
	r.run(t, install[1])
	r.space.awaitPolicy(t)
	r.run(t, install[2])
	r.awaitDone(t, forNova)
	r.space.awaitReason(t, "nova", "InEffect")
	lookUp, _, _ := strings.Cut(install[3], "\n")
	r.provider = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`).FindString(r.run(t, lookUp))
	equal(t, "PCPU and VCPU", "6 4", totalsIn(r.run(t, install[3])))

	t.Log("Move a core by hand")
	r.ship(t, forPods)
	r.awaitStep(t, nodeapi.StepAwaitRestart)
	r.run(t, move[2])
	r.awaitDone(t, forPods)
	equal(t, "PCPU and VCPU", "4 2", totalsIn(r.run(t, install[3])))

	t.Log("Move it back unattended")
	r.run(t, move[0])
	r.ship(t, forNova)
	r.awaitStep(t, nodeapi.StepVerify)
	contains(t, r.run(t, move[1]), "1 Applied")
	r.awaitDone(t, forNova)

	t.Log("Uninstall safely")
	r.run(t, tools.Commands(t, novaGuide, "Uninstall safely", 1)[0])
	contains(t, r.run(t, "cat cpu-sets.yaml"), "cpu_dedicated_set: 4-9", "name: "+r.node)
}

// newReader installs what the guide assumes: this project's chart without the controller, and Nova.
func newReader(t *testing.T) *reader {
	s, cloud := startSuite(t, controlplane.Options{Scheduler: true, ControllerManager: true}), novalab.Start(t)
	r := &reader{desk: tools.NewDesk(t)}
	r.desk.Env = append(r.desk.Env, "KUBECONFIG="+s.AdminKubeconfig(), "OS_CLOUD="+novalab.CloudName, "XDG_CACHE_HOME="+t.TempDir())
	r.desk.Install(t, "openstack", tools.Path(t, "openstack"))
	r.desk.Install(t, home, tools.Build(t, "./cmd/"+home))
	r.desk.Install(t, name, tools.Build(t, "./cmd/"+name))
	r.save(t, "clouds.yaml", cloud.CloudsYAML())
	r.save(t, "ca.crt", string(s.CA()))
	r.desk.Run(t, "helm install kubelet-cpu-agent deploy/chart -n kubelet-cpu-agent --create-namespace --set agent.observe=false --set agent.config='nova: false'\n",
		"kubectl create namespace openstack\n")

	f := &fleet{site: &site{cloud: cloud, space: &space{s, "openstack"}, root: t}, stops: make(chan stop)}
	r.agentNode = f.addAgentNode(t, "compute-1", false)
	f.Kubectl(t, "", "label", "node", r.node, corev1.LabelHostname+"="+r.node)
	check(t, client.IgnoreAlreadyExists(f.client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: f.meta("default")})))
	f.apply(t, daemonSet("nova", "compute"))
	f.kubectl(t, "label", "ds/nova-compute", "application=nova", "component=compute")
	eventually(t, "nova-compute runs", true, func() bool { return r.PID() != 0 })
	go func() {
		for {
			select {
			case s := <-f.stops:
				close(s.resume)
			case <-t.Context().Done():
				return
			}
		}
	}()
	r.startAgent()
	return r
}

func (r *reader) save(t *testing.T, file, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(r.desk.Clone, file), []byte(text), 0o600))
}

// ship edits the config, and does kubelet's part of bringing it to the node.
func (r *reader) ship(t *testing.T, to split) {
	t.Helper()
	text := fmt.Sprintf("nova: true\nsettle: 1s\npools: {platform: '0-1', default: '%s', vm: '%s', vm-shared: '%s'}\n", to.pods, to.sets.Dedicated, to.sets.Shared)
	r.save(t, "config.yaml", text)
	r.files.WriteAtOnce(config.DefaultPath, text)
}

func (r *reader) run(t *testing.T, commands string) string {
	t.Helper()
	filled := strings.NewReplacer("REGISTRY", "registry.example.com", "TAG", "v1", "NODE", r.node, "HYPERVISOR", r.node, "HOST", r.node, "UUID", r.provider)
	return r.desk.Run(t, filled.Replace(commands))
}

func (r *reader) object(t *testing.T) (node corev1.Node) {
	t.Helper()
	check(t, r.space.client.Get(t.Context(), client.ObjectKey{Name: r.node}, &node))
	return node
}

func (r *reader) awaitStep(t *testing.T, want nodeapi.HandoverStep) {
	t.Helper()
	eventually(t, "the handover's step", want, func() nodeapi.HandoverStep { return nodeapi.ParseHandover(r.object(t).Annotations).Step })
}

func (r *reader) awaitDone(t *testing.T, want split) {
	t.Helper()
	r.awaitRunning(t, want.sets)
	eventually(t, "the node has applied "+want.pods, true, func() bool { return r.fleet.only(r.agentNode).hasReached(want)([]corev1.Node{r.object(t)}) })
	equal(t, "the service is disabled", false, r.service(t).IsDisabled)
}

// totalsIn returns the totals of PCPU and VCPU in the table of an inventory.
func totalsIn(table string) string {
	var totals []string
	for _, class := range []string{"PCPU", "VCPU"} {
		// The total is the first of the row's two last columns.
		if row := regexp.MustCompile(`(?m)^\| ` + class + ` .* (\d+) \| +\d+ \|$`).FindStringSubmatch(table); row != nil {
			totals = append(totals, row[1])
		}
	}
	return strings.Join(totals, " ")
}
