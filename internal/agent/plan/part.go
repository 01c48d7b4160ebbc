package plan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Part is something on the node that holds CPUs or memory for a tenant. R is its own record,
// which is stored as JSON and starts out zero. One value serves all rounds of a process.
type Part[R any] interface {
	// Name is the key of its record.
	Name() string
	// Standing returns what the record says by itself. It does no I/O.
	Standing(R) Standing
	// Retry returns the record without the failure that keeps a change from being tried again.
	Retry(R) R
	// Recover finishes or undoes a change that was left open. It is all that the rollback guard calls.
	Recover(context.Context, Site, Tx[R]) error
	// Observe only reads. It returns the record with what it has seen, and leaves the Tx to its steps.
	Observe(context.Context, *Snapshot, Tx[R]) (Observed, R)
}

// Demanding is a Part that has a say in a memory split which nobody wrote.
// Its methods only read. They come before the layout is chosen, so the snapshot has none.
type Demanding[R any] interface {
	// CallsForSplit reports whether the part is on the node and offers memory beside kubelet. An idle round may ask this.
	CallsForSplit(*Snapshot, R) bool
	Demand(*Snapshot, R) ram.Demand
}

// Claiming is a Part that knows of huge pages which the site has set aside by other means than the agent's settings.
// It is asked as a Demanding part is.
type Claiming[R any] interface {
	ClaimedPages(*Snapshot, R) nodeapi.HugePages
}

// Holder is a Part that can tell where it runs and what it needs there, whether or not the agent manages it.
// Counts, import and the spare cores go by that. It is asked as a Demanding part is, and not by an idle round of an agent that enforces.
type Holder[R any] interface {
	Survey(*Snapshot, R) layout.Survey
	Uses(*Snapshot, R) []layout.Use
}

// Repeatable gives Retry and Recover to a part whose steps can be taken again at any time.
type Repeatable[R any] struct{}

// Retry has nothing to forget.
func (Repeatable[R]) Retry(record R) R { return record }

// Recover has nothing to end.
func (Repeatable[R]) Recover(context.Context, Site, Tx[R]) error { return nil }

// Observed is a part at one moment. Its methods change nothing, and what they read of the node they take from the census.
type Observed interface {
	// Holds returns what the part may be using now. If it is unsure, that is all that it was ever given.
	Holds() Claim
	// Plan returns the steps that bring the part to a layout. Nil asks for the
	// steps that take all of the agent's changes away.
	Plan(want *layout.Layout, rivals Rivals) Proposal
	// Ongoing returns what earlier steps have left to do, whatever the layout is now.
	Ongoing() Ongoing
	Status() Status
}

// Tx is a part's hold on its own record. Each write is atomic, and one that fails leaves all as it was.
type Tx[R any] interface {
	// Record returns the record as it now is. What that points to is shared, and must be copied to be changed.
	Record() R
	Save(R) error
	// Note keeps the record for the next write, for what is not worth one of its own.
	Note(R)
	// Commit also makes a layout the last applied one, or with nil none. If it ends a restart, the node's turn has worked.
	Commit(R, *state.Applied) error
	// Fail also halts the rollout.
	Fail(R, *state.Failure) error
}

// Standing is what a part's record says, with no look at the node.
type Standing struct {
	// Files are the host's files that carry the part's edits.
	Files []string
	// IsPublished says that the Node may carry something of the part's.
	IsPublished bool
	// Isolation names the fences that it has put on, and has not begun to lift.
	Isolation config.Fences
	// Open is a change that Recover must end before any other step is taken, or nil.
	Open *OpenChange
	// KeepsTurn says that work which was begun in the node's turn goes on.
	KeepsTurn bool
	// HasFailed says that a change was undone, and is not tried again. Rollback describes one of kubelet's.
	HasFailed bool
	Rollback  *state.Failure
	// Kubelet is the one that was last seen running. Only its own part knows of it.
	Kubelet *kubeletfacts.Instance
	// Restarts holds the times at which the agent has restarted kubelet of late.
	Restarts []time.Time
}

// OpenChange is a change that has yet to be verified or undone.
type OpenChange struct {
	Revision string
	// Undoing is why it is being undone, or "".
	Undoing string
	// IsRestart says that it restarts kubelet. NodeName and Kubeconfig then lead to the Node while that is down.
	IsRestart            bool
	NodeName, Kubeconfig string
}

// Status is what a look at a part adds to the node's report.
type Status struct {
	// Isolation names the fences that the kernel enforces.
	Isolation config.Fences
	// Handover is nil for a part that never has one.
	Handover *nodeapi.Handover
	// Outage holds the failures after which a program has not come back.
	Outage finding.List
	// Memory is nil for a part that does not measure it.
	Memory *census.MemoryUse
	// Watch names the files that were read. A name that ends in a slash is a directory of drop-ins.
	Watch []string
}

// Join returns what two parts' records say together.
func (s Standing) Join(other Standing) Standing {
	return Standing{
		Files: slices.Concat(s.Files, other.Files), Isolation: slices.Concat(s.Isolation, other.Isolation), Restarts: slices.Concat(s.Restarts, other.Restarts),
		IsPublished: s.IsPublished || other.IsPublished, KeepsTurn: s.KeepsTurn || other.KeepsTurn, HasFailed: s.HasFailed || other.HasFailed,
		Open: cmp.Or(s.Open, other.Open), Rollback: cmp.Or(s.Rollback, other.Rollback), Kubelet: cmp.Or(s.Kubelet, other.Kubelet),
	}
}

// Join returns what two parts add together.
func (s Status) Join(other Status) Status {
	return Status{
		Isolation: slices.Concat(s.Isolation, other.Isolation), Handover: cmp.Or(s.Handover, other.Handover),
		Outage: slices.Concat(s.Outage, other.Outage), Watch: slices.Concat(s.Watch, other.Watch), Memory: cmp.Or(s.Memory, other.Memory),
	}
}
