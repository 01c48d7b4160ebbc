package agent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// Node R: system-reserved is 9 and allocatable is 6.
const (
	poolsR     = `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`
	poolsWider = `{"platform": "0,8", "default": "1-4,9-12", "vm": "5-7,13-15"}`
	original   = kubeletcfg.Header + "# Ours.\nkubeReserved:\n  cpu: \"1\"\n"
	applied    = original + "systemReserved:\n  cpu: \"9\"\n"

	// ownPools starts the pools of a config that is to beat the rig's facts.
	ownPools = "facts: off\npools: "

	mainFile  = fakenode.KubeletConfig
	dropInDir = "/etc/kubernetes/kubelet.conf.d"
	ourDropIn = dropInDir + "/90-kubelet-cpu-agent.conf"
)

var errDown = errors.New("connection refused")

// rig is Node R with a running kubelet that the agent has not touched.
type rig struct {
	fakenode.Host
	t       *testing.T
	systemd *fakenode.Systemd
	cluster *fakenode.Cluster
	// fault and health are what the agent's disk and kubelet's health check do.
	fault  func(step, name string) error
	health error
	// mayLease gives the agent the DaemonSet's credential in place of kubelet's.
	mayLease bool
	// optsOutOfFence asks for no fence, unless the test names some.
	optsOutOfFence bool
	// equip, if set, completes each new agent.
	equip func(*agent.Agent)
}

// run gives a test a rig and a clock that skips all waiting.
func run(t *testing.T, name string, test func(*testing.T, *rig), kubeletFlags ...string) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { test(t, newRig(t, kubeletFlags...)) })
	})
}

// newRig returns a live host in memory, for a test on fake time.
func newRig(t *testing.T, kubeletFlags ...string) *rig {
	r := setUp(t, fakenode.NewLiveHost(t, fakenode.R), kubeletFlags...)
	time.Sleep(time.Second)
	return r
}

// newRigOnDisk returns a directory, for a test that needs the kernel's file events.
func newRigOnDisk(t *testing.T) *rig { return setUp(t, fakenode.NewHost(t, fakenode.R)) }

func setUp(t *testing.T, h fakenode.Host, kubeletFlags ...string) *rig {
	r := &rig{Host: h, t: t, cluster: fakenode.NewCluster("r")}
	r.Write(config.DefaultFacts, poolsR)
	r.Write(mainFile, original)
	r.Write("/program", "the agent's binary")
	r.Write("/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent.service", "")
	r.systemd = fakenode.NewSystemd(r.Host, "kubelet.service", kubeletFlags...)
	r.systemd.Report = r.cluster.Report
	r.systemd.StartKubelet()
	r.systemd.Starts = 0
	return r
}

// agent returns a new process of the agent, with settings as name=value.
func (r *rig) agent(settings ...string) *agent.Agent {
	given := map[string]string{"kubelet-version": "1.34", "kubelet-health-url": "fake", "settle": "1s", "verify-timeout": "3s"}
	if r.optsOutOfFence && !strings.Contains(r.Read(config.DefaultPath), "fence") {
		given["fence"] = "none"
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		given[name] = value
	}
	a := agent.New(&config.Loader{Host: r.Attach(r.fault), Given: given}, slog.New(slog.DiscardHandler))
	a.Systemd, a.Program = r.systemd, r.Path("/program")
	a.Connect = func(kube.Credentials) (kube.API, string, error) { return r.cluster, r.cluster.Object.Name, nil }
	if r.mayLease {
		given["kubeconfig"] = "/daemonset.conf"
		a.Connect = func(kube.Credentials) (kube.API, string, error) {
			return fakenode.Coordinator{Cluster: r.cluster}, r.cluster.Object.Name, nil
		}
	}
	a.Healthy = func(context.Context, string) error { return r.health }
	if r.equip != nil {
		r.equip(a)
	}
	return a
}

func (r *rig) apply(settings ...string) *outcome.Outcome {
	return r.agent(settings...).Apply(r.t.Context(), false)
}

func (r *rig) mustApply(settings ...string) *outcome.Outcome {
	r.t.Helper()
	return r.must(r.apply(settings...))
}

func (r *rig) must(result *outcome.Outcome) *outcome.Outcome {
	r.t.Helper()
	if result.Failed() {
		r.t.Fatalf("refused: %v", result.Findings.Errors())
	}
	return result
}

