package agent_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/tools/txtar"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	v1 "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state/v1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/stored"
)

// setRecord puts some JSON at a dotted path in the state file.
func (r *rig) setRecord(at, value string) {
	var set func(object json.RawMessage, keys []string) json.RawMessage
	set = func(object json.RawMessage, keys []string) json.RawMessage {
		if len(keys) == 0 {
			return json.RawMessage(value)
		}
		members := map[string]json.RawMessage{}
		if object != nil {
			check(r.t, json.Unmarshal(object, &members))
		}
		members[keys[0]] = set(members[keys[0]], keys[1:])
		data, err := json.MarshalIndent(members, "", "  ")
		check(r.t, err)
		return data
	}
	r.Write(state.Path, string(set(json.RawMessage(r.Read(state.Path)), strings.Split(at, "."))))
}

func (r *rig) wantRecord(text string) {
	r.t.Helper()
	if got := r.Read(state.Path); !strings.Contains(got, text) {
		r.t.Errorf("%s is missing from the state: %s", text, got)
	}
}

// world is what a file of testdata/released says beside the node's files.
type world struct {
	Time     time.Time
	Settings []string
	Kubelet  struct{ PID, Ticks int }
	// NUMANodes is 0 on a node that shows no memory.
	NUMANodes int
	Compute   *struct {
		PID, Ticks int
		Sets       nodeapi.NovaCPUs
		Memory     nodeapi.NovaMemory
		// IsDisabled is nil for a unit.
		IsDisabled *bool
	}
	// Cgroups holds the CPUs of those that have any.
	Cgroups map[string]string
}

// restored is a node as a released agent has left it. Nova and fences are nil if it has none.
type restored struct {
	*rig
	settings []string
	nova     *novaRig
	fences   *fenceRig
}

// restore makes the rig the node that a file of testdata/released holds.
func (r *rig) restore(name string) restored {
	archive, err := txtar.ParseFile("testdata/released/" + name + ".txtar")
	check(r.t, err)
	var w world
	var slots []coordinationv1.Lease
	var pods []corev1.Pod
	var node corev1.Node
	files := map[string]string{}
	for _, f := range archive.Files {
		if into, isJSON := map[string]any{"world.json": &w, "kubelet.pid": &w.Kubelet.PID, "node.json": &node, "pods.json": &pods, "leases.json": &slots}[f.Name]; isJSON {
			check(r.t, json.Unmarshal(f.Data, into))
		} else {
			files[f.Name] = string(f.Data)
		}
	}
	r.Write(fakenode.NovaConf, sitesRatio)
	r.optsOutOfFence = true
	time.Sleep(time.Until(w.Time))

	n := restored{rig: r, settings: w.Settings}
	if w.NUMANodes > 0 {
		r.SetRAM(fakenode.RAM{Total: total, Nodes: w.NUMANodes})
	}
	if w.Cgroups != nil {
		n.fences = newFenceRig(r, true)
		for _, group := range slices.Sorted(maps.Keys(w.Cgroups)) {
			n.fences.cgroups.Write(group, layout.CPUs(w.Cgroups[group]))
		}
	}
	if w.NUMANodes > 0 {
		r.UseMemory(census.PodsSlice, 0)
	}
	for name, text := range files {
		r.Write(name, text)
	}
	if n.fences != nil {
		// Systemd has seen the drop-ins since they were written.
		_, err := r.systemd.AllowedCPUs(r.t.Context(), "kubepods-probe.slice")
		check(r.t, err)
	}
	r.cluster.Object, r.cluster.PodList, r.mayLease = *node.DeepCopy(), pods, true
	for _, slot := range slots {
		slot.ResourceVersion = "0"
		r.cluster.Server.Leases[slot.Name] = slot
	}
	// Where the file gives no start time, that was the PID.
	r.systemd.Adopt(w.Kubelet.PID, cmp.Or(w.Kubelet.Ticks, w.Kubelet.PID))
	if slices.Contains(w.Settings, "restart=never") {
		// That kubelet has not read the present files, and goes on reporting what the Node has.
		r.cluster.Object = node
	}
	if c := w.Compute; c != nil && c.IsDisabled == nil {
		n.nova = wireNova(r, unitAuto)
	} else if c != nil {
		n.nova = wireNova(r, podAuto)
		n.nova.controller.IsDisabled = *c.IsDisabled
	}
	if c := w.Compute; c != nil {
		n.nova.compute.Adopt(c.PID, c.Ticks, c.Sets, c.Memory)
	}
	return n
}

func (n restored) again() *outcome.Outcome { return n.apply(n.settings...) }

// wantMigrated checks that the state has format 2, and that no file of format 1 is left.
func (r *rig) wantMigrated() {
	r.t.Helper()
	if s := stored.Of(r.t, r.Host); s.Version != 2 || len(s.Awaits) > 0 {
		r.t.Errorf("the state has format %d, and awaits %v", s.Version, s.Awaits)
	}
	for name := range r.Files(state.Dir) {
		if v1.IsSideFile(path.Base(name)) {
			r.t.Errorf("%s is left", name)
		}
	}
}
