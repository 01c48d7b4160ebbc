package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// RBAC cannot say "the pods of its own Node", and admission does not see reads. So the agent's service
// account may list no pods at all, and the agent lists them as kubelet, which sees only those of its Node.

// asKubelet returns a client with kubelet's credential as it is now, since kubelet renews that.
func (c *Client) asKubelet(ctx context.Context) (*rest.RESTClient, error) {
	config, err := c.kubelets(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot use kubelet's credential: %w", err)
	}
	return restClient(config, c.clock)
}

// loadFromHost reads a kubeconfig whose files and programs are the host's, which a pod does not have by those names.
func loadFromHost(ctx context.Context, h *host.Host, name string) (*rest.Config, error) {
	read := func(file string) ([]byte, error) {
		if !path.IsAbs(file) {
			file = path.Join(path.Dir(name), file)
		}
		data, err := h.Read(file)
		if err == nil && data == nil {
			err = fmt.Errorf("%s is missing", file)
		}
		return data, err
	}
	data, err := read(name)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(data)
	if err == nil {
		err = clientcmdapi.MinifyConfig(file)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}

	current := file.Contexts[file.CurrentContext]
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil {
		return nil, fmt.Errorf("%s: its context lacks a cluster or a user", name)
	}
	token := []byte(user.Token)
	for reference, content := range map[*string]*[]byte{
		&cluster.CertificateAuthority: &cluster.CertificateAuthorityData,
		&user.ClientCertificate:       &user.ClientCertificateData,
		&user.ClientKey:               &user.ClientKeyData,
		&user.TokenFile:               &token,
	} {
		if *reference == "" {
			continue
		}
		if *content, err = read(*reference); err != nil {
			return nil, err
		}
		*reference = ""
	}
	user.Token = strings.TrimSpace(string(token))
	if user.Exec != nil {
		if err := runPlugin(ctx, h, user); err != nil {
			return nil, fmt.Errorf("%s: its program %s: %w", name, user.Exec.Command, err)
		}
	}
	return currentContext(file)
}

// runPlugin replaces a user's credential plugin by what it prints on the host.
func runPlugin(ctx context.Context, h *host.Host, user *clientcmdapi.AuthInfo) error {
	plugin := user.Exec
	args := []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		fmt.Sprintf(`KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":%q,"spec":{"interactive":false}}`, plugin.APIVersion),
	}
	for _, variable := range plugin.Env {
		args = append(args, variable.Name+"="+variable.Value)
	}
	out, err := h.Run(ctx, "/usr/bin/env", slices.Concat(args, []string{plugin.Command}, plugin.Args)...)
	if err != nil {
		return err
	}
	var printed clientauthv1.ExecCredential
	if json.Unmarshal([]byte(out), &printed) != nil || printed.Status == nil {
		return errors.New("it printed no credential")
	}
	status := printed.Status
	*user = clientcmdapi.AuthInfo{Token: status.Token, ClientCertificateData: []byte(status.ClientCertificateData), ClientKeyData: []byte(status.ClientKeyData)}
	return nil
}
