//go:build integration

package nova_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/cpuset"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

const novaFile = "/etc/nova/nova.conf.d/90-cpu-pools.conf"

// agentNode is a Node with the agent's daemon and a real nova-compute. Its systemd and its kubelet are fakes.
type agentNode struct {
	computeNode
	fleet     *fleet
	files     fakenode.Host
	systemd   *fakenode.Systemd
	hugePages int64
	// isUnit says that nova-compute is a unit of the host, and no pod.
	isUnit bool
	// usesDefaults says that nothing tells the agent about Nova.
	usesDefaults bool
	// kubeconfig has the token of the DaemonSet's pod.
	kubeconfig string
	// podCPUs are those of the last kubelet that came up.
	podCPUs atomic.Pointer[cpuset.CPUSet]
	// pinned, floating and shutOff are there from start to end.
	pinned, floating, shutOff *novalab.Guest

	kill    context.CancelFunc
	running sync.WaitGroup
	// lastStep is the last one that any of the node's agents has published.
	lastStep nodeapi.HandoverStep
}

func (f *fleet) addAgentNode(t *testing.T, node string, isUnit bool) *agentNode {
	t.Helper()
	return f.addMachine(t, novalab.Machine(), novalab.HostOptions{Name: node, Memory: hostMemory}, isUnit)
}

func (f *fleet) addMachine(t *testing.T, machine fakenode.Machine, options novalab.HostOptions, isUnit bool) *agentNode {
	t.Helper()
	node, files := options.Name, fakenode.NewLiveHost(t, machine)
	// This boots the host, and so comes before all that is in procfs.
	systemd := fakenode.NewSystemd(files, "kubelet.service")
	options.Node = files
	host := f.cloud.AddHost(t, options)
	n := &agentNode{computeNode: computeNode{host, f.space, node}, fleet: f, files: files, systemd: systemd, isUnit: isUnit, hugePages: options.Memory.HugePages[pageKiB]}
	n.showPodsMemory()
	if isUnit {
		f.addNode(t, node, onLinux, tainted)
		files.Write("/etc/nova/nova.conf", novaConf)
		files.Write("/etc/nova/nova-compute.conf", "[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver\n")
	} else {
		f.addNode(t, node, onLinux)
		f.runComputePods(t, node, host)
	}
	files.Write("/program", "the agent's binary")
	files.Write(fakenode.KubeletConfig, kubeletcfg.Header)
	n.systemd.Report = func(s fakenode.Status) { n.report(t, s) }
	n.systemd.StartKubelet()
	kubelets, err := os.ReadFile(f.NodeKubeconfig(t, node))
	check(t, err)
	files.Write("/etc/kubernetes/kubelet.conf", string(kubelets))
	t.Cleanup(n.running.Wait)
	return n
}

// showPodsMemory gives the pods' cgroup its use, and no limit.
func (n *agentNode) showPodsMemory() {
	n.files.UseMemory(census.PodsSlice, ram.GiB)
	n.files.Write("/sys/fs/cgroup"+census.PodsSlice+"/memory.max", "max\n")
}

func onLinux(node *corev1.Node) { node.Labels[corev1.LabelOSStable] = "linux" }

// report is kubelet, which has just come up.
func (n *agentNode) report(t *testing.T, s fakenode.Status) {
	if reserved := n.systemd.Config.CPU().Reserved; !reserved.IsEmpty() {
		n.podCPUs.Store(new(allCPUs.Difference(reserved)))
		n.checkPlacement(t)
	}
	// Kubelet takes off its huge pages, its reserve and its default eviction threshold.
	total, pages := ram.Bytes(hostMemory.TotalMiB)*ram.MiB, ram.Bytes(n.hugePages)*pageKiB*ram.KiB
	reserve := resource.MustParse(cmp.Or(n.systemd.Config.Get(kubeletcfg.SystemReservedMemory).Value, "0"))
	// No real kubelet reports within the hundredth of a second by which procfs rounds its start, which can end in the next second.
	heartbeat := s.Time.Add(20 * time.Millisecond)
	status := fmt.Sprintf(`{"status": {"capacity": {"cpu": %q, "memory": %q, "hugepages-2Mi": %q}, "allocatable": {"cpu": %q, "memory": %q},
		"nodeInfo": {"bootID": %q}, "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`,
		s.Capacity, total, pages, s.Allocatable, total-pages-ram.Of(&reserve)-100*ram.MiB, s.BootID, heartbeat.Format(time.RFC3339))
	if _, err := n.space.Client().CoreV1().Nodes().PatchStatus(t.Context(), n.node, []byte(status)); err != nil && t.Context().Err() == nil {
		t.Errorf("kubelet of %s: %v", n.node, err)
	}
}

