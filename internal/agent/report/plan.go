package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// Plan prints the machine, the formula, the diff, the findings and the steps.
func (t Terminal) Plan(o *outcome.Outcome) {
	if o.Topology != nil {
		t.machine(o)
	}
	if o.Layout != nil {
		t.formulas(o.Layout, o.Before)
	}
	for _, f := range o.Changes() {
		t.diff(f)
	}
	if len(o.Findings) > 0 {
		t.Findings(o.Findings)
		t.gap()
	}
	for i, step := range o.Steps {
		t.line(plain, fmt.Sprintf("  %d. %s", i+1, step.Summary))
	}
	if len(o.Steps) > 0 {
		t.gap()
	}
}

func (t Terminal) machine(o *outcome.Outcome) {
	top := o.Topology
	shape := []string{count(top.Sockets, "socket"), count(len(top.Nodes), "NUMA node"), count(len(top.Cores), "core"), count(top.Online.Size(), "CPU")}
	if offline := top.Present.Difference(top.Online); !offline.IsEmpty() {
		shape = append(shape, "offline "+offline.String())
	}
	if !top.Isolated.IsEmpty() {
		shape = append(shape, "isolated "+top.Isolated.String())
	}
	t.heading("Machine", strings.Join(shape, ", "))
	if text := describeKubelet(o.Before); text != "" {
		t.heading("Kubelet", text)
	}
	if o.Layout != nil {
		t.heading("Pools  ", "from "+o.Layout.Record.Source)
		if today := o.Today(); today != nil && o.Found.HasOtherTenant() {
			t.heading("Today  ", describeToday(today))
		}
		t.gap()
		t.cpuMap(top, o.Layout.Online.Pools)
	}
	t.gap()
}

func describeKubelet(k outcome.Kubelet) string {
	var parts []string
	if k.Distribution != "" {
		parts = append(parts, k.Distribution)
	}
	switch version := cmp.Or(string(k.Version), "version unknown"); {
	case k.IsRunning():
		parts = append(parts, version, fmt.Sprintf("PID %d in %s", k.PID, cmp.Or(k.Unit, "no unit")))
	case k.Unit != "" && k.Unseen:
		parts = append(parts, k.Unit, "not found")
	case k.Unit != "":
		parts = append(parts, k.Unit, "not running")
	}
	return strings.Join(parts, ", ")
}

const noPromise = "Kubelet's flags are not known, so neither is its allocatable CPU."

func (t Terminal) formulas(l *layout.Layout, k outcome.Kubelet) {
	r := l.Online.Reservation
	t.difference(term{"system-reserved", r.SystemReserved.String()},
		term{"total", r.Total.String()}, term{"kube-reserved", r.KubeReserved.String()}, term{"default pool", r.DefaultPool.String()})
	if l.Memory != nil {
		t.memoryFormulas(*l.Memory, k.Memory, l.HasNova())
		t.cells(l.Cells)
	}
	if l.Memory != nil && l.MemoryIsDerived {
		t.line(plain, "  The agent has worked this split out. To hold on to it, or to change it, put this line into the config:")
		t.line(plain, fmt.Sprintf("  memory: {platform: rest, default: %s, vm: %s}", l.Memory.Default, l.Memory.VM))
		t.gap()
	}
}

type term struct{ name, value string }

// difference prints a subtraction, with each number beneath its name.
func (t Terminal) difference(result, whole term, parts ...term) {
	names, values := []string{result.name, "=", whole.name}, []string{result.value, "=", whole.value}
	for _, part := range parts {
		names, values = append(names, "−", part.name), append(values, "−", part.value)
	}
	t.table("  ", [][]string{names, values})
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
func (t Terminal) Intent(o *outcome.Outcome) {
	k, files, stopped := o.Before, count(len(o.Planned), "file"), "Refused"
	if code.ClassOf(o.Findings...) == code.Wait {
		stopped = "Waiting"
	}
	switch {
	case o.Failed() && len(o.Steps) > 0:
		t.line(red, stopped+": apply would take only the numbered steps.")
	case o.Failed():
		t.line(red, stopped+": apply would change nothing.")
	case k.FlagsUnknown:
		t.line(bold, fmt.Sprintf("To do: write %s. %s", files, noPromise))
	case k.RestartRequired && o.Settings.MayRestart():
		t.line(bold, fmt.Sprintf("To do: write %s and restart kubelet. Allocatable CPU goes from %s to %s%s.", files, k.Allocatable, k.Want, memoryClause(k, true)))
	case len(o.Steps) > 0 && len(o.Planned) == 0:
		t.line(bold, fmt.Sprintf("To do: the numbered steps, with no restart of kubelet. Allocatable CPU will be %s%s.", k.Want, memoryClause(k, false)))
	case len(o.Steps) > 0 || k.RestartRequired:
		t.line(bold, fmt.Sprintf("To do: write %s, with no restart. Allocatable CPU will be %s%s.", files, k.Want, memoryClause(k, false)))
	case o.Status.FallsShort:
		t.line(bold, fmt.Sprintf("The agent can change nothing more, and the node stays Pending. Allocatable CPU is %s%s.", k.Want, memoryClause(k, false)))
	default:
		t.line(green, fmt.Sprintf("Nothing to change. Allocatable CPU is %s%s.", k.Want, memoryClause(k, false)))
	}
}

// Outcome closes the output of apply and revert.
func (t Terminal) Outcome(o *outcome.Outcome) {
	isAsItWas := len(o.Steps) == 0 && (o.Restart == "" || o.Restart == outcome.RolledBack) && !o.Unfinished
	switch {
	case o.Status.State == nodeapi.Observing:
		t.line(bold, "Observing: "+o.Status.Reason)
		return
	case o.Failed() && isAsItWas:
		t.line(red, string(o.Status.State)+": the node is as it was.")
		return
	case o.Failed() && o.Restart != outcome.Verified:
		t.line(red, string(o.Status.State)+": the plan was not carried out in full.")
		return
	}
	text := "Nothing to change."
	if len(o.Written) > 0 {
		text = "Changed " + count(len(o.Written), "file") + "."
	} else if len(o.Steps) > 0 || o.Restart != "" {
		text = "The files were right."
	}
	switch k := o.After; {
	case o.Layout == nil && !o.Acted():
	case o.Restart != "":
		text += fmt.Sprintf(" Kubelet was restarted and verified; allocatable CPU is %s%s.", k.Allocatable, memoryClause(k, false))
	case k.FlagsUnknown:
		text += " " + noPromise
	case !k.IsRunning():
		text += fmt.Sprintf(" No kubelet runs; it will start with allocatable CPU %s%s.", k.Want, memoryClause(k, false))
	case k.RestartRequired:
		text += fmt.Sprintf(" Kubelet needs a restart to take allocatable CPU to %s%s.", k.Want, memoryClause(k, false))
	default:
		text += fmt.Sprintf(" Allocatable CPU is %s%s.", k.Want, memoryClause(k, false))
	}
	if o.Status.FallsShort {
		t.line(bold, text+" The node stays Pending for "+o.Status.Code+".")
		return
	}
	t.line(green, text)
}
