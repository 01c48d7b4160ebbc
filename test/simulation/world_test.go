package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	fleetSize = 20
	// Each node has CPU 0 for itself, then the default pool, and the rest for guests. A switch has one in their midst.
	cpus      = 8
	stormTime = 6 * time.Minute
	// One in so many seeds has a canary.
	canaryEvery = 10
)

// world is one run. Only one of its goroutines is awake at a time, because each
// wait is for a time that no other ends at. So a seed always gives the same run.
type world struct {
	t      *testing.T
	random *rand.Rand
	began  time.Time
	server *fakenode.Server
	nodes  []*node
	// budget is maxConcurrentRestarts, and reserve the fleet's mode.
	budget  int
	reserve string
	// traits is nil unless the first node is a canary.
	traits map[string]bool
	// parser serves all the agents, whose files are much the same.
	parser kubeletfacts.Parser

	// isCalm says that the faults have stopped.
	isCalm bool
	// The API server is down until outage, and throttles until overload.
	outage, overload time.Time
	// haltShown is since when the API server has shown a halt, or the zero time.
	haltShown time.Time
	// holders has the last node that took each slot.
	holders map[string]*node

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	story   []string
	counts  map[string]int
}

// settings is what the operator writes into every node's config.
type settings struct {
	// forPods is the size of the default pool.
	forPods int
	// polled is the CPU of the switch, where a node has one. Pods and Nova each have one that it never takes.
	polled int
	// memory is the pods' share, where a node splits it.
	memory ram.Bytes
	// fences is how many of the three are on, where a node has cgroups.
	fences int
	// fatal kills kubelet, and invalid cannot be read.
	fatal, invalid bool
}

func newWorld(t *testing.T, seed int) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), began: time.Now(), server: fakenode.NewServer(), holders: map[string]*node{}, counts: map[string]int{}}
	w.parser.Limit = 1000
	if seed%canaryEvery == 0 {
		w.traits = map[string]bool{}
	}
	w.ctx, w.cancel = context.WithCancel(t.Context())
	w.budget, w.reserve = pick(w, 1, 1, 2, 5), pick(w, config.ReserveCount, config.ReserveCPUSet, config.ReserveStrict)
	first := settings{forPods: pick(w, 1, 2, 3, 4), polled: pick(w, 2, 3, 4, 5), memory: pick(w, 8*ram.GiB, 16*ram.GiB, 32*ram.GiB), fences: pick(w, 0, 1, 3, 3)}
	for i := range fleetSize {
		w.nodes = append(w.nodes, newNode(w, i, first))
	}
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) upTo(longest time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(longest)))
}

// later does something after a random time, unless the run is over by then.
func (w *world) later(longest time.Duration, do func()) { w.after(w.upTo(longest), do) }

func (w *world) after(delay time.Duration, do func()) {
	time.AfterFunc(delay, func() {
		if w.ctx.Err() == nil {
			do()
			w.noteHalt()
		}
	})
}

// tell adds to the story, and counts the kind of event.
func (w *world) tell(who, kind, detail string) {
	w.counts[kind]++
	line := fmt.Sprintf("%9.3fs %-7s %s %s", time.Since(w.began).Seconds(), who, kind, detail)
	w.story = append(w.story, line)
	if *trace {
		fmt.Println(line)
	}
}

// fail ends the run at its first broken promise.
func (w *world) fail(who, message string) {
	if w.ctx.Err() == nil {
		noteBroken(message)
		w.tell(who, "BROKEN:", message)
		w.t.Errorf("with %d slots and reserve %s, the run ends:\n%s", w.budget, w.reserve, strings.Join(w.story[max(0, len(w.story)-30):], "\n"))
		w.cancel()
	}
}

func (w *world) sleep(d time.Duration) {
	select {
	case <-w.ctx.Done():
	case <-time.After(d):
	}
}

func (w *world) end() {
	w.cancel()
	w.running.Wait()
}

// edit reaches each node within a minute, as an edit of a ConfigMap does.
func (w *world) edit(s settings) {
	w.tell("fleet", "edit", fmt.Sprintf("%+v", s))
	for _, n := range w.nodes {
		n.coming = s
		w.later(time.Minute, func() { n.configure(n.coming) })
	}
}

// calm stops the faults, and does what the findings ask of an operator until every node has settled.
func (w *world) calm() {
	w.tell("fleet", "calm", "")
	w.isCalm, w.outage, w.overload = true, time.Time{}, time.Time{}
	last := w.nodes[0].coming
	if last.fatal || last.invalid {
		last.fatal, last.invalid = false, false
		w.edit(last)
	}
	for _, n := range w.nodes {
		n.heal()
	}
	const patience = 2 * time.Hour
	for deadline := time.Now().Add(patience); w.ctx.Err() == nil; {
		w.sleep(time.Minute + w.upTo(time.Second))
		unsettled := slices.IndexFunc(w.nodes, func(n *node) bool { return n.lacks(last) != "" })
		switch {
		case unsettled < 0 && len(w.server.Leases) == 0:
			return
		case time.Now().After(deadline) && unsettled < 0:
			w.fail("fleet", fmt.Sprintf("slots are left: %v", w.server.Leases))
		case time.Now().After(deadline):
			n := w.nodes[unsettled]
			w.fail(n.name, fmt.Sprintf("has not settled after %s: %s; its status is %+v", patience, n.lacks(last), n.status()))
		}
		for _, n := range w.nodes {
			n.attend()
		}
	}
}
