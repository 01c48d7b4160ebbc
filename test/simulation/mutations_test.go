//go:build mutations

package simulation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

type replacement struct{ file, old, new string }

// TestTheSimulationFindsFaults builds it again with one fault put into the agent,
// which it must then find within the seeds that CI runs.
func TestTheSimulationFindsFaults(t *testing.T) {
	const arm = "r.guard().Arm(ctx, k.Unit, r.settings.VerifyTimeout)"
	const closure = `r.turn.Close(ctx, pods.Active(), k.PathFlag("kubeconfig"))`
	const nova = "plan.Register(&nova.Part{Systemd: a.Systemd, Libvirt: a.Libvirt}),"
	for name, c := range map[string]struct {
		edits  []replacement
		broken string
	}{
		"a Node that cannot be read is taken for a cluster without slots": {[]replacement{
			{"rollout/turn.go", "if l.Node != nil || ", "if true || "},
			{"rollout/turn.go", "isAway && !t.mustCoordinate()", "isAway || t.Link.Node == nil"},
		}, "without a slot|over the budget"},
		"an expired slot is reused if its Node is Ready": {[]replacement{
			{"rollout/slot.go", "case isReported && !report.Failed:", "case kube.IsReady(holder) && status.State != nodeapi.RolledBack:"},
		}, "over the budget"},
		"the Node is closed before the guard is armed": {[]replacement{
			{"loop.go", "err := " + arm, "err := " + closure},
			{"loop.go", "err = " + closure, "err = " + arm},
		}, "neither an agent nor a guard"},
		"only a restart takes a turn": {[]replacement{
			{"loop.go", "if isChange && isInUse {", "if isChange && isInUse && false {"},
		}, "(layout|fence) (without a slot|in a rollout)"},
		"a unit goes ahead without a turn": {[]replacement{
			{"rollout/turn.go", "isTyped := !t.Unattended &&", "isTyped :="},
		}, "without a slot|over the budget"},
		"the slot of a deleted Node is free": {[]replacement{
			{"rollout/slot.go", "if name == \"\" {\n\t\treturn free", "if holder == nil {\n\t\treturn free"},
		}, "over the budget"},
		"the Node is cordoned in place of a taint": {[]replacement{
			{"rollout/close.go", "p.Taint(nodeapi.ChangingTaint)", "p.Cordon()"},
		}, "cordon"},
		"pods get a CPU that Nova still holds": {[]replacement{
			{"part/nova/holds.go", "cpus := o.offered.all().Union(o.lingering())", "cpus := o.offered.all()"},
		}, "promised twice"},
		"pods get a CPU that a guest floats over": {[]replacement{
			{"part/nova/holds.go", ", o.heldBy(o.guests()))", ")"},
		}, "promised twice"},
		"Nova gets a CPU before the fences have let go of it": {[]replacement{
			{"parts.go", nova, ""},
			{"parts.go", "a.Healthy}),", "a.Healthy})," + nova},
			{"plan/claim.go", "return c.Tenant == tenant", "return c.Tenant == tenant || c.Tenant == layout.Pods && c.Why != nil"},
		}, "inside the .* fence"},
		"pods get memory that Nova still holds": {[]replacement{
			{"part/nova/holds.go", "ram.Anywhere(o.heldMemory())", "ram.Anywhere(0)"},
		}, "of memory are promised twice"},
		"the switch takes a CPU that others still have": {[]replacement{
			{"part/vswitch/plan.go", "Takes: cpus.Difference(held), ", "Takes: cpus.Intersection(held), "},
		}, "the poll thread spins"},
		"a node that falls short is Applied": {[]replacement{
			{"outcome/status.go", "case fallsShort:\n\t\tstatus = shortfall", "case fallsShort && false:\n\t\tstatus = shortfall"},
		}, "it is Applied, and"},
		"the turn ends in the middle of a handover": {[]replacement{
			{"finish.go", "r.turn.End(ctx, r.isTurnOpen())", "r.turn.End(ctx, false)"},
		}, "without a slot|over the budget"},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := exec.Command("go", "test", "-overlay", overlay(t, c.edits), "-run", "^TestFleet$", ".", "-until-broken", c.broken).CombinedOutput()
			found := regexp.MustCompile("BROKEN: .*("+c.broken+").*").FindAll(out, -1)
			if err == nil || len(found) == 0 {
				t.Fatalf("the fault was not found: %v\n%.4000s", err, out)
			}
			t.Logf("found as: %s", found[0])
		})
	}
}

// overlay returns a file for go's -overlay that makes the edits, which leave the source as it is.
func overlay(t *testing.T, edits []replacement) string {
	dir, texts, replace := t.TempDir(), map[string]string{}, map[string]string{}
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for i, e := range edits {
		name := tools.Repo(t, "internal/agent", e.file)
		source, _ := os.ReadFile(name)
		text := cmp.Or(texts[name], string(source))
		if strings.Count(text, e.old) != 1 {
			t.Fatalf("%s no longer has %q once; put the fault where it now belongs", e.file, e.old)
		}
		texts[name] = strings.Replace(text, e.old, e.new, 1)
		replace[name] = write(fmt.Sprint(i, ".go"), texts[name])
	}
	data, _ := json.Marshal(map[string]map[string]string{"Replace": replace})
	return write("overlay.json", string(data))
}
