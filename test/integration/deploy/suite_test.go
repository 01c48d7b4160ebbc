//go:build integration

// Package deploy_test checks what an operator installs: the manifests, the chart,
// the monitoring and the files of "make dist". No kubelet runs here.
package deploy_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	// agent is also the name of the namespace.
	agent      = "kubelet-cpu-agent"
	controller = "nova-workload-controller"
)

type cluster struct{ *controlplane.Cluster }

// TestCluster shares one control plane, which admits only baseline pods unless
// a namespace says otherwise.
func TestCluster(t *testing.T) {
	admission := write(t, t.TempDir(), "admission.yaml", `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {enforce: baseline}}
`)
	c := cluster{controlplane.Start(t, controlplane.Options{
		ControllerManager: true, APIServerFlags: []string{"--admission-control-config-file=" + admission},
	})}
	t.Run("helm3", c.testHelm("helm3"))
	t.Run("helm4", c.testHelm("helm4"))

	for _, dir := range []string{"daemonset", "controller"} {
		c.Kubectl(t, "", "apply", "--warnings-as-errors", "-k", tools.Repo(t, "deploy", dir))
	}
	t.Run("policy", c.testPolicy)
	t.Run("Prometheus", c.testPrometheus)
	t.Run("removing the controller leaves the agent", func(t *testing.T) {
		c.Kubectl(t, "", "delete", "-k", tools.Repo(t, "deploy/controller"))
		c.Kubectl(t, "", "get", "-k", tools.Repo(t, "deploy/daemonset"))
		c.Kubectl(t, "", "apply", "-k", tools.Repo(t, "deploy/controller"))
	})
	t.Run("removing the agent leaves the controller", func(t *testing.T) {
		c.Kubectl(t, "", "delete", "-k", tools.Repo(t, "deploy/daemonset"), "-l", "app.kubernetes.io/name="+agent)
		left := c.Kubectl(t, "", "get", "-k", tools.Repo(t, "deploy/daemonset"), "--ignore-not-found", "-o", "name")
		equal(t, "what is left", left, "namespace/"+agent+"\n")
		c.Kubectl(t, "", "get", "-k", tools.Repo(t, "deploy/controller"))
	})
}

// addNode makes up a Node with 6 allocatable CPUs, for the length of the test.
func (c cluster) addNode(t *testing.T, name, address string) {
	t.Helper()
	cpus := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("6")}
	_, err := c.Client().CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "example.com/anything", Effect: corev1.TaintEffectNoExecute}}},
		Status: corev1.NodeStatus{
			Capacity: cpus, Allocatable: cpus,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { c.Kubectl(t, "", "delete", "node", name) })
}

// bindPod does the scheduler's part for the pod of a DaemonSet.
func (c cluster) bindPod(t *testing.T, daemonSet, node string) corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	eventually(t, func() error {
		pods, err := c.Client().CoreV1().Pods(agent).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + daemonSet})
		check(t, err)
		for _, pod = range pods.Items {
			if pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0] == node {
				return nil
			}
		}
		return fmt.Errorf("the DaemonSet has made no pod for %s", node)
	})
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}
	check(t, c.Client().CoreV1().Pods(agent).Bind(t.Context(), binding, metav1.CreateOptions{}))
	return pod
}

// podKubeconfig has the token that kubelet would give the DaemonSet's pod on a Node.
func (c cluster) podKubeconfig(t *testing.T, node string) string {
	t.Helper()
	return c.kubeconfigOf(t, c.bindPod(t, agent, node))
}

func (c cluster) kubeconfigOf(t *testing.T, pod corev1.Pod) string {
	t.Helper()
	token := c.Kubectl(t, "", "-n", agent, "create", "token", pod.Spec.ServiceAccountName, "--bound-object-kind=Pod", "--bound-object-name="+pod.Name)

	path := c.ServiceAccountKubeconfig(t, agent, pod.Spec.ServiceAccountName)
	config, err := clientcmd.LoadFromFile(path)
	check(t, err)
	config.AuthInfos[config.CurrentContext].Token = strings.TrimSpace(token)
	check(t, clientcmd.WriteToFile(*config, path))
	return path
}

// exampleHost returns a copy of a tree's example host, on which no kubelet runs.
func exampleHost(t *testing.T, tree string) string {
	t.Helper()
	root := t.TempDir()
	check(t, os.CopyFS(root, os.DirFS(filepath.Join(tree, "examples/host"))))
	return root
}

// try returns a command's standard output, and its standard error in the error.
func try(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := try(exec.Command(program, args...))
	check(t, err)
	return out
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func read(t *testing.T, elem ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	check(t, err)
	return string(data)
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	tools.Eventually(t, time.Minute, 200*time.Millisecond, func() string {
		if err := attempt(); err != nil {
			return err.Error()
		}
		return ""
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}
