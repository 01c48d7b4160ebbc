// Package nova is the part that holds the guests' CPUs and memory. It gives Nova its two CPU
// sets and its memory settings, on the Node or in a file, and knows when Nova has let go of something.
//
// A nova-compute without sets holds every CPU, and so does one whose files have changed since its start. One that is stopped
// proves nothing. Its log is read because a restart puts a guest that is being built into ERROR, where it keeps its CPUs with
// neither a definition nor a process, and only CPUPinningUnknown shows it.
//
// An offline CPU is left out of the sets, since it fails every resource update, unless Nova itself switches CPUs off or a guest
// is pinned there. A CPU that guests float over leaves the shared set before it becomes dedicated, which takes two restarts.
package nova

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Part is the node's Nova.
type Part struct {
	Systemd Systemd
	Libvirt Libvirt

	// steady times a nova-compute that is up with its sets, and late the wait for one.
	steady, late stopwatch
	// calm is the fingerprint of the last look that found nothing to do, and every guest in its place.
	calm string
	// homes are where libvirt kept its guests when those were last read.
	homes []census.Home
	// withoutWiredPod is the time of kubelet's directory of pods when those were last listed, and none was wired.
	withoutWiredPod time.Time
}

// Name implements plan.Part.
func (*Part) Name() string { return "nova" }

// Standing implements plan.Part.
func (*Part) Standing(record Record) plan.Standing {
	s := plan.Standing{IsPublished: record.Offer != nil, KeepsTurn: record.Handover != nil, HasFailed: record.Failed != nil}
	if record.Offer != nil && record.Offer.File != "" {
		s.Files = []string{record.Offer.File}
	}
	return s
}

// Retry implements plan.Part. A rollback that is under way ends first.
func (*Part) Retry(record Record) Record {
	record.Failed = nil
	return record
}

// Recover has nothing to end: the next look goes on with a handover where it has stopped.
func (*Part) Recover(context.Context, plan.Site, plan.Tx[Record]) error { return nil }

// Observed is Nova at one moment.
type Observed struct {
	*plan.Snapshot
	part *Part
	tx   plan.Tx[Record]
	// systemd is nil while the host boots.
	systemd Systemd

	// was is what the agent has told Nova, and offered its sets. Until it has told Nova anything, those
	// are the ones that Nova was found with. Before are the sets that they replaced.
	was             Offer
	offered, before sets
	record          Record
	// The sets go into the Node's annotation if annotates is set, and into fileName if that is not "".
	annotates bool
	fileName  string
	// file is the present content of fileName, or of the file that the agent wrote.
	file       []byte
	unreadable error

	// computes are all that run, unless computeFault says why there may be more.
	computes     []compute
	computeFault error
	// config is what nova-compute reads, and nil if that cannot be told.
	config *novaconf.Config
	site   Site

	// isCalm says that nothing has changed since a look that found nothing to do. Only a gate then reads the guests.
	isCalm     bool
	readGuests func() ([]guest, error)
	findPod    func() (*corev1.Pod, nodeapi.Answer)
	// complaint is what nova-compute has logged against the offered sets, or "".
	complaint string
	// isOverdue says that nova-compute has had its time to come up with the offered sets.
	isOverdue bool

	watch []string
}

// Observe implements plan.Part. It looks at Nova whether or not the agent manages it.
func (p *Part) Observe(ctx context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := p.begin(s, tx.Record())
	o.tx = tx
	o.findComputes()
	o.findDelivery()
	o.readSite()
	if name := cmp.Or(o.was.File, o.fileName); name != "" {
		o.file, o.unreadable = s.Host.Read(name)
		o.watch = []string{name}
	}
	o.adopt()
	o.noteComputes()
	o.follow(ctx)
	if o.record.Offer != nil {
		o.record.Offer = new(o.was)
	}
	return o, o.record
}

