// Package kubelet is the part that holds the pods' CPUs and memory. It works out the keys that a
// layout needs, the files that take them, and whether a restart would do harm.
package kubelet

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Part is the node's kubelet, for one round.
type Part struct {
	Host *host.Host
	// Runner carries the steps out, and is nil in a round that only plans.
	Runner *change.Runner
	Parser *Parser
	Memory *Memory
	// Versions holds what kubelet's binary has answered in this round, by the ID of its process, or "" for none.
	Versions map[string]kubeletcfg.Version
	// Booting says that kubelet's start waits for this round.
	Booting bool
}

// Memory is what a process knows of kubelet from one round to the next.
type Memory struct {
	// loaded is the last config that was seen to be the running kubelet's, by which
	// the keys of a later edit can be named.
	loaded *kubeletcfg.Config
}

// Observed is kubelet and its files at one moment. It is a plan.Part.
type Observed struct {
	*snapshot.Snapshot
	part   Part
	parser *Parser

	version kubeletcfg.Version
	// mainFile and dropInDir are "" if kubelet reads none.
	mainFile, dropInDir string
	dropIns             []kubeletcfg.File
	// files holds each file that the agent may write or has written; nil if it is missing.
	files      map[string][]byte
	checkpoint kubeletcfg.File
	// parsedCheckpoint gives nil for one that cannot be read.
	parsedCheckpoint func() *kubeletcfg.Checkpoint
	// memoryCheckpointFault says why memoryCheckpoint cannot be read, which matters only to a split.
	memoryCheckpoint      kubeletcfg.File
	memoryCheckpointFault error
	// current is the config that kubelet would start with now, and currentFaults are its faults.
	current       *kubeletcfg.Config
	currentFaults finding.List
	// running is nil if no kubelet runs. nodeIsCurrent says that the Node's status comes from it.
	running       *state.Kubelet
	nodeIsCurrent bool
	// memory is that of the running kubelet, or else of its files.
	memory  state.KubeletMemory
	pageUse map[ram.Bytes]pageUse
	// isUnseen says that a kubelet may run although running is nil.
	isUnseen bool

	// podDirs counts the pods that kubelet keeps files for.
	podDirs          int
	agentUnitEnabled bool
	addresses        map[string][]netip.Addr
	// pods is nil without a workload in the snapshot.
	pods *pods
	// staged holds what else a restart would bring into effect. It is read with the pods.
	staged finding.List

	// Last is the layout that kubelet was last brought to, or nil.
	Last *layout.Layout
	// Findings are those of observing. Blind says that one of them leaves nothing safe to write.
	Findings finding.List
	blind    bool
	// Watch names the files that were read; a name that ends in a slash is a directory of drop-ins.
	Watch []string

	// targets spares parsing the files again for each question about a layout.
	targets map[*layout.Layout]*target
}

// Observe makes all of the part's reads. Undiscovered is the error of finding kubelet, if any.
func (p Part) Observe(ctx context.Context, s *snapshot.Snapshot, undiscovered error) *Observed {
	o := &Observed{
		Snapshot: s, part: p, parser: p.Parser, targets: map[*layout.Layout]*target{},
		agentUnitEnabled: p.Host.UnitEnabled("kubelet-cpu-agent.service"),
	}
	if running := s.Kubelet.Running; running != nil {
		o.nodeIsCurrent = kube.IsCurrent(s.Node, s.BootID, running.Started)
	} else {
		// Only a saved host can have a kubelet that the agent does not see.
		o.nodeIsCurrent = !p.Host.Live && kube.IsCurrent(s.Node, "", time.Time{})
	}
	o.version = o.findVersion(ctx)

	var misnamed, faults finding.List
	if undiscovered != nil {
		faults = append(faults, code.KubeletUnseen.From(undiscovered, ""))
	}
	o.isUnseen = undiscovered != nil && s.Kubelet.Running == nil
	o.mainFile, o.dropInDir, misnamed = configPaths(p.Host, o.namedPaths(), s.Kubelet, o.version)
	inputs, unread := o.readFiles()
	o.parsedCheckpoint = sync.OnceValue(func() *kubeletcfg.Checkpoint {
		checkpoint, _ := kubeletcfg.ParseCheckpoint(o.checkpoint.Data)
		return checkpoint
	})
	faults = append(faults, unread...)
	o.Findings = code.Join(faults, misnamed)
	o.blind = code.Stops(faults...) || o.mainFile == "" && o.dropInDir == ""

	o.current, o.currentFaults = o.parser.load(o.sources(nil))
	o.running = o.seeRunning(inputs)
	if o.running != nil && o.running.Runtime.Rest == o.current.Digest() {
		p.Memory.loaded = o.current
	}
	o.memory, o.pageUse = o.seeMemory(), o.readPageUse()
	o.Last = layout.Last(s, o.presentKubeReserved())
	podDirs, _ := p.Host.List(path.Join(s.Kubelet.RootDir(), "pods"))
	o.podDirs = len(podDirs)
	if s.Settings.Role != "" {
		// Without addresses, the plan refuses any but 0.0.0.0.
		o.addresses, _ = p.Host.Addresses()
	}
	if s.Workload != nil {
		o.pods, o.staged = o.readPods(), s.Kubelet.Pending(ctx, p.Host, o.version)
	}
	return o
}

