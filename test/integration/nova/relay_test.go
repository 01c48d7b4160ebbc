//go:build integration

package nova_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// relay stands between a controller and the API server.
type relay struct {
	*httptest.Server
	kubeconfig string
}

// startRelay passes on, with the controller's credential, each request that lets allows.
// If lets does not, it has answered the request itself.
func (s *suite) startRelay(t testing.TB, lets func(http.ResponseWriter, *http.Request) bool) relay {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", s.ServiceAccountKubeconfig(t, home, name))
	check(t, err)
	target, err := url.Parse(config.Host)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	check(t, err)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lets(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"relay": {Server: server.URL, InsecureSkipTLSVerify: true}},
		Contexts:       map[string]*clientcmdapi.Context{"relay": {Cluster: "relay"}},
		CurrentContext: "relay",
	}, kubeconfig))
	return relay{server, kubeconfig}
}
