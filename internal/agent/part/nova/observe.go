// Package nova is the part that holds the guests' CPUs and memory. It gives Nova its two CPU
// sets and its memory settings, on the Node or in a file, and knows when Nova has let go of something.
package nova

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Part is the node's Nova, for one round.
type Part struct {
	Host    *host.Host
	Store   *state.Store
	Records *state.NovaStore
	Link    *kube.Link
	// Systemd is nil while the host boots.
	Systemd Systemd
	Libvirt Libvirt
	// Halt records that the node's turn has failed.
	Halt func(*state.Failure) error
	// PodsMemory is the ordinary memory that kubelet offers.
	PodsMemory ram.Bytes
	Memory     *Memory
	Log        *slog.Logger
}

// Memory is what a process knows of Nova from one round to the next.
type Memory struct {
	// steady times a nova-compute that is up with its sets, and late the wait for one.
	steady, late stopwatch
	// calm is the fingerprint of the last look that found every guest in its place.
	calm string
}

// Observed is Nova at one moment. It is a plan.Part.
type Observed struct {
	*snapshot.Snapshot
	part Part

	// was is what the agent has told Nova, and offered its sets. Before are the sets that those replaced.
	was             state.Nova
	offered, before sets
	record          state.NovaRecord
	// The sets go into the Node's annotation if annotates is set, and into fileName if that is not "".
	annotates bool
	fileName  string
	// file is the present content of fileName, or of the file that the agent wrote.
	file       []byte
	unreadable error

	computes []compute
	// config is what nova-compute reads, and nil if that cannot be told.
	config *novaconf.Config

	// The rest is read only with a workload in the snapshot.
	guests     []guest
	guestFault error
	// isInstalled says that the host has a unit for nova-compute.
	isInstalled bool
	// pod is the one that gets the Node's sets, or nil, and answer what the controller says there.
	pod    *corev1.Pod
	answer nodeapi.Answer
	// complaint is what nova-compute has logged against the offered sets, or "".
	complaint string
	// isOverdue says that nova-compute has had its time to come up with the offered sets.
	isOverdue bool
	isCalm    bool

	// Watch names the files that were read.
	Watch []string
}

// Observe makes all of the part's reads.
func (p Part) Observe(ctx context.Context, s *snapshot.Snapshot) *Observed {
	o := &Observed{
		Snapshot: s, part: p, was: ptr.Deref(s.State.Nova, state.Nova{}), record: p.Records.NovaRecord,
		annotates: s.Settings.Nova, fileName: s.Settings.NovaConfig,
	}
	applied := setsOf(layout.Recorded(s.State.Applied))
	o.offered = parseSets(nodeapi.NovaSettings{NovaCPUs: o.was.Offered, NovaMemory: o.record.Memory})
	o.before = parseSets(ptr.Deref(o.record.Before, applied.withMemory(o.offered.memory).text()))
	// Without the settings, sets that have followed the pools so far are taken to be managed.
	if s.SettingsAreLost && s.State.Nova != nil && (o.offered.all().IsSubsetOf(applied.all()) || o.record.Handover != nil) {
		o.annotates, o.fileName = o.annotates || o.was.File == "" || o.annotation() != "", o.was.File
	}
	if name := cmp.Or(o.was.File, o.fileName); name != "" {
		o.file, o.unreadable = p.Host.Read(name)
		o.Watch = []string{name}
	}
	if o.isManaged() {
		o.computes = o.findComputes()
		o.config = o.readConfig()
		o.noteComputes()
	}
	if s.Workload != nil {
		o.guests, o.guestFault = o.readGuests()
		o.isInstalled = o.isManaged() && len(o.installedUnit().Files) > 0
		o.pod, o.answer = o.findPod()
		o.settle(ctx)
	}
	if o.isManaged() {
		o.isCalm = o.checkCalm()
	}
	if o.was.Unsettled && o.isManaged() {
		// A guest that slips onto a withdrawn CPU must get it back before the next restart.
		for _, dir := range workload.DefinitionDirs() {
			o.Watch = append(o.Watch, dir+"/")
		}
	}
	return o
}

func (o *Observed) isManaged() bool { return o.annotates || o.fileName != "" }

// hasOffered reports whether Nova's sets follow the pools, and have been given at least once.
func (o *Observed) hasOffered() bool { return o.isManaged() && o.State.Nova != nil }

func (o *Observed) annotation() string {
	if o.Node == nil {
		return ""
	}
	return o.Node.Annotations[nodeapi.NovaAnnotation]
}

// checkCalm reports whether an idle round can do without the guests: they were all in
// their place, and nothing that could move one has changed since.
func (o *Observed) checkCalm() bool {
	fingerprint := fmt.Sprint(o.was.Offered, o.computeIDs())
	for _, dir := range workload.DefinitionDirs() {
		if info, err := o.part.Host.Stat(dir); err == nil {
			fingerprint += fmt.Sprint(" ", info.ModTime().UnixNano())
		}
	}
	memory := o.part.Memory
	if o.Workload != nil {
		memory.calm = fingerprint
		if len(o.strays()) > 0 || len(o.startFaults(o.offered)) > 0 {
			memory.calm = ""
		}
	}
	return memory.calm == fingerprint
}

// Records returns what the agent is to remember of this look.
func (o *Observed) Records() (*state.Nova, state.NovaRecord) {
	if o.State.Nova == nil {
		return nil, o.record
	}
	return new(o.was), o.record
}