// begin returns what the record and the settings say, before anything is read.
func (p *Part) begin(s *plan.Snapshot, record Record) *Observed {
	o := &Observed{Snapshot: s, part: p, record: record, site: record.Site, was: ptr.Deref(record.Offer, Offer{})}
	if !s.Booting {
		o.systemd = p.Systemd
	}
	o.readGuests, o.findPod = sync.OnceValues(o.classifyGuests), sync.OnceValues(o.findWiredPod)
	o.offered = parseSets(o.was.Offered)
	o.before = parseSets(ptr.Deref(record.Before, setsOf(layout.Recorded(o.Applied)).withMemory(o.offered.memory).text()))
	o.recallDelivery()
	return o
}

func (o *Observed) findComputes() {
	o.computes, o.computeFault = o.knownComputes()
	o.isCalm = o.isAtRest() && o.part.calm == o.fingerprint()
	if !o.isCalm {
		o.computes, o.computeFault = o.allComputes()
	}
}

// follow notes how far Nova is with what it was told.
func (o *Observed) follow(ctx context.Context) {
	o.isCalm = o.isCalm && o.isAtRest() && o.part.calm == o.fingerprint()
	if o.isCalm {
		o.part.steady, o.part.late = stopwatch{}, stopwatch{}
		return
	}
	if o.hasOffered() {
		o.settle(ctx)
	}
	o.part.calm = ""
	if o.isAtRest() && o.hasNothingToDo() {
		o.part.calm = o.fingerprint()
	}
	if o.was.Unsettled {
		// A guest that slips onto a withdrawn CPU must get it back before the next restart.
		for _, dir := range census.DefinitionDirs() {
			o.watch = append(o.watch, dir+"/")
		}
	}
}

func (o *Observed) isAtRest() bool {
	isChanging := o.was.Unsettled && o.isManaged()
	return !isChanging && o.record.Handover == nil && o.computeFault == nil
}

func (o *Observed) hasNothingToDo() bool {
	if o.Want != nil {
		if r := o.route(o.Want); o.isManaged() && (r.shrinks || r.grows) || len(o.trespassers(o.Want)) > 0 || len(o.checkCrowding(o.Want)) > 0 {
			return false
		}
	}
	return o.guestFault() == nil && len(o.strays()) == 0 && len(o.startFaults(o.offered)) == 0
}

// fingerprint changes with all that could move a guest, or call for other sets.
func (o *Observed) fingerprint() string {
	text := fmt.Sprint(o.was.Offered, o.computeIDs(), o.annotates, o.fileName, o.Topology.Online.Size())
	if o.Want != nil {
		text += o.Want.Record.Revision
	}
	return text + census.GuestsStamp(o.Host, o.part.homes)
}

// readConfig returns the config of the nova-compute that runs, or else of one that would start on the host.
func (o *Observed) readConfig() *novaconf.Config {
	switch {
	case len(o.computes) > 0:
		return &o.computes[0].Config
	case o.fileName != "" || novafacts.IsEnabled(o.Host):
		return new(novafacts.NextConfig(o.Host, o.fileName))
	}
	return nil
}

func (o *Observed) isManaged() bool { return o.annotates || o.fileName != "" }

// hasOffered reports whether Nova's sets follow the pools, and have been given at least once.
func (o *Observed) hasOffered() bool { return o.isManaged() && o.record.Offer != nil }

func (o *Observed) annotation() string {
	if o.Node == nil {
		return ""
	}
	return o.Node.Annotations[nodeapi.NovaAnnotation]
}

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status {
	status := plan.Status{Handover: new(o.handover()), Watch: o.watch}
	if o.hasOffered() && o.isAutomatic() {
		// A guest that was moved resumes on its earlier CPUs.
		status.Watch = append(slices.Clip(o.watch), census.RunningDir+"/")
	}
	if failed := o.record.Failed; failed != nil && failed.Stuck != "" && o.isManaged() {
		status.Outage = finding.List{failed.Finding()}
	}
	return status
}
