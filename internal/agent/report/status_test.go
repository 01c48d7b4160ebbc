package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// observer returns a node of one of three kinds, with a warning that names a pod of its own.
func observer(i int) rollout.NodeStatus {
	return rollout.NodeStatus{
		Name: fmt.Sprintf("compute-%02d.rack.example.com", i), Allocatable: "128",
		Status: nodeapi.Status{State: nodeapi.Observing, Reason: "would " + strings.Repeat("restart kubelet, and ", 20) + "verify"},
		Details: nodeapi.Details{
			Version: "v1.2.3", Config: "0123456789ab", Source: "profile compute of config.yaml",
			Planned: nodeapi.Pools{
				"default": {CPUs: "2-15,34-47,66-79,98-111"}, "platform": {CPUs: "0-1,32-33,64-65,96-97"}, "vm-shared": {CPUs: "30-31,62-63,94-95,126-127"},
				"vm": {CPUs: fmt.Sprintf("16-%d,48-61,80-93,112-125", 27+i%3)},
			},
			Warnings:  []nodeapi.Remark{{Code: "label-kept", Message: fmt.Sprintf("ns/pod-%d selects the label", i), Remedy: "Move the pod."}},
			Obstacles: []nodeapi.Remark{{Code: "guest-pinned", Message: "a guest is \x1b[2J pinned", Remedy: "Migrate it."}},
		},
	}
}

func TestSixtyNodesStayReadable(t *testing.T) {
	fleet := rollout.Fleet{Summary: map[nodeapi.State]int{nodeapi.Observing: 60}}
	for i := range 60 {
		fleet.Nodes = append(fleet.Nodes, observer(i))
	}
	var out strings.Builder
	report.Terminal{Out: &out}.Fleet(fleet)
	text := out.String()
	lines := strings.Split(text, "\n")
	if len(lines) > 85 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 120 }) {
		t.Errorf("it has %d lines, or one of over 120 columns:\n%s", len(lines), text)
	}
	for part, want := range map[string]int{"[label-kept]": 1, "has 20 nodes": 3, "planned pools:": 3, "vm=16-29,48-61,80-93,112-125": 1} {
		if got := strings.Count(text, part); got != want {
			t.Errorf("it has %q %d times, want %d:\n%s", part, got, want, text)
		}
	}
}

func TestOneNodeShowsAllWithRemedies(t *testing.T) {
	var out strings.Builder
	report.Terminal{Out: &out}.Node(observer(7))
	for _, want := range []string{"verify", "profile compute", "vm=16-28,", "ns/pod-7", "Move the pod.", "in the way [guest-pinned]", `\x1b[2J`, "Migrate it."} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("it lacks %q:\n%s", want, &out)
		}
	}
}

func TestTheFleetShowsWhatIsSpareAndWhatDiffers(t *testing.T) {
	var fleet rollout.Fleet
	for i, today := range []*nodeapi.Comparison{{}, {Differences: []string{"vm from 4 to 5"}}, nil} {
		node := rollout.NodeStatus{Name: fmt.Sprint("n", i), Allocatable: "2", Status: nodeapi.Status{State: nodeapi.Observing, Reason: "why"}}
		node.Planned = nodeapi.Pools{"default": {Role: "default", CPUs: "0-1"}, "vm": {Role: "vm", CPUs: fmt.Sprint(4 + i)}}
		node.Found, node.Today, node.Spare = &nodeapi.Found{}, today, map[string]nodeapi.Spare{"vm": {Cores: i + 1, ByNode: []int{i, 1}}}
		fleet.Nodes = append(fleet.Nodes, node)
	}
	var out strings.Builder
	report.Terminal{Out: &out}.Fleet(fleet)
	const want = `NODE  STATE      ALLOCATABLE  GROUP  SPARE CORES     TODAY    REASON
n0    Observing  2            1      pods ?, vm 0+1  equal    why
n1    Observing  2            1      pods ?, vm 1+1  differs  why
n2    Observing  2            1      pods ?, vm 2+1  unknown  why

Group 1 has 3 nodes, with config of no file and agent of unknown version.
    planned pools: default has 2 CPUs, vm has 1 CPU

On n1, the pools would take vm from 4 to 5.
`
	if !strings.HasPrefix(out.String(), want) {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAFleetIsImportedByLayout(t *testing.T) {
	var all report.Imports
	pools := func(cores int, cpus string) []nodeapi.FoundPool {
		return []nodeapi.FoundPool{{Name: "vm", CPUs: cpus, Cores: cores, Source: "a file\nobserve: false"}, {Name: "default", CPUs: "0", IsRest: true, Source: "the rest"}}
	}
	all.Add("a", pools(1, "1,3"))
	all.Add("123", pools(0, "1"))
	all.Add("b", pools(1, "2,4"))
	all.Add("c", pools(0, "1"))
	text, err := report.FleetConfig(all)
	const want = `profiles:
  layout-1:
    pools:
      vm: {cores: 1} # a file\nobserve: false
      default: rest # now 0: the rest
    nodes:
      - a
      - b
  layout-2:
    pools:
      vm: "1" # a file\nobserve: false
      default: rest # now 0: the rest
    nodes:
      - "123"
      - c
`
	if err != nil || string(text) != want {
		t.Errorf("got %v and:\n%s", err, text)
	}
}
