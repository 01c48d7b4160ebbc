//go:build integration

package deploy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// The shipped ports are fixed, so each target has a loopback address of its own.
const (
	agentIP      = "127.98.58.1"
	controllerIP = "127.98.58.2"
	bareNodeIP   = "127.98.58.3"
	// exporter shows this machine's CPUs as those of the agent's node.
	exporter = agentIP + ":9100"
)

type prometheus struct {
	*process.Process
	address string
}

func (c cluster) testPrometheus(t *testing.T) {
	c.addNode(t, "compute-1", agentIP)
	c.addNode(t, "bare", bareNodeIP)
	// The CPUs that are in no pool give the dashboard a finding to show.
	config := write(t, t.TempDir(), "config.yaml", "facts: off\npools: {platform: '0,8', default: '1-3,9-11'}\nmemory: {platform: 8Gi, default: rest}")
	root := exampleHost(t, tools.Repo(t))
	node := fakenode.HostAt(t, root)
	node.SetRAM(fakenode.RAM{Total: 64 * ram.GiB})
	node.SetSpare(0, 60*ram.GiB, 2*ram.GiB)
	node.UseMemory(census.PodsSlice, ram.GiB)
	process.Start(t, tools.Build(t, "./cmd/"+agent), "run", "--config", config, "--host-root", root,
		"--kubeconfig", c.podKubeconfig(t, "compute-1"), "--listen", agentIP+":9858")
	process.Start(t, tools.Path(t, "prometheus-node-exporter"), "--collector.disable-defaults", "--collector.cpu", "--web.listen-address="+exporter)
	c.startController(t)
	p := c.startPrometheus(t)

	p.await(t, `up{job="kubelet-cpu-agent", node="compute-1"} == 1`)
	p.await(t, `up{job="kubelet-cpu-agent", node="bare"} == 0`)
	p.await(t, `count(up{job="nova-workload-controller"}) == 1 and count(up{job="nova-workload-controller"} == 1)`)
	p.await(t, `kubelet_cpu_agent_reservation_cpus{node="compute-1", term="system_reserved"} == 9`)
	p.await(t, `kubelet_cpu_agent_memory_bytes{node="compute-1", share="default"} == 56 * 2^30`)
	p.await(t, `count(ALERTS) == 1 and count(ALERTS{alertname="KubeletCPUAgentAbsent", node="bare"})`)

	var queries []string
	for _, panel := range load[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, monitoring(t, "dashboard.json")).Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
			p.await(t, strings.ReplaceAll(target.Expr, "$node", ".*"))
		}
	}
	if len(queries) == 0 {
		t.Error("the dashboard has no queries")
	}
	t.Logf("%d queries of the dashboard have data", len(queries))
	for _, r := range rules(t) {
		queries = append(queries, r.Expr)
	}
	c.troubleNova(t)
	// A query can have data although one of its terms is misspelt.
	names := regexp.MustCompile(`kubelet_cpu_agent_\w+`).FindAllString(strings.Join(queries, " "), -1)
	for _, metric := range slices.Compact(slices.Sorted(slices.Values(names))) {
		p.await(t, metric)
	}

	for _, target := range []string{agentIP + ":9858", controllerIP + ":8080"} {
		page, err := get(t.Context(), "http://"+target+"/metrics")
		check(t, err)
		lint := exec.Command(tools.Path(t, "promtool"), "check", "metrics")
		lint.Stdin = bytes.NewReader(page)
		_, err = try(lint)
		check(t, err)
	}
}

// startController stands in for one pod of the Deployment, and gives it a policy to work on.
func (c cluster) startController(t *testing.T) {
	template := podTemplate(t, "controller/deployment.yaml")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: controller, Labels: template.Labels}, Spec: template.Spec}
	pod, err := c.Client().CoreV1().Pods(agent).Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)
	pod.Status.PodIP = controllerIP
	_, err = c.Client().CoreV1().Pods(agent).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	check(t, err)

	webhook := controllerIP + ":9443"
	c.Route(c.Kubectl(t, "", "-n", agent, "get", "service", controller, "-o", "jsonpath={.spec.clusterIP}")+":443", webhook)
	process.Start(t, tools.Build(t, "./cmd/"+controller), "run", "--kubeconfig", c.ServiceAccountKubeconfig(t, agent, controller),
		"--webhook-address", webhook, "--metrics-address", controllerIP+":8080", "--health-address", "0",
	).Await(t, "the webhook", time.Minute, process.Listening(webhook))
	for _, file := range []string{"namespace.yaml", "classes.yaml", "policy.yaml"} {
		c.Kubectl(t, "", "apply", "-f", tools.Repo(t, "examples/nova", file))
	}
	eventually(t, func() error {
		c.Kubectl(t, "", "-n", "openstack", "create", "job", "admitted", "--image=none", "--dry-run=server")
		if page, err := get(t.Context(), "http://"+controllerIP+":8080/metrics"); !bytes.Contains(page, []byte("admissions_total")) {
			return errors.Join(errors.New("no request has reached the webhook"), err)
		}
		return nil
	})
}

// troubleNova brings about the controller's series that exist only during trouble.
func (c cluster) troubleNova(t *testing.T) {
	c.Kubectl(t, "", "annotate", "node", "bare", nodeapi.StatusAnnotation+`={"handover":{"id":"a","step":"DisablingService"}}`)
	c.Kubectl(t, "", "-n", "openstack", "patch", "nwp", "nova", "--type=merge", "-p", `{"spec":{"cloud":{"secretName":"missing"}}}`)
	// This Node has no CPU sets for the pod that it gets.
	c.Kubectl(t, "", "label", "node", "bare", "openstack-compute-node=enabled")
	c.Kubectl(t, "", "taint", "node", "bare", "example.com/anything-")
	c.Kubectl(t, "", "label", "namespace", "openstack", "pod-security.kubernetes.io/enforce=privileged")
	c.Kubectl(t, "", "-n", "openstack", "apply", "-f", tools.Repo(t, "examples/nova/manifests.yaml"))
}

// startPrometheus adds only a credential, a pace and node_exporter to the shipped scrape config.
func (c cluster) startPrometheus(t *testing.T) prometheus {
	config := regexp.MustCompile(`(?m)^  - role: \w+\n`).ReplaceAllStringFunc(read(t, monitoring(t, "scrape.yaml")), func(line string) string {
		return fmt.Sprintf("%s    kubeconfig_file: %q\n", line, c.AdminKubeconfig())
	})
	config += fmt.Sprintf("- {job_name: node, static_configs: [{targets: [%q], labels: {node: compute-1}}]}\n", exporter)
	config += fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n", monitoring(t, "alerts.yaml"))
	dir, address := t.TempDir(), fmt.Sprintf("127.0.0.1:%d", process.FreePort(t))
	return prometheus{process.Start(t, tools.Path(t, "prometheus"), "--config.file="+write(t, dir, "prometheus.yaml", config),
		"--storage.tsdb.path="+dir, "--web.listen-address="+address), address}
}

// await waits until a query has a result.
func (p prometheus) await(t *testing.T, query string) {
	t.Helper()
	p.Await(t, query, time.Minute, func(ctx context.Context) error {
		body, err := get(ctx, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query))
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		if err == nil && (json.Unmarshal(body, &answer) != nil || len(answer.Data.Result) == 0) {
			err = fmt.Errorf("no result: %s", body)
		}
		return err
	})
}
