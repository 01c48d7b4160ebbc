//go:build integration

package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const fleetSize, slots = 200, 5

// fleet is many daemons in one process, each with a fake systemd.
type fleet struct {
	cluster
	hosts []fakenode.Host
	// guards run each node's rollback guard, with kubelet's credential.
	guards map[string]func() error

	mu sync.Mutex
	// changing holds the nodes between their restart and its verification.
	changing map[string]bool
	most     int
	reached  map[string]bool
	// victims takes the name of the next node to restart, whose agent then dies.
	victims chan string
}

type silent struct{}

func (silent) Booted()                                    {}
func (silent) Reconciled(*outcome.Outcome, time.Duration) {}
func (silent) Audited(*audit.Report)                      {}

func (r *fleet) start(name string) {
	r.addNode(name)
	h := newHost(r.t, kubeletcfg.Header)
	h.Write("/program", "the agent's binary")
	h.Write(config.DefaultPath, "observe: true")
	r.hosts = append(r.hosts, h)
	ctx, kill := context.WithCancel(r.t.Context())
	systemd := fakenode.NewSystemd(h, "kubelet.service")
	systemd.Report = func(s fakenode.Status) { r.report(name, s.Allocatable.String()) }
	systemd.StartKubelet()
	systemd.Before = func(_ context.Context, call string) error {
		if call != "restart" {
			return nil
		}
		select {
		case r.victims <- name:
			kill()
			return ctx.Err()
		default:
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.changing[name], r.reached[name] = true, true
		r.most = max(r.most, len(r.changing))
		return nil
	}
	a := agent.New(&config.Loader{Host: h.Attach(nil), Given: map[string]string{
		"kubeconfig": r.AdminKubeconfig(), "node-name": name, "kubelet-health-url": "fake", "settle": "0s", "resync": "15s",
	}}, slog.New(slog.DiscardHandler))
	a.Systemd, a.Program, a.Version = systemd, h.Path("/program"), "v9"
	a.Healthy = func(context.Context, string) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.changing, name)
		return nil
	}
	r.guards[name] = func() error {
		guard := agent.New(&config.Loader{Host: h.Attach(nil), Given: map[string]string{"kubeconfig": r.NodeKubeconfig(r.t, name)}}, a.Log)
		guard.Systemd, guard.Healthy = systemd, a.Healthy
		return guard.Guard(r.t.Context(), false)
	}
	var running sync.WaitGroup
	running.Go(func() { (&agent.Daemon{Agent: a, Reporter: silent{}}).Run(ctx) })
	r.t.Cleanup(running.Wait)
}

// configure edits every node's settings at once, as a ConfigMap would.
func (r *fleet) configure(limit int, settings string) {
	r.counts()
	for _, h := range r.hosts {
		h.Write(config.DefaultPath, configWith(limit, settings))
	}
}

func configWith(limit int, settings string) string {
	return fmt.Sprintf("maxConcurrentRestarts: %d\n%s", limit, settings)
}

// counts returns the most restarts at once and the nodes reached, since the last call.
func (r *fleet) counts() (most, reached int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	most, reached, r.most, r.reached = r.most, len(r.reached), 0, map[string]bool{}
	return most, reached
}

// ask runs the status command, and returns its progress and its error as one text.
func (r *fleet) ask(args ...string) (stdout []byte, stderr string, err error) {
	var said strings.Builder
	cmd := exec.Command(binary(r.t), append([]string{"status", "--kubeconfig", r.AdminKubeconfig()}, args...)...)
	cmd.Stderr = &said
	stdout, err = cmd.Output()
	return stdout, said.String(), err
}

// status returns an error that has all that the command said beside its result.
func (r *fleet) status(args ...string) (rollout.Fleet, error) {
	out, said, err := r.ask(append(args, "-o", "json")...)
	var status rollout.Fleet
	if err := json.Unmarshal(out, &status); err != nil {
		r.t.Fatalf("%v in %s%s", err, out, said)
	}
	if err != nil {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return status, err
}

// await waits until enough nodes have one of the texts in their state or reason.
func (r *fleet) await(count int, texts ...string) {
	r.t.Helper()
	eventually(r.t, func() string {
		time.Sleep(time.Second)
		status, _ := r.status()
		have := 0
		for _, node := range status.Nodes {
			if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(string(node.State)+" "+node.Reason, text) }) {
				have++
			}
		}
		if have < count {
			return fmt.Sprintf("%d nodes have %q, want %d: %v, halted: %q, first: %+v", have, texts, count, status.Summary, status.Halted, status.Nodes[0])
		}
		return ""
	})
}

