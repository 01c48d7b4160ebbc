//go:build integration

package deploy_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	nodeagent "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// TestUnitRollout runs the commands of the guide for units, and an agent that has only kubelet's credential.
func TestUnitRollout(t *testing.T) {
	c := cluster{controlplane.Start(t, controlplane.Options{ControllerManager: true})}
	c.addNode(t, "mine", "127.0.0.1")
	c.addNode(t, "other", "127.0.0.1")
	c.follow(t, tools.Commands(t, "docs/install.md", "Let units take turns", 1)[0])
	pod := c.bindPod(t, agent+"-unit", "mine")
	unit := connect(t, c.kubeconfigOf(t, pod))
	eventually(t, func() error {
		if err := patchNode(t, unit, "other", "{}"); !apierrors.IsInvalid(err) {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})

	t.Run("an agent takes a slot and taints", func(t *testing.T) { c.testUnit(t, "mine", "mine false "+nodeapi.ChangingTaint) })
	t.Run("without the pod, apply goes ahead and cordons", func(t *testing.T) { c.testUnit(t, "other", " true ") })
	t.Run("Node", func(t *testing.T) { c.testNodeRules(t, unit) })
	t.Run("Leases", func(t *testing.T) { c.testLeaseRules(t, unit) })
	t.Run("other rights", func(t *testing.T) { c.testUnitRights(t, unit) })
	t.Run("a loan ends with its pod", func(t *testing.T) {
		api, _, err := kube.Connect(kube.Credentials{Kubeconfig: c.NodeKubeconfig(t, "mine"), IsKubelets: true, Namespace: agent})
		check(t, err)
		check(t, errorOf(api.Slots(t.Context(), agent)))
		c.Kubectl(t, "", "-n", agent, "delete", "pod", pod.Name, "--force")
		eventually(t, func() error {
			if _, err := api.Slots(t.Context(), agent); !apierrors.IsForbidden(err) {
				return fmt.Errorf("without the pod: %w", err)
			}
			return nil
		})
		c.bindPod(t, agent+"-unit", "mine")
		eventually(t, func() error { return errorOf(api.Slots(t.Context(), agent)) })
	})
	t.Run("kubelet's identity would not do", c.testKubeletTakesNoSlot)
	t.Run("withdrawing the rights leaves the DaemonSet's", func(t *testing.T) {
		c.Kubectl(t, "", "apply", "-k", tools.Repo(t, "deploy/daemonset"))
		c.follow(t, tools.Commands(t, "docs/upgrade.md", "Uninstall the unit", 2)[1])
		c.Kubectl(t, "", "get", "-k", tools.Repo(t, "deploy/daemonset"))
	})
}

// follow runs a guide's commands in the repository.
func (c cluster) follow(t *testing.T, commands string) {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", commands)
	cmd.Dir = tools.Repo(t)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(tools.Path(t, "kubectl"))+":"+os.Getenv("PATH"), "KUBECONFIG="+c.AdminKubeconfig(), "KUBECACHEDIR="+t.TempDir())
	_, err := try(cmd)
	check(t, err)
}

