package report

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
)

// Explanation is the output of explain for one code.
type Explanation struct {
	Code        string `json:"code"`
	Class       string `json:"class"`
	Overridable bool   `json:"overridable"`
	Meaning     string `json:"meaning"`
	Effect      string `json:"effect"`
	Advice      string `json:"advice"`
}

// Explain returns all that is known of a code.
func Explain(c code.Code) Explanation {
	e := Explanation{Code: c.Name, Class: c.Class.String(), Overridable: c.Overridable, Meaning: c.Meaning, Effect: c.Class.Effect(), Advice: c.Advice}
	switch {
	case c.Shortfall && c.Class == code.Note:
		e.Effect = "It stops nothing, but the node is not Applied."
	case c.Shortfall:
		e.Effect += " As a warning it stops nothing, but the node is not Applied."
	}
	if c.Overridable {
		e.Effect += " If you know better, let one change go ahead with: kubelet-cpu-agent allow " + c.Name + " --node NODE"
	}
	return e
}

// ExplainAll returns an Explanation of every code.
func ExplainAll() []Explanation {
	var all []Explanation
	for _, group := range code.Table {
		for _, c := range group.Codes {
			all = append(all, Explain(c))
		}
	}
	return all
}

// Explanation prints what a code means, and what to do.
func (t Terminal) Explanation(e Explanation) {
	t.line(bold, e.Code)
	for _, text := range []string{e.Meaning, e.Effect, "What to do: " + e.Advice} {
		t.gap()
		t.paragraph(plain, "", text)
	}
}

// Codes prints every code by its topic.
func (t Terminal) Codes() {
	for i, group := range code.Table {
		if i > 0 {
			t.gap()
		}
		t.line(bold, group.Title)
		for _, c := range group.Codes {
			t.line(plain, cut(fmt.Sprintf("  %-25s %s", c.Name, c.Meaning), screenWidth))
		}
	}
}
