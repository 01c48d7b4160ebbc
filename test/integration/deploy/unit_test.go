//go:build integration

package deploy_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	nodeagent "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// The blocks of commands in docs/unit-rollout.md, in their order.
const (
	installRights = iota
	makeRequest
	signRequest
	makeKubeconfig
	installKubeconfig
	withdrawRights
	guideSteps
)

// guide runs the page's commands in one directory, which stands for the workstation and the node.
type guide struct {
	cluster
	dir    string
	host   fakenode.Host
	blocks []string
}

func TestUnitRollout(t *testing.T) {
	c := cluster{controlplane.Start(t, controlplane.Options{})}
	c.startSigner(t)
	c.addNode(t, "mine", "127.0.0.1")
	c.addNode(t, "other", "127.0.0.1")
	g := c.openGuide(t)
	for step := range withdrawRights {
		check(t, g.follow(t, step, "mine"))
	}
	unit := connect(t, g.host.Path("/etc/kubelet-cpu-agent/kubeconfig"))
	eventually(t, func() error {
		if err := patchNode(t, unit, "other", "{}"); !apierrors.IsInvalid(err) {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})

	t.Run("an agent takes a slot", g.testAgent)
	t.Run("Node", func(t *testing.T) { c.testNodeRules(t, unit) })
	t.Run("Leases", func(t *testing.T) { c.testLeaseRules(t, unit) })
	t.Run("other rights", func(t *testing.T) { c.testUnitRights(t, unit) })
	t.Run("kubelet's identity would not do", c.testKubeletTakesNoSlot)
	t.Run("a request for another identity is not signed", func(t *testing.T) {
		check(t, os.Link(filepath.Join(g.dir, "mine.csr"), filepath.Join(g.dir, "other.csr")))
		if g.follow(t, signRequest, "other") == nil {
			t.Error("the commands succeeded")
		}
		equal(t, "requests", c.Kubectl(t, "", "get", "csr", "-o", "name"), "")
	})
	t.Run("withdrawing the rights leaves the DaemonSet's", func(t *testing.T) {
		c.Kubectl(t, "", "apply", "-k", tools.Repo(t, "deploy/daemonset"))
		check(t, g.follow(t, withdrawRights, ""))
		c.Kubectl(t, "", "get", "-k", tools.Repo(t, "deploy/daemonset"))
		eventually(t, func() error {
			if _, err := unit.CoreV1().Nodes().Get(t.Context(), "mine", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
				return errors.New("the certificate can still read its Node")
			}
			return nil
		})
	})
}

// startSigner runs the real signing controller, with an authority that the API server then trusts too.
func (c cluster) startSigner(t *testing.T) {
	dir := t.TempDir()
	cert, key := filepath.Join(dir, "signer.crt"), filepath.Join(dir, "signer.key")
	run(t, tools.Path(t, "openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=signer", "-keyout", key, "-out", cert)
	// The API server reads its --client-ca-file again when that changes.
	write(t, filepath.Dir(c.AdminKubeconfig()), "ca.crt", string(c.CA())+read(t, cert))
	process.Start(t, tools.Path(t, "kube-controller-manager"), "--controllers=certificatesigningrequest-signing-controller",
		"--cluster-signing-cert-file="+cert, "--cluster-signing-key-file="+key,
		"--kubeconfig="+c.AdminKubeconfig(), "--leader-elect=false", "--secure-port=0")
}

func (c cluster) openGuide(t *testing.T) guide {
	g := guide{cluster: c, dir: t.TempDir(), host: fakenode.NewHost(t, fakenode.R)}
	g.host.Write(config.DefaultPath, "pools: {platform: {cores: 1}, vm: {cores: 1}}\n")
	check(t, os.Symlink(tools.Repo(t, "deploy"), filepath.Join(g.dir, "deploy")))
	check(t, os.Symlink(tools.Path(t, "kubectl"), filepath.Join(g.dir, "kubectl")))
	for _, block := range tools.Commands(t, "docs/unit-rollout.md", "", guideSteps) {
		g.blocks = append(g.blocks, strings.ReplaceAll(block, "/etc/kubelet-cpu-agent", g.host.Path("/etc/kubelet-cpu-agent")))
	}
	return g
}

func (g guide) follow(t *testing.T, step int, node string) error {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", g.blocks[step])
	cmd.Dir = g.dir
	cmd.Env = append(os.Environ(), "NODE="+node, "PATH="+g.dir+":"+os.Getenv("PATH"), "KUBECONFIG="+g.AdminKubeconfig(), "KUBECACHEDIR="+g.dir)
	_, err := try(cmd)
	return err
}

// testAgent runs the real agent with the config that the guide has left. Systemd and kubelet are fakes.
func (g guide) testAgent(t *testing.T) {
	g.host.Write("/etc/hostname", "mine\n")
	g.host.Write("/program", "the agent's binary")
	g.host.Write(fakenode.KubeletConfig, kubeletcfg.Header)
	systemd := fakenode.NewSystemd(g.host, "kubelet.service")
	systemd.Report = func(s fakenode.Status) {
		status := fmt.Sprintf(`{"status": {"capacity": {"cpu": %q}, "allocatable": {"cpu": %q}}}`, s.Capacity, s.Allocatable)
		_, err := g.Client().CoreV1().Nodes().Patch(t.Context(), "mine", types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
		check(t, err)
	}
	systemd.StartKubelet()
	holders := func() string {
		return g.Kubectl(t, "", "-n", agent, "get", "leases", "-o", "jsonpath={.items[*].spec.holderIdentity}")
	}
	var duringRestart string
	systemd.Before = func(_ context.Context, call string) error {
		if call == "restart" {
			duringRestart = holders() + " " + g.Kubectl(t, "", "get", "node", "mine", "-o", "jsonpath={.spec.unschedulable}")
		}
		return nil
	}
	a := nodeagent.New(&config.Loader{Host: g.host.Attach(nil), Given: map[string]string{"settle": "0s"}}, slog.New(slog.DiscardHandler))
	a.Systemd, a.Program = systemd, g.host.Path("/program")

	result := a.Apply(t.Context(), false)
	if result.Failed() || result.Findings.Has("uncoordinated") || result.Findings.Has("publish-failed") {
		t.Fatal(result.Findings)
	}
	equal(t, "the slot's holder and the cordon during the restart", duringRestart, "mine true")
	equal(t, "the holders afterwards", holders(), "")
	node, err := g.Client().CoreV1().Nodes().Get(t.Context(), "mine", metav1.GetOptions{})
	check(t, err)
	equal(t, "the state", nodeapi.ParseStatus(node.Annotations).State, nodeapi.Applied)
	equal(t, "the cordon afterwards", node.Spec.Unschedulable, false)
	contains(t, g.Kubectl(t, "", "get", "events", "-o", "jsonpath={.items[*].involvedObject.name}"), "mine")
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
	nameless := connect(t, c.UserKubeconfig(t, "mine", "cpu-agent:nodes"))
	verdict(t, "a member with another kind of name", patchNode(t, nameless, "mine", status), "must be for the user")

	for request, err := range map[string]error{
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
