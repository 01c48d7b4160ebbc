package plan

import (
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Registered is a Part without the type of its record, so that one list can hold all.
type Registered interface {
	// Open reads the part's record. A fault of that goes into the store's.
	Open(*state.Store, Ended) Opened
}

// Ended hears how a change has ended, with nil for success, just before the write that records it.
// IsRestart says that the change was a restart of kubelet. What it changes in the Document is part of that write.
type Ended func(failed *state.Failure, isRestart bool)

// Opened is a part with its record, for one round.
type Opened interface {
	Standing() Standing
	Retry()
	Recover(context.Context, Site) error
	CallsForSplit(*Snapshot) bool
	Demand(*Snapshot) ram.Demand
	ClaimedPages(*Snapshot) nodeapi.HugePages
	Survey(*Snapshot) layout.Survey
	Uses(*Snapshot) []layout.Use
	// Observe keeps what the part has seen for the store's next write.
	Observe(context.Context, *Snapshot) Observed
}

// Register makes a part one that the loop can list.
func Register[R any](p Part[R]) Registered { return registered[R]{p} }

type registered[R any] struct{ part Part[R] }

func (r registered[R]) Open(store *state.Store, ended Ended) Opened {
	o := &opened[R]{part: r.part, store: store, ended: ended}
	o.record, o.isWhole = state.OpenPart[R](store, r.part.Name())
	return o
}

// opened is also the part's Tx.
type opened[R any] struct {
	part    Part[R]
	store   *state.Store
	ended   Ended
	record  *R
	isWhole bool
}

// Standing keeps the node's turn for a record that cannot be read, since that may say so.
func (o *opened[R]) Standing() Standing {
	s := o.part.Standing(*o.record)
	s.KeepsTurn = s.KeepsTurn || !o.isWhole
	return s
}

func (o *opened[R]) Retry() { o.Note(o.part.Retry(*o.record)) }

func (o *opened[R]) Recover(ctx context.Context, site Site) error {
	return o.part.Recover(ctx, site, o)
}

func (o *opened[R]) CallsForSplit(s *Snapshot) bool {
	part, hasSay := o.part.(Demanding[R])
	return hasSay && part.CallsForSplit(s, *o.record)
}

func (o *opened[R]) Demand(s *Snapshot) ram.Demand {
	if part, hasSay := o.part.(Demanding[R]); hasSay {
		return part.Demand(s, *o.record)
	}
	return ram.Demand{}
}

func (o *opened[R]) ClaimedPages(s *Snapshot) nodeapi.HugePages {
	if part, hasSay := o.part.(Claiming[R]); hasSay {
		return part.ClaimedPages(s, *o.record)
	}
	return nil
}

func (o *opened[R]) Survey(s *Snapshot) layout.Survey {
	if part, isHolder := o.part.(Holder[R]); isHolder {
		return part.Survey(s, *o.record)
	}
	return layout.Survey{}
}

func (o *opened[R]) Uses(s *Snapshot) []layout.Use {
	if part, isHolder := o.part.(Holder[R]); isHolder {
		return part.Uses(s, *o.record)
	}
	return nil
}

func (o *opened[R]) Observe(ctx context.Context, s *Snapshot) Observed {
	observed, record := o.part.Observe(ctx, s, o)
	o.Note(record)
	return observed
}

func (o *opened[R]) Record() R { return *o.record }

func (o *opened[R]) Note(record R) { *o.record = record }

func (o *opened[R]) Save(record R) error { return o.write(record, func() {}) }

func (o *opened[R]) Commit(record R, applied *state.Applied) error {
	isRestart := o.isRestarting()
	return o.write(record, func() {
		o.store.Applied = applied
		if isRestart {
			o.ended(nil, true)
		}
	})
}

func (o *opened[R]) Fail(record R, failed *state.Failure) error {
	isRestart := o.isRestarting()
	return o.write(record, func() { o.ended(failed, isRestart) })
}

func (o *opened[R]) isRestarting() bool {
	open := o.Standing().Open
	return open != nil && open.IsRestart
}

func (o *opened[R]) write(record R, also func()) error {
	was, document := *o.record, o.store.Document
	*o.record = record
	also()
	if err := o.store.Save(); err != nil {
		*o.record, o.store.Document = was, document
		return state.WriteFailed(err)
	}
	return nil
}