// testUnit runs the real agent, and wants the slot's holder, the cordon and the agent's taint during the restart. Systemd and kubelet are fakes.
func (c cluster) testUnit(t *testing.T, name, want string) {
	files := fakenode.NewLiveHost(t, fakenode.R)
	files.Write(config.DefaultPath, "fence: []\npools: {platform: {cores: 1}, vm: {cores: 1}}\n")
	files.Write("/program", "the agent's binary")
	files.Write(fakenode.KubeletConfig, kubeletcfg.Header)
	systemd := fakenode.NewSystemd(files, "kubelet.service", "--kubeconfig="+c.NodeKubeconfig(t, name))
	systemd.Report = func(s fakenode.Status) {
		status := fmt.Sprintf(`{"status": {"capacity": {"cpu": %q}, "allocatable": {"cpu": %q}, "nodeInfo": {"bootID": %q},
			"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`, s.Capacity, s.Allocatable, s.BootID, s.Time.Format(time.RFC3339))
		check(t, errorOf(c.Client().CoreV1().Nodes().PatchStatus(t.Context(), name, []byte(status))))
	}
	systemd.StartKubelet()
	describe := func() string {
		node, err := c.Client().CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		text := fmt.Sprint(c.Kubectl(t, "", "-n", agent, "get", "leases", "-o", "jsonpath={.items[*].spec.holderIdentity}"), " ", node.Spec.Unschedulable, " ")
		if kube.HasTaint(node, nodeapi.ChangingTaint) {
			text += nodeapi.ChangingTaint
		}
		return text
	}
	var duringRestart string
	systemd.Before = func(_ context.Context, call string) error {
		if call == "restart" {
			duringRestart = describe()
		}
		return nil
	}
	given := map[string]string{"settle": "0s", "kubelet-version": "1.34", "kubelet-health-url": "fake"}
	a := nodeagent.New(&config.Loader{Host: files.Attach(nil), Given: given}, slog.New(slog.DiscardHandler))
	a.Systemd, a.Program, a.Healthy = systemd, "/program", func(context.Context, string) error { return nil }

	result := a.Apply(t.Context(), false)
	if result.Status.State != nodeapi.Applied || result.Findings.Has("publish-failed") {
		t.Fatal(result.Status, result.Findings)
	}
	equal(t, "during the restart", duringRestart, want)
	equal(t, "afterwards", describe(), " false ")
}

func (c cluster) testUnitRights(t *testing.T, unit kubernetes.Interface) {
	ctx, core, all := t.Context(), unit.CoreV1(), metav1.ListOptions{}
	status := annotate(nodeapi.StatusAnnotation, `"{}"`)
	verdict(t, "get another Node", errorOf(core.Nodes().Get(ctx, "other", metav1.GetOptions{})), allowed)
	verdict(t, "list Nodes", errorOf(core.Nodes().List(ctx, all)), allowed)
	verdict(t, "patch another Node", patchNode(t, unit, "other", status), "only its own Node")
	verdict(t, "an Event about another Node", errorOf(core.Events("default").Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "other"}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "other"},
	}, metav1.CreateOptions{})), "only about its own Node")

	for request, err := range map[string]error{
		"list pods":            errorOf(core.Pods("").List(ctx, all)),
		"list Secrets":         errorOf(core.Secrets(agent).List(ctx, all)),
		"list ConfigMaps":      errorOf(core.ConfigMaps(agent).List(ctx, all)),
		"list heartbeats":      errorOf(unit.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, all)),
		"patch its own status": errorOf(core.Nodes().PatchStatus(ctx, "mine", []byte("{}"))),
		"create a Node":        errorOf(core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}}, metav1.CreateOptions{})),
		"delete its own Node":  core.Nodes().Delete(ctx, "mine", metav1.DeleteOptions{}),
		"create a pod":         errorOf(core.Pods(agent).Create(ctx, &corev1.Pod{}, metav1.CreateOptions{})),
		"delete a pod":         core.Pods("default").Delete(ctx, "any", metav1.DeleteOptions{}),
		"an Event elsewhere":   errorOf(core.Events(agent).Create(ctx, &corev1.Event{}, metav1.CreateOptions{})),
		"list requests":        errorOf(unit.CertificatesV1().CertificateSigningRequests().List(ctx, all)),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want Forbidden", request, err)
		}
	}
}

func (c cluster) testKubeletTakesNoSlot(t *testing.T) {
	c.Kubectl(t, "", "-n", agent, "create", "rolebinding", "kubelets", "--role="+agent+"-unit", "--group=system:nodes")
	leases := connect(t, c.NodeKubeconfig(t, "mine")).CoordinationV1().Leases(agent)
	eventually(t, func() error { return errorOf(leases.List(t.Context(), metav1.ListOptions{})) })
	_, err := leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: agent + "-slot-0"}}, metav1.CreateOptions{})
	contains(t, fmt.Sprint(err), `can only access leases in the "kube-node-lease"`)
}

func errorOf[T any](_ T, err error) error { return err }
