package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// Plan prints the machine, the formula, the diff and the findings.
func (t Terminal) Plan(r *agent.Result) {
	if p := r.Plan; p != nil && p.Topology != nil {
		t.machine(p)
		t.formula(p)
	}
	for _, f := range r.Changes() {
		t.diff(f)
	}
	if len(r.Findings) > 0 {
		t.Findings(r.Findings)
		t.gap()
	}
}

func (t Terminal) machine(p *plan.Plan) {
	top := p.Topology
	shape := []string{count(top.Sockets, "socket"), count(len(top.Nodes), "NUMA node"), count(len(top.Cores), "core"), count(top.Online.Size(), "CPU")}
	if offline := top.Present.Difference(top.Online); !offline.IsEmpty() {
		shape = append(shape, "offline "+offline.String())
	}
	if !top.Isolated.IsEmpty() {
		shape = append(shape, "isolated "+top.Isolated.String())
	}
	t.heading("Machine", strings.Join(shape, ", "))
	if k := p.Kubelet; k.Running != nil {
		t.heading("Kubelet", fmt.Sprintf("%s, PID %d in %s", cmp.Or(string(k.Version), "version unknown"), k.Running.PID, k.Unit))
	} else if k.Unit != "" {
		t.heading("Kubelet", k.Unit+", not running")
	}
	if p.Layout != nil {
		t.heading("Pools  ", "from "+p.Applied.Source)
		t.gap()
		t.cpuMap(top, p.Layout.Pools)
	}
	t.gap()
}

func (t Terminal) formula(p *plan.Plan) {
	if p.Layout == nil {
		return
	}
	r := p.Layout.Reservation
	for _, line := range table([][]string{
		{"system-reserved", "=", "total", "−", "kube-reserved", "−", "default pool"},
		{r.SystemReserved.String(), "=", r.Total.String(), "−", r.KubeReserved.String(), "−", r.DefaultPool.String()},
	}) {
		t.line(plain, "  "+line)
	}
	t.gap()
}

// Diff returns a change as a unified diff.
func Diff(f state.File) string {
	side := func(data []byte) (name, text string) {
		if data == nil {
			return "/dev/null", ""
		}
		if decoded, err := yamldoc.Text(data); err == nil {
			data = decoded
		}
		return f.Path, string(data)
	}
	oldName, oldText := side(f.Before)
	newName, newText := side(f.After)
	return udiff.Unified(oldName, newName, oldText, newText)
}

func (t Terminal) diff(f state.File) {
	for line := range strings.Lines(Diff(f)) {
		colour := plain
		switch {
		case strings.HasPrefix(line, "--- /"), strings.HasPrefix(line, "+++ /"):
			colour = bold
		case line[0] == '+':
			colour = green
		case line[0] == '-':
			colour = red
		case line[0] == '@':
			colour = faint
		}
		t.line(colour, strings.TrimRight(line, "\r\n"))
	}
	t.gap()
}

// Intent closes the output of plan.
func (t Terminal) Intent(r *agent.Result) {
	switch p, files := r.Plan, count(len(r.Changes()), "file"); {
	case len(r.Findings.Errors()) == 1 && r.Findings.Has("nova-holds-cpus"):
		t.line(red, "Waiting: apply would only shrink Nova's CPU sets.")
	case r.Failed():
		t.line(red, "Refused: apply would change nothing.")
	case p.RestartRequired:
		t.line(bold, fmt.Sprintf("To do: write %s and restart kubelet. Allocatable CPU goes from %s to %s.", files, p.Running.Runtime.Allocatable, p.Want.Allocatable))
	case len(r.Changes()) > 0:
		t.line(bold, fmt.Sprintf("To do: write %s, with no restart. Allocatable CPU will be %s.", files, p.Want.Allocatable))
	case p.Checkpoint != nil:
		t.line(bold, "To do: set "+p.Checkpoint.Path+" aside.")
	default:
		t.line(green, fmt.Sprintf("Nothing to change. Allocatable CPU is %s.", p.Want.Allocatable))
	}
}

// Outcome closes the output of apply and revert.
func (t Terminal) Outcome(r *agent.Result) {
	switch {
	case r.Status.State == nodeapi.Observing:
		t.line(bold, "Observing: "+r.Status.Reason)
		return
	case r.Failed() && isUnchanged(r):
		t.line(red, string(r.Status.State)+": the node is as it was.")
		return
	case r.Failed() && r.Restart != agent.RestartVerified:
		t.line(red, string(r.Status.State)+": the plan was not carried out.")
		return
	}
	text := "Nothing to change."
	if len(r.Written) > 0 {
		text = "Changed " + count(len(r.Written), "file") + "."
	} else if r.Restart != "" {
		text = "The files were right."
	}
	switch p := r.Final; {
	case p == nil:
	case r.Restart != "":
		text += fmt.Sprintf(" Kubelet was restarted and verified; allocatable CPU is %s.", p.Want.Allocatable)
	case p.Running == nil:
		text += fmt.Sprintf(" No kubelet runs; it will start with allocatable CPU %s.", p.Want.Allocatable)
	case p.RestartRequired:
		text += fmt.Sprintf(" Kubelet needs a restart to take allocatable CPU to %s.", p.Want.Allocatable)
	default:
		text += fmt.Sprintf(" Allocatable CPU is %s.", p.Want.Allocatable)
	}
	t.line(green, text)
}

func isUnchanged(r *agent.Result) bool {
	return len(r.Written) == 0 && (r.Restart == "" || r.Restart == agent.RestartRolledBack) && !r.Findings.Has("change-unfinished")
}