// refuse checks that plan and apply both give an error, and that nothing changes.
func (r *rig) refuse(code string, texts []string, settings ...string) {
	r.t.Helper()
	files, starts := r.Files("/var/lib/kubelet", "/etc"), r.systemd.Starts
	for _, result := range []*outcome.Outcome{r.agent(settings...).Plan(r.t.Context()), r.apply(settings...)} {
		if r.wantFinding(result, code, texts...); !result.Findings.Errors().Has(code) {
			r.t.Errorf("%s is no error", code)
		}
	}
	if diff := cmp.Diff(files, r.Files("/var/lib/kubelet", "/etc")); diff != "" {
		r.t.Errorf("a refusal changed files:\n%s", diff)
	}
	r.wantStarts(starts)
}

func (r *rig) wantFinding(result *outcome.Outcome, code string, texts ...string) {
	r.t.Helper()
	var all string
	for _, f := range result.Findings {
		if f.Code == code {
			all += f.Error() + "\n"
		}
	}
	if all == "" {
		r.t.Fatalf("no %s among %v", code, result.Findings)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			r.t.Errorf("%q is missing from: %s", text, all)
		}
	}
}

func (r *rig) wantFile(name, want string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.Read(name)); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func (r *rig) wantStarts(want int) {
	r.t.Helper()
	if r.systemd.Starts != want {
		r.t.Errorf("kubelet was started %d times, want %d", r.systemd.Starts, want)
	}
}

func (r *rig) wantRunning(allocatable string) {
	r.t.Helper()
	if got := r.cluster.Object.Status.Allocatable.Cpu().String(); r.systemd.Config == nil || got != allocatable {
		r.t.Errorf("kubelet runs: %t, with allocatable %s; want it to run with %s", r.systemd.Config != nil, got, allocatable)
	}
}

func (r *rig) wantAnnotation(key, want string) {
	r.t.Helper()
	if got := r.cluster.Object.Annotations[key]; got != want {
		r.t.Errorf("%s is %s, want %s", key, got, want)
	}
}

func (r *rig) wantState(want nodeapi.State) {
	r.t.Helper()
	if got := nodeapi.ParseStatus(r.cluster.Object.Annotations); got.State != want {
		r.t.Errorf("the Node's status is %+v, want %s", got, want)
	}
}

func (r *rig) wantHandover(want nodeapi.HandoverStep) {
	r.t.Helper()
	if got := nodeapi.ParseHandover(r.cluster.Object.Annotations); got.Step != want {
		r.t.Errorf("the Node's handover is %+v, want the step %q", got, want)
	}
}

func (r *rig) wantClosed(want bool) {
	r.t.Helper()
	if node := r.cluster.Object; r.cluster.IsClosed() != want {
		r.t.Errorf("the Node has %+v, with the annotations %v", node.Spec, node.Annotations)
	}
}

// onCall does something just before one kind of call to the API server, which fails with what it returns.
func (r *rig) onCall(call string, do func() error) {
	r.cluster.Before = func(name string) error {
		if name != call {
			return nil
		}
		return do()
	}
}

// once returns err the first time, and nil from then on.
func once(err error) func() error {
	return func() (first error) {
		first, err = err, nil
		return first
	}
}

func (r *rig) cutAPI() { r.cluster.Before = func(string) error { return errDown } }

// restartWith is someone else's change of kubelet's config.
func (r *rig) restartWith(text string) {
	r.Write(mainFile, text)
	r.Remove(fakenode.Checkpoint)
	r.systemd.StartKubelet()
	time.Sleep(time.Second)
}

func requests(cpu string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}
}

// addPod returns the pod for changing, until the next one is added.
func (r *rig) addPod(name, cpu string) *corev1.Pod {
	n := len(r.cluster.PodList)
	uid := fmt.Sprintf("%08d-0000-0000-0000-000000000000", n)
	r.Write("/var/lib/kubelet/pods/"+uid+"/etc-hosts", "")
	r.cluster.PodList = append(r.cluster.PodList, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(uid), CreationTimestamp: metav1.Unix(int64(n), 0)},
		Spec:       corev1.PodSpec{NodeName: "r", Containers: []corev1.Container{{Name: "main", Resources: requests(cpu)}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	})
	return &r.cluster.PodList[n]
}

// reporter hands a daemon's results to the test.
type reporter struct {
	booted     func()
	reconciled func(*outcome.Outcome)
}

func (r reporter) Booted()                                             { r.booted() }
func (r reporter) Reconciled(result *outcome.Outcome, _ time.Duration) { r.reconciled(result) }
func (reporter) Audited(*audit.Report)                                 {}
