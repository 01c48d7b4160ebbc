// Package controlplane runs a real Kubernetes control plane on loopback for the
// length of a test.
package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// ServiceIP is the address of the "kubernetes" Service. The API server's
// certificate is valid for it.
const ServiceIP = "10.96.0.1"

const (
	serviceRange = "10.96.0.0/16"
	startTimeout = 2 * time.Minute
	callTimeout  = 2 * time.Minute
)

// Options says what runs beside etcd and the API server.
type Options struct {
	Scheduler bool
	// ControllerManager runs the default controllers. Without it, pods are
	// admitted with no service account, since nothing would create one.
	ControllerManager bool
	// NodeLifecycle lets the controller manager judge Nodes by their
	// heartbeats. It suits real kubelets only: a Node that a test made up would
	// be tainted as unreachable within a minute. Without it, nothing would lift
	// a new Node's not-ready taint, so the API server does not add that either.
	NodeLifecycle bool
	// Durable makes etcd sync its writes, as it does in production.
	Durable bool
	// Port is the API server's port. Zero picks a free one.
	Port int
	// APIServerFlags come last, so they can override the usual ones.
	APIServerFlags []string
}

// Cluster is a running control plane.
type Cluster struct {
	owner           testing.TB
	dir             string
	url             string
	ca              *authority
	egress          *egress
	adminKubeconfig string
	admin           *rest.Config
	client          kubernetes.Interface
	apiServerFlags  []string
	apiServer       *process.Process
}

// Start returns once the cluster serves requests, and stops it when t ends.
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	if opts.Port == 0 {
		opts.Port = process.FreePort(t)
	}
	c := &Cluster{owner: t, dir: t.TempDir(), url: loopbackURL("https", opts.Port), ca: newAuthority(t), egress: startEgress(t)}
	c.adminKubeconfig = c.UserKubeconfig(t, "admin", "system:masters")
	var err error
	c.admin, err = clientcmd.BuildConfigFromFlags("", c.adminKubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	c.admin.QPS = -1 // Tests poll, and must not wait for the client's rate limit.
	c.client, err = kubernetes.NewForConfig(c.admin)
	if err != nil {
		t.Fatal(err)
	}

	c.apiServerFlags = c.configureAPIServer(t, opts, c.startEtcd(t, opts))
	c.StartAPIServer(t)
	if opts.Scheduler {
		c.startComponent(t, "kube-scheduler")
	}
	if opts.ControllerManager {
		c.startControllerManager(t, opts)
	}
	return c
}

// Admin returns a copy of the client configuration of a cluster administrator.
func (c *Cluster) Admin() *rest.Config { return rest.CopyConfig(c.admin) }

// Client returns an administrator's client.
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// AdminKubeconfig returns the path of an administrator's kubeconfig.
func (c *Cluster) AdminKubeconfig() string { return c.adminKubeconfig }

// Route sends the API server's connections to from, such as a Service's or a
// Node's "IP:port", to the loopback address to. Without a route, the API server
// is refused every address that is not on loopback.
func (c *Cluster) Route(from, to string) { c.egress.route(from, to) }

// Kubectl runs kubectl as an administrator and returns its standard output. It
// fails the test if kubectl fails.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, tools.Path(t, "kubectl"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.adminKubeconfig, "KUBECACHEDIR="+c.path("kubectl"))
	cmd.Stdin = strings.NewReader(stdin)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// StopAPIServer kills the API server, as a crash would. etcd keeps its data.
func (c *Cluster) StopAPIServer(t testing.TB) {
	t.Helper()
	if c.apiServer == nil {
		t.Fatal("the API server is already stopped")
	}
	c.apiServer.Stop()
	c.apiServer = nil
}

// StartAPIServer starts a stopped API server at its old address and waits until
// it is ready. It runs until the test that made the cluster ends.
func (c *Cluster) StartAPIServer(t testing.TB) {
	t.Helper()
	if c.apiServer != nil {
		t.Fatal("the API server is already running")
	}
	c.apiServer = process.Start(c.owner, tools.Path(t, "kube-apiserver"), c.apiServerFlags...)
	c.apiServer.Await(t, "the API server to be ready", startTimeout, func(ctx context.Context) error {
		if err := c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// Readiness does not cover the built-in namespaces and this Service.
		_, err := c.client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startEtcd(t testing.TB, opts Options) (url string) {
	t.Helper()
	url = loopbackURL("http", process.FreePort(t))
	peer := loopbackURL("http", process.FreePort(t))
	process.Start(t, tools.Path(t, "etcd"),
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync="+strconv.FormatBool(!opts.Durable),
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
	).Await(t, "etcd to listen", startTimeout, process.Listening(strings.TrimPrefix(url, "http://")))
	return url
}

// configureAPIServer writes the API server's files and returns its flags.
func (c *Cluster) configureAPIServer(t testing.TB, opts Options, etcd string) []string {
	t.Helper()
	cert, key := c.ca.serving(t)
	kubeletCert, kubeletKey := c.ClientCertificate(t, "kube-apiserver-kubelet-client", "system:masters")
	_, tokenKey := newKey(t)
	tokenKeyFile := c.write(t, "token.key", tokenKey)
	var disabled []string
	if !opts.ControllerManager {
		disabled = append(disabled, "ServiceAccount")
	}
	if !opts.NodeLifecycle {
		disabled = append(disabled, "TaintNodesByCondition")
	}
	return append([]string{
		"--etcd-servers=" + etcd,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(opts.Port),
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + serviceRange,
		"--egress-selector-config-file=" + c.write(t, "egress.yaml", c.egress.config()),
		"--tls-cert-file=" + c.write(t, "serving.crt", cert),
		"--tls-private-key-file=" + c.write(t, "serving.key", key),
		"--client-ca-file=" + c.write(t, "ca.crt", c.CA()),
		"--kubelet-client-certificate=" + c.write(t, "kubelet-client.crt", kubeletCert),
		"--kubelet-client-key=" + c.write(t, "kubelet-client.key", kubeletKey),
		"--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + tokenKeyFile,
		"--service-account-signing-key-file=" + tokenKeyFile,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--disable-admission-plugins=" + strings.Join(disabled, ","),
		"--allow-privileged",
	}, opts.APIServerFlags...)
}

func (c *Cluster) startControllerManager(t testing.TB, opts Options) {
	t.Helper()
	controllers := "*"
	if !opts.NodeLifecycle {
		controllers += ",-node-lifecycle-controller"
	}
	c.startComponent(t, "kube-controller-manager",
		"--controllers="+controllers,
		"--root-ca-file="+c.path("ca.crt"),
		"--service-account-private-key-file="+c.path("token.key"),
		// By default it creates a directory under /usr/libexec.
		"--flex-volume-plugin-dir="+c.path("flexvolume"),
	).Await(t, "the default service account", startTimeout, func(ctx context.Context) error {
		_, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startComponent(t testing.TB, name string, flags ...string) *process.Process {
	t.Helper()
	// Without leader election it outlives StopAPIServer.
	return process.Start(t, tools.Path(t, name),
		append(flags, "--kubeconfig="+c.adminKubeconfig, "--leader-elect=false", "--secure-port=0")...)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) write(t testing.TB, name string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(c.path(name), data, 0o600); err != nil {
		t.Fatal(err)
	}
	return c.path(name)
}

func loopbackURL(scheme string, port int) string {
	return fmt.Sprintf("%s://127.0.0.1:%d", scheme, port)
}
