package kubelet

import (
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// target is what a layout means for kubelet.
type target struct {
	// layout and record are nil for a revert.
	layout *layout.Layout
	record *state.Applied
	// isNew says that the layout is not the last applied one.
	isNew bool
	fileEdit
	// runtime is what kubelet is to run with, and restartRequired says that it does not.
	runtime         kubeletfacts.Runtime
	restartRequired bool
	memory          kubeletfacts.Memory
	// checkpoint is set if kubelet's cpu_manager_state must be set aside, and memoryCheckpoint for its memory_manager_state.
	checkpoint, memoryCheckpoint *state.File
	// hazards are the findings that rule out even a repair.
	hazards finding.List
}

func (t *target) isDue() bool { return len(t.writes) > 0 || len(t.asides()) > 0 || t.restartRequired }

// asides returns the checkpoints that the target sets aside.
func (t *target) asides() []*state.File {
	return slices.DeleteFunc([]*state.File{t.checkpoint, t.memoryCheckpoint}, func(f *state.File) bool { return f == nil })
}

func (o *Observed) restarts(t *target) bool { return t.restartRequired && o.Settings.MayRestart() }

func (o *Observed) target(l *layout.Layout) *target {
	if o.targets[l] == nil {
		o.targets[l] = o.makeTarget(l)
	}
	return o.targets[l]
}

func (o *Observed) makeTarget(l *layout.Layout) *target {
	t := &target{layout: l, isNew: true}
	if !o.Kubelet.IsBlind {
		t.fileEdit, t.hazards = o.editFiles(l)
	}
	if l != nil {
		t.record, t.isNew = new(l.Record), l.IsNew
	}
	if t.next == nil {
		return t
	}
	t.runtime, t.memory = o.Kubelet.RuntimeOf(t.next), o.Kubelet.MemoryOf(t.next)
	t.restartRequired = o.running != nil && (o.ownPart(t, o.running.Runtime) != o.ownPart(t, t.runtime) || o.lacksMemorySettings(t))
	var ofCPUs, ofMemory finding.List
	t.checkpoint, ofCPUs = o.planCheckpoint(t)
	t.memoryCheckpoint, ofMemory = o.planMemoryCheckpoint(t)
	t.hazards = slices.Concat(t.hazards, o.checkMode(t), ofCPUs, ofMemory)
	return t
}

// either reports whether the target's record or the last applied one passes a test.
func (o *Observed) either(t *target, test func(*state.Applied) bool) bool {
	return t.record != nil && test(t.record) || o.Applied != nil && test(o.Applied)
}

func isWholeFile(r *state.Applied) bool { return r.WholeFile }

// ownPart leaves out of a runtime what only others set, so that their edits never cause a restart.
func (o *Observed) ownPart(t *target, r kubeletfacts.Runtime) kubeletfacts.Runtime {
	if !o.either(t, func(a *state.Applied) bool { return a.SetsKubeReserved }) {
		r.KubeReserved = 0
	}
	if !o.either(t, func(a *state.Applied) bool { return a.Reserve == config.ReserveStrict }) {
		r.Static, r.Strict = false, false
	}
	if !o.either(t, isWholeFile) || len(t.writes) == 0 && o.unverified() == nil {
		r.Cgroups, r.Rest = "", ""
	}
	return r
}

// unverified returns the writes that the running kubelet has not read, if any.
func (o *Observed) unverified() *change.Unverified {
	if u := o.record.Unverified; u != nil && o.running != nil && u.KubeletID == o.running.ID {
		return u
	}
	return nil
}

// attempt identifies what a restart would try, whatever CPUs are online. Nodes store
// it so as not to try a failed change again, so the text that is hashed must never
// change: a new value may add to it only when it is set.
func (o *Observed) attempt(t *target) string {
	r := t.runtime
	if !o.either(t, isWholeFile) {
		r.Cgroups, r.Rest = "", ""
	}
	text := fmt.Sprintf("{%s %s %s %t %t %s %s}", r.Allocatable, r.KubeReserved, r.PodCPUs, r.Static, r.Strict, r.Cgroups, r.Rest)
	if split := t.split(); split != nil {
		text += " " + split.Default.String()
	}
	return layout.Hash(text)
}

// isUnproven reports whether kubelet may not have read the files that give it these
// values. The Node can vouch for a count, but equal allocatable proves nothing else.
func (o *Observed) isUnproven(r kubeletfacts.Runtime) bool {
	return o.running != nil && (o.running.Assumed || o.Kubelet.Unknown != nil) && (!o.Kubelet.NodeIsCurrent || r.PodCPUs != "" || o.checkpointDisagrees())
}

// mayFailToStart reports whether the process may be on its way to a checkpoint that it will refuse.
// Kubelet registers before it reads its checkpoints, and is Ready only afterwards.
func (o *Observed) mayFailToStart(t *target) bool {
	hasStarted := o.Kubelet.NodeIsCurrent && kube.IsReady(o.Node)
	return o.running != nil && o.Node != nil && !hasStarted && code.CheckpointStale.IsIn(t.hazards)
}

// Describe returns kubelet as it is.
func (o *Observed) Describe() outcome.Kubelet {
	k := outcome.Kubelet{
		Distribution: o.Kubelet.Distribution.Name, Unit: o.Kubelet.Unit, Version: o.Kubelet.Version, MainFile: o.Kubelet.MainFile, DropInDir: o.Kubelet.DropInDir,
		Unseen: o.Kubelet.IsUnseen, FlagsUnknown: o.Kubelet.Unknown != nil || !o.Kubelet.Known && o.Host.Live,
	}
	if o.running != nil {
		k.PID, k.Allocatable = o.running.PID, o.running.Runtime.Allocatable
	}
	return k
}

// Compare is Describe, with how kubelet compares with a layout.
func (o *Observed) Compare(l *layout.Layout) outcome.Kubelet {
	t, k := o.target(l), o.Describe()
	k.Want, k.Due, k.RestartRequired, k.Unproven = t.runtime.Allocatable, t.isDue(), t.restartRequired, o.isUnproven(t.runtime)
	k.MayFailToStart = o.mayFailToStart(t)
	if t.next != nil && o.splitsMemory(t) {
		k.Memory = &outcome.KubeletMemory{Allocatable: o.memory.Allocatable, Want: t.memory.Allocatable, MemoryTerms: o.memoryTerms(t.next)}
	}
	k.Confirmed = t.next != nil && !k.Due && !k.Unproven && o.Kubelet.NodeIsCurrent && kube.Allocatable(o.Node) == k.Want
	return k
}
