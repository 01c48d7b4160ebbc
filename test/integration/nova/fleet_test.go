//go:build integration

package nova_test

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

var allCPUs = layout.CPUs("0-13")

// split is the pools of every node.
type split struct {
	pods string
	sets nodeapi.NovaCPUs
	// memory holds more lines of the config.
	memory string
}

// fleet is a site whose nodes run the real agent.
type fleet struct {
	*site
	nodes []*agentNode
	// stops has an agent that waits at a step.
	stops chan stop
}

// stop is an agent that has reached a step. IsShown says that the Node has it already.
type stop struct {
	node    *agentNode
	step    nodeapi.HandoverStep
	isShown bool
	resume  chan struct{}
}

func (f *fleet) halt(ctx context.Context, s stop) {
	s.resume = make(chan struct{})
	select {
	case f.stops <- s:
	case <-ctx.Done():
	}
	select {
	case <-s.resume:
	case <-ctx.Done():
	}
}

// edit is the one edit of the fleet's config.
func (f *fleet) edit(to split) {
	text := fmt.Sprintf("fence: []\nreserve: cpuset\nsettle: 300ms\nverifyTimeout: 20s\nmaxRestartsPerHour: 100\n"+
		"pools: {platform: '0-1', default: '%s', vm: '%s', vm-shared: '%s'}\n", to.pods, to.sets.Dedicated, to.sets.Shared)
	for _, n := range f.nodes {
		n.files.WriteAtOnce(config.DefaultPath, text+cmp.Or(to.memory, "memory: off\n"))
	}
}

// follow calls atStop at each step of each agent, until done says so. It checks the promises all the while.
func (f *fleet) follow(t *testing.T, atStop func(stop), done func([]corev1.Node) bool) {
	t.Helper()
	var list corev1.NodeList
	for deadline := time.Now().Add(5 * patience); !t.Failed(); {
		select {
		case s := <-f.stops:
			if atStop != nil {
				atStop(s)
			}
			close(s.resume)
		case <-time.After(50 * time.Millisecond):
		}
		check(t, f.client.List(t.Context(), &list))
		f.checkPromises(t, list.Items)
		if done(list.Items) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the fleet has not got there:\n%s", f.status(t))
		}
	}
	t.FailNow()
}

// checkPromises checks that no CPU is offered by both sides, and that one node changes at a time.
func (f *fleet) checkPromises(t *testing.T, nodes []corev1.Node) {
	t.Helper()
	var changing []string
	for _, node := range nodes {
		if nodeapi.ParseHandover(node.Annotations).ID != "" {
			changing = append(changing, node.Name)
		}
	}
	if len(changing) > 1 {
		t.Errorf("%v are in a handover at once", changing)
	}
	for _, n := range f.nodes {
		pods := n.podCPUs.Load()
		running, _ := n.Sets()
		if pods == nil || n.podCPUs.Load() != pods {
			continue
		}
		if twice := pods.Intersection(running.Dedicated.Union(running.Shared)); !twice.IsEmpty() {
			t.Errorf("%s offers CPUs %s to both pods and guests", n.node, twice)
		}
	}
}

// checkPlacement is called as kubelet starts. Nova must have let go by then: in its process, in its books and with its guests.
func (n *agentNode) checkPlacement(t *testing.T) {
	pods, ctx := *n.podCPUs.Load(), t.Context()
	running, isUp := n.Sets()
	if !isUp {
		return
	}
	used := running.Dedicated.Union(running.Shared)
	for _, g := range []*novalab.Guest{n.pinned, n.floating, n.shutOff} {
		affinity, err := g.Affinity(ctx)
		if err != nil {
			t.Error(err)
		}
		used = used.Union(append(affinity.VCPUs, affinity.Emulator)...)
	}
	totals, err := n.Totals(ctx)
	if err != nil || !pods.Intersection(used).IsEmpty() || 2+pods.Size()+totals.PCPU+totals.VCPU > allCPUs.Size() {
		t.Errorf("kubelet of %s starts with CPUs %s, while Nova has %s, and Placement %+v (%v)", n.node, pods, used, totals, err)
	}
}

// hasReached reports whether every node is done with a split.
func (f *fleet) hasReached(want split) func([]corev1.Node) bool {
	return func(nodes []corev1.Node) bool {
		return !slices.ContainsFunc(nodes, func(node corev1.Node) bool {
			isEdited := slices.ContainsFunc(f.nodes, func(n *agentNode) bool { return n.node == node.Name })
			return isEdited && !strings.Contains(node.Annotations[nodeapi.PoolsAnnotation], `"`+want.pods+`"`) ||
				nodeapi.ParseStatus(node.Annotations).State != nodeapi.Applied || nodeapi.ParseHandover(node.Annotations).Step != ""
		})
	}
}

// shows reports whether some node has a text in its status.
func shows(text string) func([]corev1.Node) bool {
	return func(nodes []corev1.Node) bool {
		return slices.ContainsFunc(nodes, func(node corev1.Node) bool {
			return strings.Contains(nodeapi.ParseStatus(node.Annotations).Reason, text)
		})
	}
}

// status runs the command of that name.
func (f *fleet) status(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, exec.CommandContext(t.Context(), tools.Build(t, "./cmd/kubelet-cpu-agent"), append([]string{"status", "--kubeconfig", f.AdminKubeconfig()}, args...)...))
}

// move makes one edit, follows it to its end, and checks the result as an operator would.
func (f *fleet) move(t *testing.T, to split, atStop func(stop)) {
	t.Helper()
	f.edit(to)
	f.follow(t, atStop, f.hasReached(to))
	f.status(t, "--wait", "--stable-for", "0s", "--timeout", "30s")
	for _, n := range f.nodes {
		n.checkResult(t, to)
	}
}

func (n *agentNode) checkResult(t *testing.T, want split) {
	t.Helper()
	ctx, dedicated, shared := t.Context(), layout.CPUs(want.sets.Dedicated), layout.CPUs(want.sets.Shared)
	n.awaitRunning(t, want.sets)
	equal(t, "pods' CPUs on "+n.node, want.pods, n.podCPUs.Load().String())
	equal(t, "totals of "+n.node, novalab.Totals{PCPU: dedicated.Size(), VCPU: shared.Size()}, n.totals(t))
	equal(t, n.node+" disabled", false, n.service(t).IsDisabled)
	check(t, n.UpdateResources(ctx))
	for g, status := range map[*novalab.Guest]novalab.Status{n.pinned: novalab.Active, n.floating: novalab.Active, n.shutOff: novalab.ShutOff} {
		state, err := g.State(ctx)
		check(t, err)
		equal(t, "guest on "+n.node, status, state.Status)
	}
	affinity, err := n.floating.Affinity(ctx)
	check(t, err)
	equal(t, "CPUs of the floating guest on "+n.node, want.sets.Shared, affinity.Emulator.Union(affinity.VCPUs...).String())
}

// checkBuilds builds a guest of each kind on every host.
func (f *fleet) checkBuilds(t *testing.T) {
	t.Helper()
	for _, n := range f.nodes {
		for _, flavor := range []novalab.Flavor{pinned, {}} {
			check(t, n.boot(t, flavor).Delete(t.Context()))
		}
	}
}

func (n *agentNode) boot(t *testing.T, flavor novalab.Flavor) *novalab.Guest {
	t.Helper()
	g, err := n.Boot(t.Context(), flavor)
	check(t, err)
	return g
}
