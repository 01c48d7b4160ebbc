// Package backoff keeps the daemon from doing again and again what fails, or
// what someone else undoes. Its own writes would otherwise wake it to do so.
package backoff

import (
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
)

const (
	firstDelay   = 5 * time.Second
	longestDelay = 5 * time.Minute
	// quiet is how long after its delay a count is forgotten.
	quiet = 10 * time.Minute
)

// Delays counts how often each of several things was done. The zero value is ready to use.
type Delays struct {
	entries map[string]entry
}

type entry struct {
	count int
	next  wait.DelayFunc
	until time.Time
	cause error
}

// Pending returns the cause that Add was given, for as long as the delay lasts.
func (d *Delays) Pending(key string) error {
	if e := d.entries[key]; time.Now().Before(e.until) {
		return e.cause
	}
	return nil
}

// Add counts one more time. The first few, as many as free says, bring no delay;
// after those it doubles with each.
func (d *Delays) Add(key string, free int, cause error) {
	if d.entries == nil {
		d.entries = map[string]entry{}
	}
	maps.DeleteFunc(d.entries, func(_ string, e entry) bool { return time.Since(e.until) > quiet })
	e, isKnown := d.entries[key]
	if !isKnown {
		e.next = wait.Backoff{Duration: firstDelay, Factor: 2, Cap: longestDelay, Steps: math.MaxInt}.DelayFunc()
	}
	e.count, e.until, e.cause = e.count+1, time.Now(), cause
	if e.count > free {
		e.until = e.until.Add(e.next())
	}
	d.entries[key] = e
}

// Fought counts a repair of something that another writer had changed.
func (d *Delays) Fought(what string) {
	// An upgrade of the node can cause a few.
	const free = 3
	d.Add(what, free, code.Fight.Warning("something keeps changing "+what+", so the agent waits longer and longer before it repairs that",
		"Find the other writer, and have it leave this to the agent."))
}
