package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// remarks holds the nodes that make each remark.
type remarks map[nodeapi.Remark][]string

func (r remarks) add(node string, made []nodeapi.Remark) {
	for _, remark := range made {
		remark.Remedy = ""
		r[remark] = append(r[remark], node)
	}
}

// commonestFirst returns the remarks in the order of their codes, and within one code by how many nodes make them.
func (r remarks) commonestFirst() []nodeapi.Remark {
	return slices.SortedFunc(maps.Keys(r), func(a, b nodeapi.Remark) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(len(r[b]), len(r[a])), cmp.Compare(a.Message, b.Message))
	})
}

// remarks prints each remark once, with its nodes.
func (t Terminal) remarks(colour, label string, all remarks) {
	for _, remark := range all.commonestFirst() {
		t.remark(colour, label, remark)
		t.paragraph(faint, "    ", "on "+code.Enumerate(all[remark]))
	}
}

// remarksByCode prints one remark for each code, since most name a pod, a guest or CPUs, and so differ from node to node.
func (t Terminal) remarksByCode(colour, label string, all remarks) {
	sorted := all.commonestFirst()
	nodes := map[string][]string{}
	for _, remark := range sorted {
		nodes[remark.Code] = append(nodes[remark.Code], all[remark]...)
	}
	for _, remark := range slices.CompactFunc(sorted, func(a, b nodeapi.Remark) bool { return a.Code == b.Code }) {
		t.remark(colour, label, remark)
		where := "on " + code.Enumerate(all[remark])
		others := sets.List(sets.New(nodes[remark.Code]...).Delete(all[remark]...))
		if len(others) > 0 {
			where += "; with other details on " + code.Enumerate(others)
		}
		t.paragraph(faint, "    ", where)
	}
}

func (t Terminal) remark(colour, label string, r nodeapi.Remark) {
	const indent = "    "
	title := Escape(fmt.Sprintf("%s [%.40s]", label, r.Code))
	for i, line := range wrap(fmt.Sprintf("%s %.900s", title, r.Message), screenWidth-len(indent)) {
		if rest, isFirst := strings.CutPrefix(line, title); isFirst && i == 0 {
			fmt.Fprintln(t.Out, t.paint(colour, title)+rest)
		} else {
			t.line(plain, indent+line)
		}
	}
	t.paragraph(plain, indent, fmt.Sprintf("%.900s", r.Remedy))
}
