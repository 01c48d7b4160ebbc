// Package code holds every kind of finding that the agent gives, knows what each means for
// a change, and works out a node's state from its findings.
package code

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"

// Code is one kind of finding.
type Code struct {
	Name string
	// Class is that of an error with this code.
	Class Class
	// Overridable marks a hazard that an operator may know better. The others
	// leave nothing right to write.
	Overridable bool
	// Routine marks a wait that is part of every rollout, and so is no Event.
	Routine bool
	// EndsWithRestart marks a wait for a part to let go of what it has been told to give up.
	EndsWithRestart bool
	// Shortfall marks a code whose warning says that the promise is not kept: something is promised
	// twice, or the kernel does not enforce it. It stops no step, but the node is not Applied.
	Shortfall bool
	// Aside is what a warning with this code adds to the node's status.
	Aside string
	// Meaning says what the code stands for, and Advice what to do about it in general. A finding has the remedy for its own case.
	Meaning, Advice string
}

// Error returns a finding that stops a change.
func (c Code) Error(message, remedy string) finding.Finding {
	return finding.Error(c.Name, message, remedy)
}

// Warning returns a finding that lets a change go ahead.
func (c Code) Warning(message, remedy string) finding.Finding {
	return finding.Warning(c.Name, message, remedy)
}

// From returns the finding that err wraps, or else an error with this code and err's text.
func (c Code) From(err error, remedy string) finding.Finding {
	return finding.From(err, c.Name, remedy)
}

// IsIn reports whether one of the findings has this code.
func (c Code) IsIn(found finding.List) bool { return found.Has(c.Name) }

// Class says what a finding does to a change. A later class outranks an earlier
// one in the node's status.
type Class int

// The classes.
const (
	// Note stops nothing. Every warning is one, whatever its code.
	Note Class = iota
	// Wait stops the change for a reason that usually passes by itself.
	Wait
	// Refuse stops the change until someone acts.
	Refuse
	// Pause stops repairs too.
	Pause
	// Undone says that the change was tried, failed, and was rolled back.
	Undone
)

func (c Class) String() string {
	return [...]string{"note", "wait", "refuse", "pause", "rolled back"}[c]
}

// Effect says what an error of this class does to a change.
func (c Class) Effect() string {
	return [...]string{
		Note:   "It stops nothing.",
		Wait:   "The node is Pending: the change waits for something that usually comes by itself.",
		Refuse: "The node is Blocked: the change waits until someone acts.",
		Pause:  "The node is Paused: nothing is changed or repaired.",
		Undone: "The node is RolledBack: the change failed, and is not tried again unless you ask.",
	}[c]
}

// Group is the codes of one topic.
type Group struct {
	Title string
	Codes []Code
}

var byName = map[string]Code{}

func (g *Group) add(c Code) Code {
	g.Codes, byName[c.Name] = append(g.Codes, c), c
	return c
}

// Named returns the code with this name, and false if there is none.
func Named(name string) (Code, bool) {
	c, isKnown := byName[name]
	return c, isKnown
}

// lookUp takes a code that it does not know, as a later release may give, for a refusal.
func lookUp(name string) Code {
	if c, isKnown := byName[name]; isKnown {
		return c
	}
	return Code{Name: name, Class: Refuse}
}
