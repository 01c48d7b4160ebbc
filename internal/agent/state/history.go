package state

import (
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// maxChanges is how many changes a History keeps, and maxLines how many lines of each list in one.
const (
	maxChanges = 20
	maxLines   = 100
)

// History is the content of the file at HistoryPath: the node's last changes, oldest first.
type History struct {
	Version int      `json:"version"`
	Changes []Change `json:"changes,omitempty"`
}

// Change is one change of the node, which may have taken several rounds.
type Change struct {
	Time time.Time `json:"time"`
	Why  string    `json:"why"`
	// What says which values went from what to what, or were meant to. Steps says how.
	What  []string `json:"what,omitempty"`
	Steps []string `json:"steps,omitempty"`
	// Result is the state that the change left the node in. Reason is given if that is a failure.
	Result nodeapi.State `json:"result"`
	Reason string        `json:"reason,omitempty"`
	// Config and Revision identify the input.
	Config   string `json:"config,omitempty"`
	Revision string `json:"revision,omitempty"`
}

// The results that are no state of a node.
const (
	// Reverted ends a revert that has taken everything away.
	Reverted nodeapi.State = "Reverted"
	// Interrupted ends a change whose agent died, and came back to other input.
	Interrupted nodeapi.State = "Interrupted"
)

// Last returns the newest change, or the zero one.
func (h History) Last() Change {
	if len(h.Changes) == 0 {
		return Change{}
	}
	return h.Changes[len(h.Changes)-1]
}

// IsOpen reports whether the change has yet to end.
func (c Change) IsOpen() bool {
	return c.Result == nodeapi.Applying || c.Result == nodeapi.Pending || c.Result == nodeapi.KubeletDown
}

// Note adds what a round has done, or is about to do. An open change takes in the rounds
// that continue it, and one that is merely repeated takes the place of the last.
func (h *History) Note(next Change) {
	last := h.Last()
	isSameInput := len(h.Changes) > 0 && last.Config == next.Config && last.Revision == next.Revision
	// A repair that was made while the node waited is no part of the change that it waited for.
	isMore := len(last.What) == 0 && len(next.What) > 0
	switch {
	case isSameInput && last.IsOpen() && !isMore:
		last.What, last.Steps = union(last.What, next.What), union(last.Steps, next.Steps)
		last.Result, last.Reason = next.Result, next.Reason
		h.Changes[len(h.Changes)-1] = last
	case len(next.What)+len(next.Steps) == 0:
		if last.Result == nodeapi.Applying {
			h.Changes[len(h.Changes)-1].Result = Interrupted
		}
	case isSameInput && last.Why == next.Why && last.Result == next.Result && slices.Equal(last.Steps, next.Steps) && slices.Equal(last.What, next.What):
		h.Changes[len(h.Changes)-1] = next
	default:
		h.Changes = append(h.Changes[max(0, len(h.Changes)+1-maxChanges):], next)
	}
}

func union(lines, more []string) []string {
	for _, line := range more {
		if len(lines) < maxLines && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// HistoryStore holds a host's History.
type HistoryStore struct {
	History
	*Versioned[History]
}

// OpenHistory reads the history; a host that has none gives the empty one.
func OpenHistory(h *host.Host) (*HistoryStore, error) {
	s := &HistoryStore{History: History{Version: 1}}
	var err error
	s.Versioned, err = openVersioned(h, HistoryPath, &s.History)
	return s, err
}