// readFiles returns the names of the files and directories that kubelet reads.
func (o *Observed) readFiles() (inputs []string, found finding.List) {
	h := o.part.Host
	note := func(err error) {
		if err != nil {
			found = append(found, unreadable(err))
		}
	}
	o.files = map[string][]byte{}
	if o.dropInDir != "" {
		files, dirs, err := distro.DropIns(h, o.dropInDir)
		note(err)
		o.dropIns, inputs = files, dirs
		for _, dir := range dirs {
			o.Watch = append(o.Watch, dir+"/")
		}
		for _, f := range files {
			o.files[f.Path], inputs = f.Data, append(inputs, f.Path)
		}
	}
	var names []string
	if o.mainFile != "" {
		names, inputs = append(names, o.mainFile), append(inputs, o.mainFile)
	}
	for _, f := range o.State.Owned {
		names = append(names, f.Path)
	}
	for _, name := range slices.Compact(names) {
		data, err := h.ReadInput(name)
		note(err)
		o.files[name], o.Watch = data, append(o.Watch, name)
	}

	var err error
	o.memoryCheckpoint, o.memoryCheckpointFault = o.readCheckpoint("memory_manager_state")
	o.checkpoint, err = o.readCheckpoint("cpu_manager_state")
	if err != nil {
		found = append(found, o.checkpointUnreadable(err)...)
	}
	return inputs, found
}

func (o *Observed) readCheckpoint(name string) (kubeletcfg.File, error) {
	name = path.Join(o.Kubelet.RootDir(), name)
	data, err := o.part.Host.Read(name)
	return kubeletcfg.File{Path: name, Data: data}, err
}

func (o *Observed) checkpointUnreadable(err error) finding.List {
	if errors.Is(err, fs.ErrPermission) && o.ReadOnly {
		// Kubelet keeps it for root, and anyone may plan.
		return code.AsWarnings(unreadable(err))
	}
	return finding.List{unreadable(err)}
}

func unreadable(err error) finding.Finding {
	return host.ReadFailed(err, code.FileUnreadable, "Run the agent as root, and check the file.")
}

// seeRunning works out what the process runs with. The agent's record of that
// very process beats the files, which may have changed since it started, and
// the Node has the last word on allocatable.
func (o *Observed) seeRunning(inputs []string) *state.Kubelet {
	process := o.Kubelet.Running
	if process == nil {
		return nil
	}
	var running state.Kubelet
	if seen := o.State.Kubelet; seen != nil && seen.ID == process.ID {
		running = *seen
	} else {
		filesAreNewer := !process.Started.IsZero() && o.part.Host.ChangedAfterStart(process.Started, o.Kubelet.Inputs(inputs)...)
		running = state.Kubelet{PID: process.PID, ID: process.ID, Runtime: o.runtime(o.current), Assumed: filesAreNewer}
	}
	running.Version = o.version
	if o.nodeIsCurrent {
		running.Runtime.Allocatable = kube.Allocatable(o.Node)
	}
	return &running
}

// Running returns the record of the kubelet that runs, for the state to keep, or nil.
func (o *Observed) Running() *state.Kubelet { return o.running }

// AwaitsStart reports whether kubelet is down on a node that has been in use, so that
// nothing could verify a new layout or tell what it does to the pods.
func (o *Observed) AwaitsStart() bool {
	return o.running == nil && !o.isUnseen && (o.hasRunPods() || o.State.Applied != nil && o.State.Applied.Verified)
}
