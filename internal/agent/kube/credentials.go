package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Credentials say how to reach the API server.
type Credentials struct {
	// Kubeconfig is a local file; without one, InPod asks for the service account.
	Kubeconfig string
	InPod      bool
	// IsKubelets says that Kubeconfig is the one that kubelet uses. The rights that it lacks
	// are then borrowed from a pod in Namespace.
	IsKubelets bool
	Namespace  string
	// Otherwise Kubelets may name that file on the Host, for a credential that may not list pods.
	Kubelets string
	Host     *host.Host
	// NodeName is "" to take it from the certificate, or else from Hostname.
	NodeName, Hostname string
}

// Connect returns a client and the name of its Node. It makes no call.
func Connect(c Credentials) (API, string, error) {
	var config *rest.Config
	err := ErrNoCredentials
	if c.Kubeconfig != "" {
		config, err = loadKubeconfig(c.Kubeconfig)
	} else if c.InPod {
		config, err = rest.InClusterConfig()
	}
	if err != nil {
		return nil, "", err
	}
	name := cmp.Or(c.NodeName, nodeOf(config), c.Hostname)
	if name == "" {
		return nil, "", errors.New("the Node's name is not known; give it in the setting nodeName")
	}
	client, err := NewClient(config, name)
	if err != nil {
		return nil, "", err
	}
	if c.IsKubelets {
		client.loan = &loan{namespace: c.Namespace, anonymous: rest.AnonymousClientConfig(config)}
	} else if c.Kubelets != "" {
		client.kubelets = func(ctx context.Context) (*rest.Config, error) { return loadFromHost(ctx, c.Host, c.Kubelets) }
	}
	return client, name, nil
}

// loadKubeconfig reads the one file. It never falls back to the user's
// kubeconfig, to a pod's service account or to localhost.
func loadKubeconfig(path string) (*rest.Config, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	return currentContext(file)
}

func currentContext(file *clientcmdapi.Config) (*rest.Config, error) {
	return clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// LoadUserKubeconfig finds the credentials of a person, as kubectl does.
func LoadUserKubeconfig(path string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
}

// nodeOf returns the Node whose certificate the config holds, or "".
func nodeOf(config *rest.Config) string {
	data := config.CertData
	if len(data) == 0 {
		data, _ = os.ReadFile(config.CertFile)
	}
	for block, more := pem.Decode(data); block != nil; block, more = pem.Decode(more) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			if name, ok := strings.CutPrefix(cert.Subject.CommonName, "system:node:"); ok {
				return name
			}
		}
	}
	return ""
}
