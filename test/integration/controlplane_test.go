//go:build integration

package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

// The other tests prove something only if this cluster is as strict as a real one.
func TestControlPlane(t *testing.T) {
	cluster := controlplane.Start(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	for _, name := range []string{"a", "b"} {
		cluster.Kubectl(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q}, "status": {"allocatable": {"pods": "9"}}}`, name), "create", "-f-")
	}
	clientFor := func(t *testing.T, kubeconfig string) kubernetes.Interface {
		t.Helper()
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			t.Fatal(err)
		}
		return kubernetes.NewForConfigOrDie(config)
	}

	t.Run("a node may annotate only itself", func(t *testing.T) {
		nodes := clientFor(t, cluster.NodeKubeconfig(t, "a")).CoreV1().Nodes()
		patch := []byte(`{"metadata": {"annotations": {"k": "v"}}}`)
		if _, err := nodes.Patch(t.Context(), "a", types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			t.Errorf("its own Node: %v", err)
		}
		if _, err := nodes.Patch(t.Context(), "b", types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("another Node: got %v, want Forbidden", err)
		}
	})

	t.Run("a service account is known and has no rights", func(t *testing.T) {
		client := clientFor(t, cluster.ServiceAccountKubeconfig(t, "default", "reader"))
		if _, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
	})

	t.Run("a Deployment gets a scheduled pod", func(t *testing.T) {
		cluster.Kubectl(t, "", "create", "deployment", "web", "--image=none")
		cluster.Kubectl(t, "", "wait", "deployment/web", "--for=jsonpath={.status.replicas}=1")
		cluster.Kubectl(t, "", "wait", "pods", "--all", "--for=condition=PodScheduled")
	})

	t.Run("the API server follows a route", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "routed")
		}))
		defer server.Close()
		cluster.Route("10.96.0.99:8080", server.Listener.Addr().String())
		cluster.Kubectl(t, "", "patch", "node", "a", "--subresource=status", "-p", `{"status": {"addresses": [{"type": "InternalIP", "address": "10.96.0.99"}]}}`)
		if got := cluster.Kubectl(t, "", "get", "--raw=/api/v1/nodes/http:a:8080/proxy/"); got != "routed" {
			t.Errorf("got %q", got)
		}
	})

	t.Run("objects outlive the API server", func(t *testing.T) {
		nodes := cluster.Client().CoreV1().Nodes()
		cluster.StopAPIServer(t)
		if _, err := nodes.Get(t.Context(), "a", metav1.GetOptions{}); err == nil {
			t.Error("a stopped API server answered")
		}
		cluster.StartAPIServer(t)
		if _, err := nodes.Get(t.Context(), "a", metav1.GetOptions{}); err != nil {
			t.Error(err)
		}
	})
}
