// Package partrig runs one part of the agent by itself, without the loop or the other parts.
package partrig

import (
	"encoding/json"
	"log/slog"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// The pools of Node R that a rig starts with, and the same after a core has gone from guests to pods.
const (
	Pools      = `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`
	WiderPools = `{"platform": "0,8", "default": "1-4,9-12", "vm": "5-7,13-15"}`
)

// Node is Node R with a kubelet, cgroups and interrupts, which the agent has not touched.
type Node struct {
	fakenode.Host
	Systemd *fakenode.Systemd
	Cluster *fakenode.Cluster
	Cgroups *fakenode.Cgroups
	Libvirt *fakenode.Libvirt
	// Settings are given as flags, by name.
	Settings map[string]string
	// Rivals are the claims of the other tenants.
	Rivals []plan.Claim

	// unreadable and beforeWrite are the faults of the part's disk.
	unreadable  map[string]error
	beforeWrite func(step, name string) error
}

func newNode(t *testing.T) *Node {
	h, all := fakenode.NewLiveHost(t, fakenode.R), layout.CPUs("0-15")
	n := &Node{
		Host: h, Systemd: fakenode.NewSystemd(h, "kubelet.service"), Cluster: fakenode.NewCluster("r"), Libvirt: fakenode.NewLibvirt(h),
		Settings:   map[string]string{"kubelet-version": "1.34", "kubelet-health-url": "fake", "settle": "1s"},
		unreadable: map[string]error{},
	}
	n.SetPools(Pools)
	n.Write(fakenode.KubeletConfig, kubeletcfg.Header+"kubeReserved:\n  cpu: \"1\"\n")
	n.Write("/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent.service", "")
	n.Systemd.Report = n.Cluster.Report
	n.Systemd.StartKubelet()
	n.Cgroups = n.Systemd.UseCgroups(all, false)
	n.BootInterrupts(all)
	n.AddInterrupt(30, "eth0", "")
	time.Sleep(time.Second)
	return n
}

// SetPools writes the node's facts.
func (n *Node) SetPools(pools string) { n.Write(config.DefaultFacts, pools) }

// Hide makes a file or a directory unreadable for the part.
func (n *Node) Hide(name string) { n.unreadable[name] = syscall.EIO }

// Subject is the part that a test is about. It may also prepare the node.
type Subject[R any] func(*Node) plan.Part[R]

// rig is a part on a node. It is also the part's Tx, and keeps the record in memory.
type rig[R any] struct {
	*Node
	t       *testing.T
	part    plan.Part[R]
	record  R
	applied *state.Applied
	// saves counts the writes of the record.
	saves int
}

func run[R any](t *testing.T, name string, subject Subject[R], test func(*testing.T, *rig[R])) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(t)
			test(t, &rig[R]{Node: n, t: t, part: subject(n)})
		})
	})
}

func (r *rig[R]) Record() R     { return r.record }
func (r *rig[R]) Note(record R) { r.record = record }

// Save goes through JSON, so that a part can rely on nothing that the state would lose.
func (r *rig[R]) Save(record R) error {
	var stored R
	err := copyAsJSON(record, &stored)
	if from, isPerishable := any(&record).(state.Perishable); isPerishable && err == nil {
		err = copyAsJSON(from.OfThisBoot(), any(&stored).(state.Perishable).OfThisBoot())
	}
	r.record, r.saves = stored, r.saves+1
	return err
}

func copyAsJSON(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

func (r *rig[R]) Commit(record R, applied *state.Applied) error {
	r.applied = applied
	return r.Save(record)
}

func (r *rig[R]) Fail(record R, _ *state.Failure) error { return r.Save(record) }

func (r *rig[R]) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig[R]) snapshot() *plan.Snapshot {
	ctx, h := r.t.Context(), r.Attach(r.beforeWrite)
	h.Disk = fakenode.Unreadable{Disk: h.Disk, Before: func(name string) error { return r.unreadable[name] }}
	settings, err := (&config.Loader{Host: h, Given: r.Settings}).Load()
	r.must(err)
	topology, err := cpupool.ReadTopology(h.FS())
	r.must(err)
	link := &kube.Link{API: r.Cluster, NodeName: r.Cluster.Object.Name}
	s := &plan.Snapshot{
		Site: plan.Site{Host: h, Link: link, Settings: settings, Log: slog.New(slog.DiscardHandler)},
		Now:  h.Now(), BootID: h.BootID(), Topology: topology, RAM: ram.Read(h.FS()), Node: link.ReadNode(ctx), Applied: r.applied,
		Census: census.New(h, func() ([]corev1.Pod, error) { return link.Pods(ctx) }),
	}
	standing := r.part.Standing(r.record)
	found, undiscovered := kubeletfacts.Discover(ctx, distro.Finder{Host: h, Systemd: r.Systemd}, s.Census, nil)
	s.Kubelet = kubeletfacts.Read(ctx, kubeletfacts.Input{
		Host: h, Settings: settings, Topology: topology, RAM: s.RAM, Census: s.Census, Node: s.Node, Applied: r.applied,
		Edited: standing.Files, Seen: standing.Kubelet, Parser: &kubeletfacts.Parser{Limit: 16}, Versions: map[string]kubeletcfg.Version{},
	}, found, undiscovered)
	in := &layout.Input{
		Settings: settings, Facts: kubeletcfg.File{Path: config.DefaultFacts, Data: []byte(r.Read(config.DefaultFacts))},
		Topology: topology, RAM: s.RAM, Node: s.Node, KubeReserved: s.Kubelet.KubeReserved(), Applied: r.applied,
		// A part by itself gets only the split that its settings ask for.
		CallsForSplit: func() bool { return false },
		ClaimedPages:  func() nodeapi.HugePages { return nil },
	}
	choice := layout.Choose(in)
	if code.Stops(choice.Findings...) {
		r.t.Fatal(choice.Findings)
	}
	s.Want, s.Last = choice.Layout, layout.Last(in, standing.Isolation)
	return s
}

// look plans for the wanted layout, or for a revert.
func (r *rig[R]) look(isRevert bool) (*plan.Snapshot, plan.Observed, plan.Proposal) {
	s := r.snapshot()
	if isRevert {
		s.Want, s.Last = nil, nil
	}
	var observed plan.Observed
	observed, r.record = r.part.Observe(r.t.Context(), s, r)
	return s, observed, observed.Plan(s.Want, func() []plan.Claim { return r.Rivals })
}

// settle takes the part's steps until it has no more, and returns how many those were.
func (r *rig[R]) settle(isRevert bool) (taken int) {
	r.t.Helper()
	const most = 10
	for ; taken < most; taken++ {
		s, _, proposal := r.look(isRevert)
		if code.Stops(proposal.Findings...) {
			r.t.Fatal(proposal.Findings)
		}
		if len(proposal.Steps) > 0 {
			if err := proposal.Steps[0].Do(r.t.Context()); err != nil && code.Stops(code.RestartFailed.From(err, "")) {
				r.t.Fatal(err)
			}
			time.Sleep(time.Second)
			continue
		}
		if s.Want != nil && s.Want.IsNew {
			// Kubelet's part would have recorded it.
			r.applied = &s.Want.Record
		}
		return taken
	}
	r.t.Fatalf("the part still has steps after %d", most)
	return taken
}