// expire stands in for the two minutes that a dead holder's slot lasts.
func (r *fleet) expire(holder string) {
	leases := r.Client().CoordinationV1().Leases(nodeapi.DefaultNamespace)
	slot, err := leases.Get(r.t.Context(), "kubelet-cpu-agent-slot-0", metav1.GetOptions{})
	if err != nil || rollout.Holder(slot) != holder {
		r.t.Fatalf("the slot of the dead %s is gone: %v, %v", holder, slot, err)
	}
	slot.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-3 * time.Minute)))
	if _, err := leases.Update(r.t.Context(), slot, metav1.UpdateOptions{}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *fleet) killNextHolder() string {
	select {
	case name := <-r.victims:
		return name
	case <-time.After(3 * time.Minute):
		r.t.Fatal("no node took the slot")
		return ""
	}
}

func TestRollout(t *testing.T) {
	r := &fleet{cluster: cluster{controlplane.Start(t, controlplane.Options{}), t}, guards: map[string]func() error{}, changing: map[string]bool{}, victims: make(chan string)}
	r.Kubectl(t, "", "create", "namespace", nodeapi.DefaultNamespace)
	binary(t)
	for i := range fleetSize {
		r.start(fmt.Sprintf("node-%03d", i))
	}
	r.await(fleetSize, "Observing would restart kubelet, taking allocatable CPU from 16 to 6")
	if _, err := r.status("--wait", "--observe=false", "--stable-for", "0s", "--timeout", "1s"); err == nil || !strings.Contains(err.Error(), "does not run with observe: false") {
		t.Fatalf("status --wait --observe=false, while all observe: %v", err)
	}

	t.Log("never more than N restarts at once")
	r.configure(slots, "")
	r.await(fleetSize, "Applied")
	if status, err := r.status("--wait", "--stable-for", "0s"); err != nil || status.Summary[nodeapi.Applied] != fleetSize {
		t.Fatalf("status --wait: %v, %v", status.Summary, err)
	}
	most, reached := r.counts()
	if t.Logf("at most %d at once, %d in all", most, reached); most < 2 || most > slots || reached != fleetSize {
		t.Fatal("the limit is not kept, or not used")
	}

	r.testPreview()
	r.testBadConfig()
	r.testGoodConfig()

	t.Log("without a canary, a bad change reaches at most N nodes, and mending the input ends the halt")
	r.configure(slots, smaller+"kubeReserved: "+fakenode.FatalKubeReserved)
	r.await(fleetSize, "RolledBack", "rollout-halted")
	if status, err := r.status("--wait", "--stable-for", "0s"); err == nil || !strings.Contains(status.Halted, "rolled back") {
		t.Fatalf("status --wait: %q, %v", status.Halted, err)
	}
	_, reached = r.counts()
	if t.Logf("it reached %d", reached); reached < 1 || reached > slots {
		t.Fatal("the rollout did not halt")
	}
	r.configure(1, smaller)
	r.await(fleetSize, "Applied")

	t.Log("a killed holder is replaced once its guard has reported that it did no harm")
	r.configure(1, smaller+"kubeReserved: 1")
	first := r.killNextHolder()
	// This fleet has no pods from which a guard could borrow rights, so it can only report, and leaves the taint.
	r.wantIn(fmt.Sprint(r.guards[first]()), "is not allowed to modify taints", "keeps trying")
	r.expire(first)
	second := r.killNextHolder()

	t.Log("one on a dead Node halts the rest, also once a health check has deleted the Node, until a person resumes")
	r.patchStatus(second, `{"conditions":[{"type":"Ready","status":"Unknown"}]}`)
	r.expire(second)
	_, reached = r.counts()
	r.await(fleetSize-2-reached, "the rollout has halted: "+second+" stopped answering")
	if _, reached := r.counts(); reached > 0 {
		t.Fatalf("%d nodes restarted after the halt", reached)
	}
	r.Kubectl(t, "", "delete", "node", second)
	r.await(fleetSize/2, second+" went silent during its turn, and its Node is gone")
	if _, reached := r.counts(); reached > 0 {
		t.Fatalf("%d nodes restarted after the Node was deleted", reached)
	}
	r.Kubectl(t, "", "--namespace", nodeapi.DefaultNamespace, "delete", "lease", "-l", nodeapi.SlotLabel)
	r.killNextHolder()
}
