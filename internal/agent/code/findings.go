package code

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// ClassOf returns the highest class among the findings. An error is never a mere note.
func ClassOf(found ...finding.Finding) Class {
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
func Stops(found ...finding.Finding) bool { return ClassOf(found...) > Note }

// IsRoutine reports whether the findings have a wait that is part of every rollout.
func IsRoutine(found finding.List) bool {
	return slices.ContainsFunc(found, func(f finding.Finding) bool { return lookUp(f.Code).Routine })
}

// Overridable returns the codes that allow and --override take, sorted.
func Overridable() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(byName)), func(name string) bool { return !byName[name].Overridable })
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
func (o Overrides) Has(c Code) bool { return slices.Contains(o, c.Name) }

// Apply returns the findings with each overridden error as a warning.
func (o Overrides) Apply(found ...finding.Finding) finding.List {
	out := slices.Clone(found)
	for i, f := range out {
		if f.Severity == finding.SeverityError && slices.Contains(o, f.Code) {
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
	class := ClassOf(found...)
	if class == Note {
		return nodeapi.Status{}, false
	}
	f := found[slices.IndexFunc(found, func(f finding.Finding) bool { return ClassOf(f) == class })]
	states := map[Class]nodeapi.State{Wait: nodeapi.Pending, Refuse: nodeapi.Blocked, Pause: nodeapi.Paused, Undone: nodeapi.RolledBack}
	return explain(nodeapi.Status{State: states[class]}, f), true
}

// Shortfall returns the state of a node that has done all that it can, if a warning says that this is not enough.
func Shortfall(found finding.List) (nodeapi.Status, bool) {
	i := slices.IndexFunc(found, func(f finding.Finding) bool { return lookUp(f.Code).Shortfall && !Stops(f) })
	if i < 0 {
		return nodeapi.Status{}, false
	}
	return explain(nodeapi.Status{State: nodeapi.Pending, FallsShort: true}, found[i]), true
}

func explain(status nodeapi.Status, f finding.Finding) nodeapi.Status {
	line, _, _ := strings.Cut(f.Message, "\n")
	return lookUp(f.Code).Explains(status, fmt.Sprintf("%.900s", line))
}

// Explains returns a status with this code as its cause: as a field for programs, and before the words for people.
func (c Code) Explains(status nodeapi.Status, words string) nodeapi.Status {
	status.Code, status.Reason = c.Name, c.Name+": "+words
	return status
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
	const most, remedyLength = 8, 400
	var remarks []nodeapi.Remark
	for _, f := range found[:min(len(found), most)] {
		line, _, _ := strings.Cut(f.Message, "\n")
		remarks = append(remarks, nodeapi.Remark{Code: f.Code, Message: fmt.Sprintf("%.*s", length, line), Remedy: fmt.Sprintf("%.*s", remedyLength, f.Remedy)})
	}
	return remarks
}

// Enumerate joins names for a finding's message, and cuts a list that is too long to read.
func Enumerate(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
