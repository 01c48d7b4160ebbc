//go:build e2e

package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	controller = "nova-workload-controller"

	controllerOverlay = `resources: [../deploy/controller]
images:
- {name: ` + controller + `, newName: ` + name + `, newTag: ` + version + `}
`

	// sampleCompute has the chart's labels and container name. It tolerates nothing itself.
	sampleCompute = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nova-compute}
spec:
  selector:
    matchLabels: {application: nova, component: compute}
  template:
    metadata:
      labels: {application: nova, component: compute}
    spec:
      containers:
      - {name: nova-compute, image: "` + lab.BusyboxImage + `", imagePullPolicy: Never}
`
)

// controllerSite has the controller, and a Nova in the namespace of the examples.
type controllerSite struct{ site }

// testController runs the controller from the agent's image, as deploy/controller has it. No agent runs:
// the test writes the Node's annotations.
func testController(t *testing.T, n node) {
	n.dist = buildDist(t)
	s := controllerSite{n.newSite(t)}
	n.follow(t, []step{
		{"both replicas become Ready", s.testReady},
		// The tunnel has to outlast this step.
		{"the API server reaches the webhook", func(step *testing.T) { s.testReachable(step, t) }},
		{"the webhook gives nova-compute its Node's settings", s.testAdmitted},
		{"the reconciler hands over new sets", s.testHandedOver},
		{"the reconciler applies a new policy", s.testNewPolicy},
	})
}

func (s controllerSite) nova(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	return s.Cluster.Kubectl(t, stdin, append([]string{"--namespace", "openstack"}, args...)...)
}

// awaitField waits for a JSONPath of objects in Nova's namespace.
func (s controllerSite) awaitField(t *testing.T, objects, path, want string) {
	t.Helper()
	lab.Eventually(t, func() string {
		if got := s.nova(t, "", "get", objects, "-o", "jsonpath="+path); got != want {
			return fmt.Sprintf("%s of %s is %q, want %q", path, objects, got, want)
		}
		return ""
	})
}

func (s controllerSite) publish(t *testing.T, dedicated string) {
	t.Helper()
	s.Cluster.Kubectl(t, "", "annotate", "--overwrite", "node", s.Name,
		nodeapi.PoolsAnnotation+"="+nodeapi.Encode(nodeapi.Pools{"vm": {Role: "vm", CPUs: dedicated}}),
		nodeapi.NovaAnnotation+"="+nodeapi.Encode(nodeapi.NovaSettings{
			NovaCPUs: nodeapi.NovaCPUs{Dedicated: dedicated}, NovaMemory: nodeapi.NovaMemory{ReservedMB: 1024},
		}))
}

// wantRunning waits for the policy to be Ready, and asks the container what it was given.
func (s controllerSite) wantRunning(t *testing.T, dedicated string) {
	t.Helper()
	s.awaitField(t, "pods", "{.items[*].status.containerStatuses[*].ready}", "true")
	s.awaitField(t, "nwp/nova", "{.status.conditions[0].reason} {.status.workloads[*].state}", "InEffect InEffect")
	given := s.nova(t, "", "exec", "daemonset/nova-compute", "-c", "nova-compute", "--",
		"sh", "-c", "echo $OS_COMPUTE__CPU_DEDICATED_SET; cat /etc/nova/nova.conf.d/*")
	equal(t, "what nova-compute was given", given, dedicated+"\n[DEFAULT]\nreserved_host_memory_mb = 1024\n")
}

func (s controllerSite) testReady(t *testing.T) {
	s.ImportImage(t, s.artifact(t, name+"_"+version+".oci.tar"))
	check(t, os.WriteFile(filepath.Join(s.dir, "kustomization.yaml"), []byte(controllerOverlay), 0o644))
	s.Cluster.Kubectl(t, "", "apply", "-f", tools.Repo(t, "deploy/daemonset/namespace.yaml"))
	s.Cluster.Kubectl(t, "", "apply", "--warnings-as-errors", "-k", s.dir)
	lab.Eventually(t, func() string {
		if ready := s.kubectl(t, "get", "deployment", controller, "-o", "jsonpath={.status.readyReplicas}"); ready != "2" {
			return "the replicas are not Ready:\n" + s.kubectl(t, "get", "pods")
		}
		return ""
	})
	equal(t, "the image's version", strings.TrimSpace(s.kubectl(t, "exec", "deployment/"+controller, "--", controller, "--version")), controller+" version "+version)

	s.publish(t, "4-7")
	s.Cluster.Kubectl(t, "", "label", "node", s.Name, nodeapi.PoolLabel("vm")+"=true")
	s.Cluster.Kubectl(t, "", "taint", "node", s.Name, "node.example.com/compute=true:NoSchedule")
	for _, file := range []string{"namespace.yaml", "classes.yaml", "policy.yaml"} {
		s.Cluster.Kubectl(t, "", "apply", "-f", tools.Repo(t, "examples", "nova", file))
	}
	s.awaitField(t, "nwp/nova", "{.status.conditions[0].reason}", "InEffect")
}

// testReachable puts a tunnel to the Service in the place of kube-proxy, which the lab lacks.
func (s controllerSite) testReachable(t, owner *testing.T) {
	port := strconv.Itoa(process.FreePort(t))
	process.Start(owner, tools.Path(t, "kubectl"), "--kubeconfig", s.Cluster.AdminKubeconfig(), "--cache-dir", owner.TempDir(),
		"--namespace", name, "port-forward", "--address", "127.0.0.1", "service/"+controller, port+":443")
	s.Cluster.Route(s.kubectl(t, "get", "service", controller, "-o", "jsonpath={.spec.clusterIP}")+":443", "127.0.0.1:"+port)
	// An emulated CPU may take longer for the first requests than the webhook is given.
	lab.Eventually(t, func() string {
		if got := s.nova(t, sampleCompute, "apply", "-f-", "--dry-run=server", "-o", "yaml"); !strings.Contains(got, "nova-cpu-sets") {
			return "the webhook has not wired the DaemonSet:\n" + got
		}
		return ""
	})
}

func (s controllerSite) testAdmitted(t *testing.T) {
	const fields = "{.spec.template.spec.priorityClassName} {.spec.template.spec.tolerations[*].key} {..matchExpressions[*].key}"
	equal(t, "the new DaemonSet", s.nova(t, sampleCompute, "apply", "-f-", "-o", "jsonpath="+fields),
		strings.Join([]string{"compute-critical node.example.com/compute", nodeapi.ChangingTaint, nodeapi.JoiningTaint, nodeapi.PoolLabel("vm")}, " "))
	s.wantRunning(t, "4-7")
}

func (s controllerSite) testHandedOver(t *testing.T) {
	s.publish(t, "6-7")
	s.awaitField(t, "nwp/nova", "{.status.computePods[*].state}", "NeedsRestart")
	s.nova(t, "", "delete", "pods", "--all")
	s.wantRunning(t, "6-7")
	s.awaitField(t, "daemonset/nova-compute", "{.metadata.generation}", "1")
}

func (s controllerSite) testNewPolicy(t *testing.T) {
	s.nova(t, "", "patch", "nwp/nova", "--type=merge", "-p", `{"spec": {"rollout": "Immediate", "priorityClassName": {"nova_compute": "platform"}}}`)
	s.awaitField(t, "pods", "{.items[*].spec.priorityClassName}", "platform")
	s.wantRunning(t, "6-7")
	equal(t, "the replicas' restarts", s.container(t, "restartCount"), "0 0")
}
