package rollout

import (
	"errors"
	"time"
)

// Watch decides when a wait for a Goal is over. No single sight does, since the edit
// that ends a failure, or that begins a change, may be on its way.
type Watch struct {
	// StableFor is how long success or failure must last. Patience is how long a Doubt must, while nothing else happens.
	StableFor, Patience time.Duration

	last                 Progress
	sameSince, failSince time.Time
}

// Interrupt says that the fleet could not be seen, so that nothing is known to have lasted.
func (w *Watch) Interrupt() { w.sameSince, w.failSince = time.Time{}, time.Time{} }

// See reports whether the wait is over, and if so gives the reason for which it has failed, or nil.
func (w *Watch) See(p Progress, now time.Time) (bool, error) {
	if w.sameSince.IsZero() || p.Counts != w.last.Counts {
		w.sameSince = now
	}
	if w.failSince.IsZero() || w.last.Failure == "" {
		w.failSince = now
	}
	w.last = p
	switch {
	case p.Failure != "" && now.Sub(w.failSince) >= w.StableFor:
		return true, errors.New(p.Failure)
	case p.IsDone():
		return now.Sub(w.sameSince) >= w.StableFor, nil
	case p.Doubt != "" && p.Changing == 0 && now.Sub(w.sameSince) >= w.Patience:
		return true, errors.New("nothing has happened for " + w.Patience.String() + ", and " + p.Doubt)
	}
	return false, nil
}
