//go:build integration

// Package nova_test runs the controller's binary against a real control plane,
// with the manifests and the RBAC of deploy/controller. No kubelet runs: a test
// writes a pod's status where it needs one.
package nova_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	home     = "kubelet-cpu-agent"
	name     = "nova-workload-controller"
	patience = 45 * time.Second
)

// TestController shares one control plane. Each story has its own namespace
// and takes its Nodes away again.
func TestController(t *testing.T) {
	s := install(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	s.startController(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T, *space)
	}{
		{"Node annotated by the agent", testAgentNode},
		{"helm3 upgrades", testHelmUpgrades("helm3")},
		{"helm4 upgrades", testHelmUpgrades("helm4")},
		{"helm3 upgrades of the real chart's workloads", testCorpusUpgrades("helm3")},
		{"helm4 upgrades of the real chart's workloads", testCorpusUpgrades("helm4")},
		{"case 20 global default class", testGlobalDefaultClass},
		{"case 21 running Job", testRunningJob},
		{"case 22 libvirt by selector", testLibvirt},
		{"case 24 applying again", testApplyAgain},
		{"case 25 annotating", testAnnotate},
		{"case 26 affinity waits", testAffinityWaits},
		{"immediate rollout and removal", testImmediateAndRemoval},
		{"missing class", testMissingClass},
		{"CronJob and Job of one name", testCellSetup},
		{"operator", testOperator},
		{"Node trouble", testNodeTrouble},
		{"invalid and second policy", testPolicyChecks},
		{"opting in", testOptIn},
		{"CPU sets", testCPUSets},
		{"CPU sets outlive the policy", testWayOut},
		{"a pod that is not wired", testNotWired},
		{"a late taint", testLateTaint},
	} {
		t.Run(story.name, func(t *testing.T) { story.run(t, s.newSpace(t)) })
	}
}

// suite is a control plane with deploy/controller applied.
type suite struct {
	*controlplane.Cluster
	client client.Client
	spaces int
}

func install(t testing.TB, options controlplane.Options) *suite {
	t.Helper()
	s := startSuite(t, options)
	s.Kubectl(t, "", "apply", "-f", tools.Repo(t, "deploy", "daemonset", "namespace.yaml"))
	s.Kubectl(t, "", "apply", "--warnings-as-errors", "-k", tools.Repo(t, "deploy", "controller"))
	s.Kubectl(t, "", "wait", "--for=condition=Established", "crd/novaworkloadpolicies.kubelet-cpu-agent.io")
	s.Kubectl(t, "", "apply", "-f", tools.Repo(t, "examples", "nova", "classes.yaml"))
	s.Kubectl(t, "", "create", "priorityclass", "ordinary", "--value=10")
	return s
}

// startSuite starts a cluster that has nothing of the project's yet.
func startSuite(t testing.TB, options controlplane.Options) *suite {
	t.Helper()
	s := &suite{Cluster: controlplane.Start(t, options)}
	log.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	check(t, errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	config := s.Admin()
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	var err error
	s.client, err = client.New(config, client.Options{Scheme: scheme})
	check(t, err)
	return s
}

// replica is one running controller.
type replica struct {
	*process.Process
	webhook, metrics, health string
}

// startController runs a replica as the shipped service account, and returns once it is ready.
func (s *suite) startController(t testing.TB, flags ...string) replica {
	t.Helper()
	r := s.launchController(t, s.ServiceAccountKubeconfig(t, home, name), flags...)
	s.awaitServing(t, r)
	return r
}

func (s *suite) launchController(t testing.TB, kubeconfig string, flags ...string) replica {
	t.Helper()
	address := func() string { return "127.0.0.1:" + strconv.Itoa(process.FreePort(t)) }
	r := replica{webhook: address(), metrics: address(), health: address()}
	r.Process = process.Start(t, tools.Build(t, "./cmd/"+name), append([]string{"run", "--kubeconfig", kubeconfig,
		"--webhook-address", r.webhook, "--metrics-address", r.metrics, "--health-address", r.health}, flags...)...)
	return r
}

// awaitServing points the shipped Service at the replica once that is ready.
func (s *suite) awaitServing(t testing.TB, r replica) {
	t.Helper()
	r.await(t, "/readyz")
	s.routeWebhook(t, r.webhook)
}

// await waits until a health check passes.
func (r replica) await(t testing.TB, path string) {
	t.Helper()
	r.Await(t, path, 2*patience, func(ctx context.Context) error {
		_, err := fetch(ctx, "http://"+r.health+path)
		return err
	})
}

func (s *suite) routeWebhook(t testing.TB, to string) {
	t.Helper()
	var service corev1.Service
	check(t, s.client.Get(t.Context(), client.ObjectKey{Namespace: home, Name: name}, &service))
	s.Route(service.Spec.ClusterIP+":443", to)
}

func (r replica) scrape(t testing.TB) string {
	t.Helper()
	text, err := fetch(t.Context(), "http://"+r.metrics+"/metrics")
	check(t, err)
	return text
}

// metric returns the value of a series, or -1 if there is none.
func (r replica) metric(t testing.TB, series string) float64 {
	t.Helper()
	for line := range strings.Lines(r.scrape(t)) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			number, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			check(t, err)
			return number
		}
	}
	return -1
}

func fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// run returns all that a command prints, and fails the test if it fails.
func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until got returns want.
func eventually[T comparable](t testing.TB, what string, want T, got func() T) {
	t.Helper()
	tools.Eventually(t, patience, 50*time.Millisecond, func() string {
		if last := got(); last != want {
			return fmt.Sprintf("%s = %v, want %v", what, last, want)
		}
		return ""
	})
}

func equal[T comparable](t testing.TB, what string, want, got T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
