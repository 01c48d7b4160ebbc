// Package finding describes what is wrong with an input, in the user's terms.
package finding

import (
	"errors"
	"slices"
	"strings"
)

// Severity says whether a finding stops a change.
type Severity string

// The severities.
const (
	SeverityWarning Severity = "warning"
	SeverityError   Severity = "error"
)

// Finding is one fault or hazard.
type Finding struct {
	Severity Severity `json:"severity"`
	// Code is stable across releases; Message and Remedy are for people.
	Code    string `json:"code"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Error returns a finding that stops a change.
func Error(code, message, remedy string) Finding {
	return Finding{Severity: SeverityError, Code: code, Message: message, Remedy: remedy}
}

// Warning returns a finding that lets a change go ahead.
func Warning(code, message, remedy string) Finding {
	return Finding{Severity: SeverityWarning, Code: code, Message: message, Remedy: remedy}
}

// Error lets a finding travel as an error and keep its code and remedy.
func (f Finding) Error() string {
	return strings.TrimSuffix(f.Message, ".") + ". " + f.Remedy
}

// From returns the finding that err wraps, or else an error finding that has
// err's text as its message.
func From(err error, code, remedy string) Finding {
	if f, ok := errors.AsType[Finding](err); ok {
		return f
	}
	return Error(code, err.Error(), remedy)
}

// List holds findings in the order in which they were made.
type List []Finding

// Errors returns the findings that stop a change.
func (l List) Errors() List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.Severity != SeverityError })
}

// Has reports whether some finding has the code.
func (l List) Has(code string) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Code == code })
}
