package kube

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// LoadKubeconfig reads the one file. It never falls back to the user's
// kubeconfig, to a pod's service account or to localhost.
func LoadKubeconfig(path string) (*rest.Config, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// LoadUserKubeconfig finds the credentials of a person, as kubectl does.
func LoadUserKubeconfig(path string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
}

// NodeOf returns the Node whose certificate the config holds, or "".
func NodeOf(config *rest.Config) string {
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
