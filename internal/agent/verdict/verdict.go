// Package verdict knows what each finding's code means for a change, and works
// out a node's state from its findings. Other packages ask it for a finding's
// class, and never compare codes.
package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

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
	// RolledBack says that the change was tried, and failed.
	RolledBack
)

func (c Class) String() string {
	return [...]string{"note", "wait", "refuse", "pause", "rolled back"}[c]
}

func lookUp(name string) Code {
	for _, group := range Table {
		if i := slices.IndexFunc(group.Codes, func(c Code) bool { return c.Name == name }); i >= 0 {
			return group.Codes[i]
		}
	}
	return Code{Name: name, Class: Refuse}
}

// Of returns the highest class among the findings. An error is never a mere note.
func Of(found ...finding.Finding) Class {
	highest := Note
	for _, f := range found {
		if f.Severity != finding.SeverityError {
			continue
		}
		class := lookUp(f.Code).Class
		if class == Note {
			class = Refuse
		}
		highest = max(highest, class)
	}
	return highest
}

// Stops reports whether one of the findings stops a change.
func Stops(found ...finding.Finding) bool { return Of(found...) > Note }

// IsRoutine reports whether the findings have a wait that is part of every rollout.
func IsRoutine(found finding.List) bool {
	return slices.ContainsFunc(found, func(f finding.Finding) bool { return lookUp(f.Code).Routine })
}

// Overridable returns the codes that the override setting takes, sorted.
func Overridable() []string {
	var names []string
	for _, group := range Table {
		for _, code := range group.Codes {
			if code.Overridable {
				names = append(names, code.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// Overriding returns the codes of the errors among the findings that can be overridden, each once.
func Overriding(found finding.List) []string {
	var names []string
	for _, f := range found.Errors() {
		if lookUp(f.Code).Overridable && !slices.Contains(names, f.Code) {
			names = append(names, f.Code)
		}
	}
	return names
}

// Overrides are the codes of the findings that an operator has chosen to go ahead despite.
type Overrides []string

// Has reports whether the code is overridden.
func (o Overrides) Has(code string) bool { return slices.Contains(o, code) }

// Apply returns the findings with each overridden error as a warning.
func (o Overrides) Apply(found ...finding.Finding) finding.List {
	out := slices.Clone(found)
	for i, f := range out {
		if f.Severity == finding.SeverityError && o.Has(f.Code) {
			out[i] = finding.Warning(f.Code, f.Message+" (overridden)", f.Remedy)
		}
	}
	return out
}

// Join returns the findings of all the lists in order, each once.
func Join(lists ...finding.List) finding.List {
	var all finding.List
	for _, f := range slices.Concat(lists...) {
		if !slices.Contains(all, f) {
			all = append(all, f)
		}
	}
	return all
}

// Warnings returns the findings that stop nothing.
func Warnings(found finding.List) finding.List {
	return slices.DeleteFunc(slices.Clone(found), func(f finding.Finding) bool { return Stops(f) })
}

// AsWarnings returns the findings as ones that stop nothing.
func AsWarnings(found ...finding.Finding) finding.List {
	out := slices.Clone(found)
	for i := range out {
		out[i].Severity = finding.SeverityWarning
	}
	return out
}

// Status returns the state that the findings put a node in, with the first of
// the highest class as its reason. It reports false if none stops a change.
func Status(found finding.List) (nodeapi.Status, bool) {
	class := Of(found...)
	if class == Note {
		return nodeapi.Status{}, false
	}
	f := found[slices.IndexFunc(found, func(f finding.Finding) bool { return Of(f) == class })]
	line, _, _ := strings.Cut(f.Message, "\n")
	states := map[Class]nodeapi.State{Wait: nodeapi.Pending, Refuse: nodeapi.Blocked, Pause: nodeapi.Paused, RolledBack: nodeapi.RolledBack}
	return nodeapi.Status{State: states[class], Reason: fmt.Sprintf("%s: %.900s", f.Code, line)}, true
}

// Asides returns what the warnings that need an operator add to a status's reason.
func Asides(found finding.List) string {
	var asides []string
	for _, f := range found {
		if aside := lookUp(f.Code).Aside; aside != "" && f.Severity == finding.SeverityWarning {
			asides = append(asides, "; "+aside)
		}
	}
	slices.Sort(asides)
	return strings.Join(slices.Compact(asides), "")
}

// Remarks returns the first few findings as a Node carries them, each cut to a length.
func Remarks(found finding.List, length int) []nodeapi.Remark {
	const most = 8
	var remarks []nodeapi.Remark
	for _, f := range found[:min(len(found), most)] {
		line, _, _ := strings.Cut(f.Message, "\n")
		remarks = append(remarks, nodeapi.Remark{Code: f.Code, Message: fmt.Sprintf("%.*s", length, line)})
	}
	return remarks
}

// List joins names for a finding's message, and cuts a list that is too long to read.
func List(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
