package plan

import (
	"context"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Ongoing is work that takes longer than a round, such as a wait for another program.
type Ongoing struct {
	// Steps follow the repairs, and count as such.
	Steps []Step
	// KeepsTurn says that the work was begun in the node's turn, which lasts until it has
	// ended. A pause does not stop it halfway.
	KeepsTurn bool
	// Closing ends the work, once no other step can be taken.
	Closing  *Step
	Findings finding.List
}

// Proposal is what one part would do.
type Proposal struct {
	// Steps may hold a Repair only if it is safe whatever Findings say.
	Steps []Step
	// Restore holds the steps that bring the part back to this layout without a turn.
	// They run if it is the last applied one, and a new one was refused or rolled back.
	Restore  []Step
	Findings finding.List
}

// Phase orders the steps of all parts.
type Phase int

// The phases, in order.
const (
	// Repair puts back what was already applied. It goes ahead while new input is refused.
	Repair Phase = iota
	// Shrink takes CPUs or memory from a part, so that a rival can have them.
	Shrink
	// Swap moves a part that cannot do without CPUs for a moment, and so takes some as it frees others. Its rivals Vacate those first.
	Swap
	// Restart brings kubelet to the layout, which makes that the last applied one.
	Restart
	// Grow gives a part what its rivals have let go of.
	Grow
)

func (p Phase) String() string { return [...]string{"repair", "shrink", "swap", "restart", "grow"}[p] }

// Need is what a step must have before it runs. Each includes the ones before it.
type Need int

// The needs.
const (
	Nothing Need = iota
	// Turn is the node's turn in the rollout. The loop also asks that for every other step that changes the layout.
	Turn
	// Closure is a Node that takes no new pods, and the rollback guard.
	Closure
)

// ByHand follows the name in Step.Restarts if the agent does not make that restart.
const ByHand = " (left to you)"

// NewWork returns those of some steps that are more than a repair.
func NewWork(steps []Step) []Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.Phase == Repair })
}

// Step is one action.
type Step struct {
	// ID tells the step from the others of a round, in which it runs at most once.
	ID string
	// Summary is for people. It is "" for a step that only updates the agent's records.
	Summary string
	Phase   Phase
	Needs   Need
	// Restarts names the program that must be restarted for the step to take effect, or is "".
	Restarts string
	// Takes are the CPUs that the part gains by the step, and Frees those that it no longer holds after it.
	Takes, Frees cpuset.CPUSet
	// Leaves is set if the part gains memory by the step, and is the share that remains for its rivals.
	// Keeps, if set, is the most memory that the part holds after it.
	Leaves, Keeps ram.ByNode
	// Contests names what the step puts back after another writer has changed it, or is "".
	Contests string
	Changes  []state.File

	// Awaits, if set, says what must happen elsewhere. The step then has no Do: it holds
	// back all that follow, until a later look no longer plans it.
	Awaits *finding.Finding
	// Check, if set, finds out what no snapshot shows. It runs before the node asks for what the step needs.
	Check func(context.Context) error
	// Do acts, and verifies. An error that is a mere warning stops no other step.
	Do func(context.Context) error
}
