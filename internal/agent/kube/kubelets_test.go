package kube_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestPodsAreListedWithKubeletsCredential(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer kubelets" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprint(w, `{"items": [{}]}`)
	}))
	defer server.Close()
	kubeconfig := func(trust, user string) string {
		return fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: %q, %s}}], users: [{name: u, user: {%s}}]}",
			server.URL, trust, user)
	}
	own := filepath.Join(t.TempDir(), "own")
	if err := os.WriteFile(own, []byte(kubeconfig("insecure-skip-tls-verify: true", "token: own")), 0o600); err != nil {
		t.Fatal(err)
	}
	const plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: login, args: [%s], env: [{name: REGION, value: west}]}"
	for user, wantFault := range map[string]string{
		"token: kubelets":             "",
		"tokenFile: /run/link":        "",
		fmt.Sprintf(plugin, "token"):  "",
		fmt.Sprintf(plugin, "slip"):   "its program login: it printed no credential",
		"client-key: /var/lib/no.pem": "/var/lib/no.pem is missing",
	} {
		files := fakenode.NewLiveHost(t, fakenode.R)
		files.Write("/etc/kubernetes/kubelet.conf", kubeconfig("certificate-authority: pki/ca.crt", user))
		files.Write("/etc/kubernetes/pki/ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
		files.Write("/var/lib/token", "kubelets\n")
		files.Symlink("/var/lib/token", "/run/link")
		h := files.Attach(nil)
		h.Start = func(_ context.Context, cmd *exec.Cmd) ([]byte, error) {
			if !slices.Equal(cmd.Args[len(cmd.Args)-3:], []string{"REGION=west", "login", "token"}) {
				return []byte("usage"), nil
			}
			return []byte(`{"status": {"token": "kubelets"}}`), nil
		}
		api, _, err := kube.Connect(kube.Credentials{Kubeconfig: own, NodeName: "n1", Host: h, Kubelets: "/etc/kubernetes/kubelet.conf"})
		if err != nil {
			t.Fatal(err)
		}
		if pods, err := api.Pods(t.Context()); wantFault == "" && len(pods) != 1 || !strings.Contains(fmt.Sprint(err), wantFault) {
			t.Errorf("with %s: got %d pods and %v, want the fault %q", user, len(pods), err, wantFault)
		}
	}
}
