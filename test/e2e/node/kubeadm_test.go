//go:build e2e

package node

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	kubeadmRewrite = "kubeadm upgrade node phase kubelet-config"
	dropInDir      = "/etc/kubernetes/kubelet.conf.d"
)

// kubeadmCluster is what "kubeadm init" leaves in a cluster for a worker's upgrade to read.
const kubeadmCluster = `apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    kubernetesVersion: v` + lab.DefaultKubelet + `
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubeadm-nodes}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config, kubelet-config], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubeadm-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubeadm-nodes}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
`

// kubeadmInstance is what "kubeadm join" leaves on a node.
const kubeadmInstance = "containerRuntimeEndpoint: unix:///run/containerd/containerd.sock\n"

func testKubeadm(t *testing.T, n node) {
	n.start(t, brisk(plainConfig(t)))
	n.Put(t, "/usr/bin/kubeadm", read(t, tools.Path(t, "kubeadm-"+lab.DefaultKubelet)), 0o755)
	n.Put(t, "/var/lib/kubelet/instance-config.yaml", []byte(kubeadmInstance), 0o644)
	n.Cluster.Kubectl(t, kubeadmCluster, "--namespace=kube-system", "apply", "-f", "-")
	n.awaitApplied(t, "4")
	pod := n.RunPod(t, "steady", "1")

	step(t, "the daemon puts its keys back into the main file, and keeps kubeadm's", func(t *testing.T) {
		n.publishKubeletConfig(t, 70)
		n.Run(t, kubeadmRewrite)
		n.AwaitScript(t, `grep 'cpu: "4"' `+kubeletConfig)
		n.awaitRounds(t)
		wantContains(t, n.Run(t, "cat "+kubeletConfig), `cpu: "4"`, "maxPods: 70")
		n.wantStarts(t, 1)
	})
	step(t, "it carries them over to a new drop-in directory, with no restart of its own", func(t *testing.T) {
		n.Run(t, "mkdir "+dropInDir+"; echo KUBELET_EXTRA_ARGS=--config-dir="+dropInDir+" >/etc/default/kubelet")
		n.restartKeepingAllocatable(t, "systemctl restart kubelet", 70)
		n.AwaitScript(t, `grep 'cpu: "4"' `+dropInDir+"/90-kubelet-cpu-agent.conf")
		n.awaitRounds(t)
		n.awaitApplied(t, "4")
		n.wantStarts(t, 2)
	})
	step(t, "then an upgrade never shows the wrong allocatable", func(t *testing.T) {
		n.publishKubeletConfig(t, 80)
		n.restartKeepingAllocatable(t, kubeadmRewrite+"; systemctl restart kubelet", 80)
		n.awaitRounds(t)
		n.awaitApplied(t, "4")
		// So the drop-in did it, and not a repair that happened to come before the restart.
		if file := n.Run(t, "cat "+kubeletConfig); strings.Contains(file, "systemReserved") {
			t.Errorf("the main file has a reservation:\n%s", file)
		}
		n.wantStarts(t, 3)
		n.wantUndisturbed(t, pod)
	})
}

// publishKubeletConfig sets the config that kubeadm gives to nodes. The Node shows
// maxPods, which tells what config kubelet runs with.
func (n node) publishKubeletConfig(t *testing.T, maxPods int) {
	t.Helper()
	object := n.Cluster.Kubectl(t, "", "create", "configmap", "kubelet-config", "--dry-run=client", "-o=yaml",
		fmt.Sprintf("--from-literal=kubelet=%smaxPods: %d\n", plainConfig(t), maxPods))
	n.Cluster.Kubectl(t, object, "--namespace=kube-system", "apply", "-f", "-")
}

// restartKeepingAllocatable runs a script that restarts kubelet, and checks each
// version of the Node up to the first that has the new maxPods.
func (n node) restartKeepingAllocatable(t *testing.T, script string, maxPods int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	before := n.object(t)
	versions, err := n.Cluster.Client().CoreV1().Nodes().Watch(ctx, metav1.SingleObject(before.ObjectMeta))
	if err != nil {
		t.Fatal(err)
	}
	defer versions.Stop()
	n.Run(t, script)
	for event := range versions.ResultChan() {
		object, isNode := event.Object.(*corev1.Node)
		if !isNode {
			t.Fatalf("watching the Node: %v", event.Object)
		}
		if was, now := before.Status.Allocatable.Cpu(), object.Status.Allocatable.Cpu(); !now.Equal(*was) {
			t.Fatalf("allocatable CPU went from %s to %s", was, now)
		}
		if object.Status.Allocatable.Pods().Value() == maxPods {
			return
		}
	}
	t.Fatalf("the Node never showed room for %d pods", maxPods)
}
