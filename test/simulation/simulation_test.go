// Package simulation runs a fleet of real daemons on fake nodes and fake time, with
// faults that a seed chooses, and checks the product's promises after every step.
package simulation

import (
	"flag"
	"regexp"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
)

var (
	firstSeed   = flag.Int("first-seed", 1, "the first `seed` to run")
	seeds       = flag.Int("seeds", 300, "the `number` of seeds to run")
	untilBroken = flag.String("until-broken", "", "run no more seeds once one has broken a promise that matches this `regexp`")
	trace       = flag.Bool("story", false, "print all that happens, and the agents' logs")
)

// isFound says that a seed has broken the promise that -until-broken names.
var isFound atomic.Bool

// noteBroken ends the search only at that promise, because seeds run in any order and
// one fault may break a different promise in each.
func noteBroken(promise string) {
	if *untilBroken != "" && regexp.MustCompile(*untilBroken).MatchString(promise) {
		isFound.Store(true)
	}
}

func TestFleet(t *testing.T) {
	// A run leaves much garbage and keeps little.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var mu sync.Mutex
	totals := map[string]int{}
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(strconv.Itoa(seed), func(t *testing.T) {
				t.Parallel()
				// The flag -failfast does not hold back parallel tests that are already waiting.
				if isFound.Load() {
					t.Skip("another seed has broken the promise")
				}
				w := simulate(t, seed)
				mu.Lock()
				defer mu.Unlock()
				for kind, count := range w.counts {
					totals[kind] += count
				}
			})
		}
	})
	t.Logf("in all: %v", totals)
	// A simulation in which nothing happens would pass too.
	for _, kind := range []string{"restart", "rollback", "kill", "power cut", "outage", "guest", "pod", "rewrite", "guard acts", "slot taken over",
		"handover", "handover undone", "guest moved", "OpenStack away", "fence", "drift", "memory filled", "found", "canary holds", "cordon", "Node deleted", "change", "own choice", "mask", "mask undone", "switch hangs"} {
		if *seeds >= 100 && !t.Failed() && totals[kind] == 0 {
			t.Errorf("there was no %s", kind)
		}
	}
}

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range 3 {
		if diff := cmp.Diff(simulate(t, seed).story, simulate(t, seed).story); diff != "" {
			t.Errorf("seed %d:\n%s", seed, diff)
		}
	}
}

func simulate(t *testing.T, seed int) *world {
	var w *world
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed)
		defer w.end()
		w.storm()
		w.calm()
	})
	return w
}
