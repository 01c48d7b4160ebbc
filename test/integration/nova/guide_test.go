//go:build integration && e2e

package nova_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	novaGuide  = "docs/nova.md"
	shipConfig = "helm upgrade kubelet-cpu-agent deploy/chart -n kubelet-cpu-agent --reuse-values --set-file agent.config=config.yaml\n"
)

// reader follows the guide on a cluster, whose first compute node stands for all in the words in capitals.
type reader struct {
	*agentNode
	fleet *fleet
	desk  *tools.Desk
	// controller runs with the flags of the Deployment, and novaChart is a directory.
	controller *replica
	novaChart  string
	// provider is the UUID of the host in Placement, once the reader has looked it up.
	provider string
}

// TestGuide runs the guide's commands as they are written, with only the words in capitals filled in.
// The agent and the controller run beside the cluster, whose pods have no kubelet to start them.
func TestGuide(t *testing.T) {
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) {
			r := newReader(t, helm)
			r.addHost(t, r.fleet.addAgentNode(t, "compute-1", false))
			r.installNova(t)
			r.install(t)
			r.moveCore(t)
			r.uninstall(t)
		})
	}
}

func (r *reader) install(t *testing.T) {
	install := tools.Commands(t, novaGuide, "Install beside Nova", 3)
	helmInstall, observe, _ := strings.Cut(install[0], "\nkubelet-cpu-agent ")
	templates, pid := r.space.templates(t), r.PID()
	r.configure(t, forNova)
	r.run(t, helmInstall)
	r.playKubelet(t)
	r.startAgent()
	contains(t, r.run(t, "kubelet-cpu-agent "+observe), "1 Observing")
	r.space.awaitReason(t, "default", "InEffect")
	equal(t, "Nova's workloads while the agents observe", templates, r.space.templates(t))
	equal(t, "nova-compute's process", pid, r.PID())
	for _, pod := range r.pods(t, home, name) {
		equal(t, "the controller's Node", "control-plane", pod.Spec.NodeName)
	}

	contains(t, r.run(t, install[1]), "1 Applied")
	r.awaitDone(t, forNova)
	r.space.awaitReason(t, "default", "InEffect")
	equal(t, "the pods' CPUs", forNova.pods, r.podsReach())
	lookUp, _, _ := strings.Cut(install[2], "\n")
	r.provider = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`).FindString(r.run(t, lookUp))
	equal(t, "PCPU and VCPU", "6 4", totalsIn(r.run(t, install[2])))
}

func (r *reader) moveCore(t *testing.T) {
	move := tools.Commands(t, novaGuide, "Move a core", 3)
	t.Log("by hand")
	r.ship(t, forPods)
	r.awaitStep(t, nodeapi.StepAwaitRestart)
	r.run(t, move[2])
	r.awaitDone(t, forPods)

	t.Log("and back unattended")
	r.makeUnattended(t)
	r.ship(t, forNova)
	r.awaitStep(t, nodeapi.StepVerify)
	contains(t, r.run(t, move[1]), "1 Applied")
	r.awaitDone(t, forNova)
}

func (r *reader) makeUnattended(t *testing.T) {
	grant, wait, _ := strings.Cut(tools.Commands(t, novaGuide, "Move a core", 3)[0], "\nkubectl -n openstack wait")
	r.run(t, grant)
	r.playKubelet(t)
	r.run(t, "kubectl -n openstack wait"+wait)
}

func (r *reader) uninstall(t *testing.T) {
	const release = " kubelet-cpu-agent -n kubelet-cpu-agent"
	t.Log("too early")
	contains(t, r.run(t, "! helm upgrade"+release+" deploy/chart --reuse-values --set nova.namespace=,nova.cloudSecret=\n"), "keep nova.namespace")
	contains(t, r.run(t, "! kubectl delete -k deploy/controller --dry-run=server\n"), "would not start without it")
	contains(t, r.run(t, "! helm uninstall"+release+"\n"), "would not start without it")
	r.run(t, "helm rollback"+release+" $(helm list -n kubelet-cpu-agent --uninstalling | awk 'NR == 2 { print $3 }')\n")
	r.restartCompute(t, forNova)

	t.Log("as the guide says")
	overrides := r.saveSets(t)
	contains(t, overrides, "name: "+r.node)
	r.upgradeNova(t, "[compute]\n"+strings.ReplaceAll(strings.Join(regexp.MustCompile(`cpu_\w+_set: .*\n`).FindAllString(overrides, -1), ""), ":", " ="))
	r.awaitUnwired(t)
	r.awaitRunning(t, forNova.sets)
	r.removeRelease(t)
	r.restartCompute(t, forNova)
}

// saveSets returns the chart's overrides that have each Node's sets, and leaves an empty policy.
func (r *reader) saveSets(t *testing.T) string {
	r.run(t, strings.Join(tools.Commands(t, "docs/upgrade.md", "Give Nova its sets back", 2), ""))
	r.space.awaitReason(t, "leaving", "InEffect")
	return r.run(t, "cat cpu-sets.yaml")
}

func (r *reader) awaitUnwired(t *testing.T) {
	eventually(t, "wired DaemonSets", "0", func() string { return r.space.field(t, "nwp/leaving", ".status.wired") })
}

func (r *reader) removeRelease(t *testing.T) {
	revert, rest, _ := strings.Cut(tools.Commands(t, "docs/upgrade.md", "Uninstall with Helm", 1)[0], "\n")
	r.run(t, revert)
	for _, n := range r.fleet.nodes {
		n.kill()
		n.running.Wait()
	}
	// The reverting pods stand in place of the daemons'.
	for _, pod := range r.pods(t, home, home) {
		r.space.Kubectl(t, "", "-n", home, "delete", "pod", pod.Name, "--force", "--ignore-not-found")
	}
	for _, n := range r.fleet.nodes {
		if o := n.newAgent(t.Context(), n.podKubeconfig(t)).Revert(t.Context()); o.Failed() {
			t.Fatal(n.node, o.Findings)
		}
	}
	// No kubelet makes those pods Ready, or ends the pods of a namespace that is deleted.
	_, rest, _ = strings.Cut(rest, "\n")
	r.run(t, strings.Replace(rest, "delete namespace", "delete --wait=false namespace", 1))
	r.controller.Stop()
}

// newReader starts a cluster and a cloud without compute nodes.
func newReader(t *testing.T, helm string) *reader {
	s, cloud := startSuite(t, controlplane.Options{Scheduler: true, ControllerManager: true}), novalab.Start(t)
	f := &fleet{site: &site{cloud: cloud, space: &space{s, "openstack"}, root: t}, stops: make(chan stop)}
	r := &reader{fleet: f, desk: tools.NewDesk(t), novaChart: t.TempDir()}
	r.desk.Env = append(r.desk.Env, "KUBECONFIG="+s.AdminKubeconfig(), "OS_CLOUD="+novalab.CloudName, "XDG_CACHE_HOME="+t.TempDir())
	r.desk.Install(t, "helm", tools.Path(t, helm))
	r.desk.Install(t, "openstack", tools.Path(t, "openstack"))
	r.desk.Install(t, home, tools.Build(t, "./cmd/"+home))
	r.desk.Install(t, name, tools.Build(t, "./cmd/"+name))
	r.save(t, "clouds.yaml", cloud.CloudsYAML())
	r.save(t, "ca.crt", string(s.CA()))
	r.desk.Run(t, "kubectl create namespace openstack\n", "kubectl -n openstack create serviceaccount nova-compute\n")
	f.addNode(t, "control-plane", func(node *corev1.Node) {
		node.Labels = map[string]string{corev1.LabelHostname: node.Name}
		node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	})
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
	return r
}

// addHost takes a node whose agent is to have no setting but those that the guide gives it.
func (r *reader) addHost(t *testing.T, n *agentNode) {
	n.usesDefaults = true
	n.systemd.UseCgroups(allCPUs, false)
	n.showPodsMemory()
	r.fleet.Kubectl(t, "", "label", "node", n.node, corev1.LabelHostname+"="+n.node)
	r.fleet.nodes = append(r.fleet.nodes, n)
	r.agentNode = r.fleet.nodes[0]
}

// installNova installs the real chart's workloads, if the corpus is there.
func (r *reader) installNova(t *testing.T) {
	check(t, os.CopyFS(r.novaChart, os.DirFS(chart)))
	if manifests, err := os.ReadFile(tools.Repo(t, "..", "shared", "corpus", "nova", "default.yaml")); err == nil {
		check(t, os.WriteFile(filepath.Join(r.novaChart, "templates", "workloads.yaml"), manifests, 0o600))
	}
	r.desk.Run(t, "helm install nova "+r.novaChart+" -n openstack --no-hooks\n")
	eventually(t, "nova-compute runs", true, func() bool { return r.PID() != 0 })
}

// hostsDaemonSet is what the chart makes of a host's overrides: a DaemonSet whose nova.conf has more.
func hostsDaemonSet(node, conf string) string {
	pod := template("nova", "compute", fmt.Sprintf("nodeSelector: {%s: %s}", corev1.LabelHostname, node))
	pod = strings.Replace(pod, "{metadata: {", fmt.Sprintf("{metadata: {annotations: {%s: %q}, ", overridesAnnotation, conf), 1)
	return fmt.Sprintf("{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: nova-compute-of-%s}, "+
		"spec: {selector: {matchLabels: {application: nova, component: compute}}, template: %s}}\n", node, pod)
}

// upgradeNova replaces the DaemonSet by one for the host.
func (r *reader) upgradeNova(t *testing.T, conf string) {
	t.Helper()
	file := filepath.Join(r.novaChart, "templates", "workloads.yaml")
	check(t, os.Remove(file))
	check(t, os.WriteFile(file, []byte(hostsDaemonSet(r.node, conf)), 0o600))
	r.desk.Run(t, "helm upgrade nova "+r.novaChart+" -n openstack --no-hooks\n")
}

// playKubelet starts the controller as its Deployment now says, and from the first time on brings the agent's ConfigMap to the node.
func (r *reader) playKubelet(t *testing.T) {
	t.Helper()
	r.space.Kubectl(t, "", "wait", "--for=condition=Established", "crd/novaworkloadpolicies.kubelet-cpu-agent.io")
	if r.controller != nil {
		r.controller.Terminate()
	} else {
		go r.mountConfig(t.Context())
	}
	flags := r.space.Kubectl(t, "", "-n", home, "get", "deployment", name, "-o", "jsonpath={.spec.template.spec.containers[0].args[2:]}")
	r.controller = new(r.space.startController(t, strings.Fields(flags)...))
}

func (r *reader) mountConfig(ctx context.Context) {
	for last := ""; ctx.Err() == nil; time.Sleep(kubeletPace) {
		var files corev1.ConfigMap
		if r.space.client.Get(ctx, client.ObjectKey{Namespace: home, Name: home}, &files) == nil && files.Data["config.yaml"] != last {
			last = files.Data["config.yaml"]
			for _, n := range r.fleet.nodes {
				n.files.WriteAtOnce(config.DefaultPath, last)
			}
		}
	}
}

func (r *reader) pods(t *testing.T, namespace, program string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	check(t, r.space.client.List(t.Context(), &list, client.InNamespace(namespace), client.MatchingLabels{"app.kubernetes.io/name": program}))
	if len(list.Items) == 0 {
		t.Fatalf("%s has no pod", program)
	}
	return list.Items
}

// restartCompute proves that a new pod starts, with these sets.
func (r *reader) restartCompute(t *testing.T, want split) {
	t.Helper()
	old := r.PID()
	r.space.kubectl(t, "delete", "pod", "-l", "application=nova,component=compute")
	eventually(t, "a new nova-compute", true, func() bool { return r.PID() != 0 && r.PID() != old })
	r.awaitRunning(t, want.sets)
}

func (r *reader) save(t *testing.T, file, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(r.desk.Clone, file), []byte(text), 0o600))
}

func (r *reader) configure(t *testing.T, to split) {
	t.Helper()
	r.save(t, "config.yaml", fmt.Sprintf("pools: {platform: '0-1', default: '%s', vm: '%s', vm-shared: '%s'}\n", to.pods, to.sets.Dedicated, to.sets.Shared))
}

func (r *reader) ship(t *testing.T, to split) {
	t.Helper()
	r.configure(t, to)
	r.run(t, shipConfig)
}

func (r *reader) run(t *testing.T, commands string) string {
	t.Helper()
	filled := strings.NewReplacer("NODE", r.node, "HYPERVISOR", r.node, "HOST", r.node, "UUID", r.provider)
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
