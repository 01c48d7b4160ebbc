package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// label gives the layout its revision. One that is as the last applied one keeps its name,
// which another version of the agent may have given. So only IsNew compares it with that one.
func (l *Layout) label(applied *state.Applied) {
	l.IsNew = applied == nil || applied.MemoryIsLost || describe(applied) != describe(&l.Record) || applied.Template != l.Record.Template
	if !l.IsNew {
		l.Record.Revision = applied.Revision
		return
	}
	l.Record.Revision = Hash(describe(&l.Record))
	if l.Record.Template != "" {
		l.Record.Revision = Hash(l.Record.Revision + l.Record.Template)
	}
}

// describe returns all that a layout asks of a node, but for its template.
func describe(r *state.Applied) string {
	text := fmt.Sprintf("%v%s%s%s", r.Pools, r.Reserve, r.KubeReserved, r.Fences)
	if m := r.Memory; m != nil {
		text += fmt.Sprintf(" %d %d %d {%s} {%s}", m.Total, m.Default, m.VM, m.Pages, m.KeptPages)
		if m.Devices > 0 {
			text += fmt.Sprintf(" %d", m.Devices)
		}
	}
	return text
}

// Hash returns the short digest that revisions and attempts are made with.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
