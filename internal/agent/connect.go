package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
)

// Credentials say how to reach the API server.
type Credentials struct {
	// Kubeconfig is a local file; without one, InPod asks for the service account.
	Kubeconfig string
	InPod      bool
	// NodeName is "" to take it from the certificate, or else from Hostname.
	NodeName, Hostname string
}

// connection is kept between rounds, and with it the TLS session.
type connection struct {
	key      string
	cluster  Cluster
	nodeName string
}

var errNoCredentials = errors.New("there is no kubeconfig to use; name one with --kubeconfig")

func connect(c Credentials) (Cluster, string, error) {
	var config *rest.Config
	err := errNoCredentials
	if c.Kubeconfig != "" {
		config, err = kube.LoadKubeconfig(c.Kubeconfig)
	} else if c.InPod {
		config, err = rest.InClusterConfig()
	}
	if err != nil {
		return nil, "", err
	}
	name := cmp.Or(c.NodeName, kube.NodeOf(config), c.Hostname)
	if name == "" {
		return nil, "", errors.New("the Node's name is not known; pass --node-name")
	}
	client, err := kube.NewClient(config, name)
	return client, name, err
}

// credentials never takes the kubeconfig of a saved host, which would lead to
// the Node that the copy was taken from.
func (s *session) credentials(k distro.Kubelet) Credentials {
	c := Credentials{
		Kubeconfig: s.config.Kubeconfig, InPod: s.Host.InPod, Hostname: s.Host.Hostname(),
		NodeName: cmp.Or(s.config.NodeName, strings.ToLower(strings.TrimSpace(k.Args.Value("hostname-override")))),
	}
	if c.Kubeconfig == "" && s.Host.Live && !s.Host.InPod {
		c.Kubeconfig = k.PathFlag("kubeconfig")
	}
	return c
}

// dial sets cluster, or apiFault. It makes no call.
func (s *session) dial(c Credentials) {
	if s.offline {
		s.apiFault = errors.New("the host is booting")
		return
	}
	// kubeadm writes the file anew when it renews or joins.
	content, _ := os.ReadFile(c.Kubeconfig)
	if key := fmt.Sprint(c, string(content)); key != s.connection.key {
		cluster, name, err := s.Connect(c)
		if err != nil {
			s.connection, s.cluster, s.apiFault = connection{}, nil, err
			return
		}
		s.connection = connection{key: key, cluster: cluster, nodeName: name}
	}
	s.cluster, s.nodeName = s.connection.cluster, s.connection.nodeName
}

// readNode returns the Node as it is now, or nil.
func (s *session) readNode(ctx context.Context) *corev1.Node {
	if s.node = nil; s.cluster != nil {
		s.node, s.apiFault = s.cluster.Node(ctx)
	}
	return s.node
}

func (s *session) patch(ctx context.Context, patch kube.Patch) error {
	if patch.IsEmpty() {
		return nil
	}
	node, err := s.cluster.Patch(ctx, patch)
	if err == nil {
		s.node = node
	}
	return err
}
