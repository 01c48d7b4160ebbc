package controlplane

import (
	"context"
	"crypto/rand"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// CA returns the cluster's certificate authority, in PEM.
func (c *Cluster) CA() []byte { return encodeCertificate(c.ca.cert.Raw) }

// ClientCertificate returns a certificate and key, in PEM, that the API server
// takes for this user.
func (c *Cluster) ClientCertificate(t testing.TB, user string, groups ...string) (cert, key []byte) {
	t.Helper()
	return c.ca.client(t, user, groups)
}

// UserKubeconfig returns the path of a kubeconfig for this user.
func (c *Cluster) UserKubeconfig(t testing.TB, user string, groups ...string) string {
	t.Helper()
	cert, key := c.ClientCertificate(t, user, groups...)
	return c.kubeconfig(t, metav1.NamespaceDefault, &clientcmdapi.AuthInfo{ClientCertificateData: cert, ClientKeyData: key})
}

// NodeKubeconfig returns the path of a kubeconfig with the rights of this
// node's kubelet.
func (c *Cluster) NodeKubeconfig(t testing.TB, node string) string {
	t.Helper()
	return c.UserKubeconfig(t, "system:node:"+node, "system:nodes")
}

// ServiceAccountKubeconfig returns the path of a kubeconfig with a token of
// this service account, which it creates if need be. The namespace must exist.
func (c *Cluster) ServiceAccountKubeconfig(t testing.TB, namespace, name string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	accounts := c.client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		t.Fatal(err)
	}
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return c.kubeconfig(t, namespace, &clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func (c *Cluster) kubeconfig(t testing.TB, namespace string, user *clientcmdapi.AuthInfo) string {
	t.Helper()
	const name = "test"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.url, CertificateAuthorityData: c.CA()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
	if err != nil {
		t.Fatal(err)
	}
	return c.write(t, rand.Text()+".kubeconfig", data)
}
