package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// remarks holds the nodes that make each remark.
type remarks map[nodeapi.Remark][]string

func (r remarks) add(node string, made []nodeapi.Remark) {
	for _, remark := range made {
		r[remark] = append(r[remark], node)
	}
}

// remarks prints each remark once, with its nodes.
func (t Terminal) remarks(colour, label string, all remarks) {
	inOrder := func(a, b nodeapi.Remark) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	}
	for _, remark := range slices.SortedFunc(maps.Keys(all), inOrder) {
		t.remark(colour, label, remark)
		t.line(faint, "    on "+code.Enumerate(all[remark]))
	}
}

func (t Terminal) remark(colour, label string, r nodeapi.Remark) {
	fmt.Fprintln(t.Out, t.paint(colour, fmt.Sprintf("%s [%.40s]", label, r.Code)), Escape(fmt.Sprintf("%.900s", r.Message)))
}
