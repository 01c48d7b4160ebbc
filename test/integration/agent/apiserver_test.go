//go:build integration

package agent

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
)

type cluster struct {
	*controlplane.Cluster
	t testing.TB
}

func (c cluster) addNode(name string) {
	if _, err := c.Client().CoreV1().Nodes().Create(c.t.Context(), &fakenode.NewCluster(name).Object, metav1.CreateOptions{}); err != nil {
		c.t.Fatal(err)
	}
}

// patchStatus does kubelet's part.
func (c cluster) patchStatus(name, status string) {
	_, err := c.Client().CoreV1().Nodes().Patch(c.t.Context(), name, types.MergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	if err != nil && c.t.Context().Err() == nil {
		c.t.Error(err)
	}
}

func (c cluster) report(name, allocatable string) {
	c.patchStatus(name, fmt.Sprintf(`{"allocatable":{"cpu":%q}}`, allocatable))
}

// node and awaitAnnotation are for the tests whose one Node is n1.
func (c cluster) node() *corev1.Node {
	node, err := c.Client().CoreV1().Nodes().Get(c.t.Context(), "n1", metav1.GetOptions{})
	if err != nil {
		c.t.Fatal(err)
	}
	return node
}

func (c cluster) awaitAnnotation(key, part string) {
	c.t.Helper()
	eventually(c.t, func() string {
		if got := c.node().Annotations[key]; !strings.Contains(got, part) {
			return fmt.Sprintf("%s is %q, want %q in it", key, got, part)
		}
		return ""
	})
}

func get(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func TestDaemonWithKubeletsCredential(t *testing.T) {
	c := cluster{controlplane.Start(t, controlplane.Options{}), t}
	c.addNode("n1")
	h := newHost(t, kubeletcfg.Header)
	kubeconfig, address := c.NodeKubeconfig(t, "n1"), fmt.Sprintf("127.0.0.1:%d", process.FreePort(t))
	// With no resync, each step below is the work of a watch or a retry.
	daemon := process.Start(t, binary(t), "run", "--host-root", h.Root, "--kubeconfig", kubeconfig, "--node-name", "n1", "--listen", address, "--resync", "24h")
	awaitFile := func(reserved string) {
		eventually(t, func() string {
			if text := h.Read(fakenode.KubeletConfig); !strings.Contains(text, `cpu: "`+reserved+`"`) {
				return "kubelet's config is " + text
			}
			return ""
		})
	}

	awaitFile("10")
	c.awaitAnnotation(nodeapi.StatusAnnotation, `"Pending"`)
	if pools := c.node().Annotations[nodeapi.PoolsAnnotation]; pools != "" {
		t.Errorf("pools were published before kubelet had them: %s", pools)
	}
	c.report("n1", "6")
	c.awaitAnnotation(nodeapi.PoolsAnnotation, `"vm":{"role":"vm","cpus":"4-7,12-15"}`)
	if node := c.node(); node.Labels[nodeapi.PoolLabel("vm")] != "true" || nodeapi.ParseStatus(node.Annotations).State != nodeapi.Applied {
		t.Errorf("labels and status did not come in the same patch: %v", node.ObjectMeta)
	}
	eventually(t, func() string {
		text := get("http://"+address+"/metrics") + get("http://"+address+"/healthz") + get("http://"+address+"/readyz")
		for _, want := range []string{
			`pool_cpus{pool="vm",role="vm"} 8`, `reservation_cpus{term="system_reserved"} 10`, `state{state="Applied"} 1`, "allocatable_cpus 6",
			"restart_pending 0", `kubelet_restarts_total{result="rolled_back"} 0`, `audit_breaches{kind="pod-reaches-pool"} 0`, "200 ok\n200 ok\n",
		} {
			if !strings.Contains(text, want) {
				return want + " is missing from " + text
			}
		}
		return ""
	})

	c.Kubectl(t, "", "annotate", "node", "n1", nodeapi.PauseAnnotation+"=maintenance")
	c.awaitAnnotation(nodeapi.StatusAnnotation, `"Paused"`)
	c.Kubectl(t, "", "annotate", "node", "n1", nodeapi.PauseAnnotation+"-")
	c.awaitAnnotation(nodeapi.StatusAnnotation, `"Applied"`)

	c.StopAPIServer(t)
	h.Write(config.DefaultFacts, eightForPods)
	awaitFile("8")
	c.StartAPIServer(t)
	c.report("n1", "8")
	c.awaitAnnotation(nodeapi.ReservationAnnotation, `"defaultPool":"8"`)

	daemon.Terminate()
	if !nodeapi.ParseReport(c.node().Annotations).Stopped {
		t.Error("the daemon did not say that it has stopped")
	}
	mustApply(t, h, "--kubeconfig", kubeconfig, "--node-name", "n1")
	before := c.node().ResourceVersion
	if mustApply(t, h, "--kubeconfig", kubeconfig, "--node-name", "n1"); c.node().ResourceVersion != before {
		t.Error("an apply with nothing to change wrote to the Node")
	}
	if doc := command(t, h, "revert", "--kubeconfig", kubeconfig, "--node-name", "n1"); len(doc.Findings) > 0 {
		t.Error(doc.Findings)
	}
	if node := c.node(); strings.Contains(fmt.Sprint(node.Annotations, node.Labels), nodeapi.Domain) {
		t.Errorf("revert left %v and %v", node.Annotations, node.Labels)
	}
	events := c.Kubectl(t, "", "describe", "node", "n1")
	for _, reason := range []string{"Applied", "Paused", "Reverted"} {
		if !strings.Contains(events, reason) {
			t.Errorf("kubectl describe shows no %s:\n%s", reason, events)
		}
	}
}