// podKubeconfig has the token that kubelet would give the agent's pod, so the shipped RBAC and admission policy hold.
func (n *agentNode) podKubeconfig(t *testing.T) string {
	t.Helper()
	var pods corev1.PodList
	eventually(t, "agent pods on "+n.node, 1, func() int {
		check(t, n.space.client.List(t.Context(), &pods, client.InNamespace(home),
			client.MatchingLabels{"app.kubernetes.io/name": home}, client.MatchingFields{"spec.nodeName": n.node}))
		return len(pods.Items)
	})
	token := n.space.Kubectl(t, "", "--namespace", home, "create", "token", home, "--bound-object-kind=Pod", "--bound-object-name="+pods.Items[0].Name)
	path := n.space.ServiceAccountKubeconfig(t, home, home)
	kubeconfig, err := clientcmd.LoadFromFile(path)
	check(t, err)
	kubeconfig.AuthInfos[kubeconfig.CurrentContext].Token = strings.TrimSpace(token)
	check(t, clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

// restartUnit has Ubuntu's command line and log file. The log gets the error of Nova's first resource update.
func (n *agentNode) restartUnit(ctx context.Context) error {
	const log = "/var/log/nova/nova-compute.log"
	err := n.RestartCompute(ctx, novalab.Command{
		Argv:   []string{"/usr/bin/python3", "/usr/bin/nova-compute", "--config-file=/etc/nova/nova.conf", "--config-file=/etc/nova/nova-compute.conf"},
		Cgroup: "/system.slice/" + fakenode.ComputeUnit,
	})
	if err == nil {
		n.files.Write(log, n.files.Read(log)+fmt.Sprintln("Starting compute node")+fmt.Sprintln(n.LastUpdateError()))
		n.files.Symlink(log, fmt.Sprintf("/proc/%d/fd/3", n.PID()))
	}
	return err
}

// newAgent returns a process that can do nothing once ctx has ended.
func (n *agentNode) newAgent(ctx context.Context, kubeconfig string) *agent.Agent {
	t := n.fleet.root
	given := map[string]string{"kubeconfig": kubeconfig, "node-name": n.node, "kubelet-version": "1.34", "kubelet-health-url": "fake", "nova": "true"}
	given["nova-namespace"] = n.space.namespace
	if n.isUnit {
		given["nova"], given["nova-config"], given["nova-restart"] = "false", novaFile, "auto"
	}
	if n.usesDefaults {
		maps.DeleteFunc(given, func(name, _ string) bool { return strings.HasPrefix(name, "nova") })
		given["settle"] = "300ms"
	}
	host := n.files.Attach(func(string, string) error { return ctx.Err() })
	a := agent.New(&config.Loader{Host: host, Given: given}, slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", n.node))
	// Without a version, status would take it for an old agent in one of the DaemonSet's pods, which never run here.
	a.Version = "test"
	a.Program, a.Healthy = "/program", func(context.Context, string) error { return nil }
	a.Libvirt = nova.Libvirt{Ping: func(context.Context, string) error { return nil }, Redefine: n.Redefine}
	a.Systemd = fakenode.SystemdWithCompute{Systemd: n.systemd, RestartCompute: func(context.Context) error {
		// A job of systemd's outlives the agent, and a simple service has started as soon as it has a process.
		if err := n.restartUnit(t.Context()); err != nil {
			t.Logf("nova-compute on %s: %v", n.node, err)
		}
		return nil
	}}
	a.Connect = func(c kube.Credentials) (kube.API, string, error) {
		api, name, err := kube.Connect(c)
		return watchedAPI{api, n}, name, err
	}
	return a
}

func (n *agentNode) startAgent() {
	if n.kubeconfig == "" {
		n.kubeconfig = n.podKubeconfig(n.fleet.root)
	}
	var ctx context.Context
	ctx, n.kill = context.WithCancel(n.fleet.root.Context())
	d := &agent.Daemon{Agent: n.newAgent(ctx, n.kubeconfig), Reporter: poller{}, Files: poller{}}
	n.running.Go(func() { d.Run(ctx) })
}

// replaceAgent kills the daemon, runs the rollback guard with kubelet's credential, and starts another daemon.
func (n *agentNode) replaceAgent(t *testing.T) {
	t.Helper()
	n.kill()
	n.running.Wait()
	check(t, n.newAgent(t.Context(), n.space.NodeKubeconfig(t, n.node)).Guard(t.Context(), false))
	n.startAgent()
}

// watchedAPI stops an agent as it publishes a new step, for as long as the test wants.
type watchedAPI struct {
	kube.API
	node *agentNode
}

func (w watchedAPI) Patch(ctx context.Context, patch kube.Patch) (*corev1.Node, error) {
	n, status := w.node, patch.Metadata.Annotations[nodeapi.StatusAnnotation]
	if status == nil {
		return w.API.Patch(ctx, patch)
	}
	step := nodeapi.ParseHandover(map[string]string{nodeapi.StatusAnnotation: *status}).Step
	isNew := step != n.lastStep && step != ""
	n.lastStep = step
	if isNew {
		n.fleet.halt(ctx, stop{node: n, step: step})
	}
	node, err := w.API.Patch(ctx, patch)
	if isNew {
		n.fleet.halt(ctx, stop{node: n, step: step, isShown: true})
	}
	return node, cmp.Or(err, ctx.Err())
}

// poller stands in for file events, which a host in memory does not have, and hears no reports.
type poller struct{}

func (poller) Follow(_, _ []string) bool { return false }
func (poller) Close()                    {}

func (poller) Wait(ctx context.Context, delay, debounce time.Duration, _ <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-time.After(min(delay, debounce)):
	}
	return false
}

func (poller) Booted()                                    {}
func (poller) Reconciled(*outcome.Outcome, time.Duration) {}
func (poller) Audited(*audit.Report)                      {}
