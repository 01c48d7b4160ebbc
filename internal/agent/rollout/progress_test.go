package rollout_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// member is a Node whose agent has published an allocatable CPU of 6, and runs the config "old" unless Details say otherwise.
type member struct {
	state        nodeapi.State
	code, reason string
	nodeapi.Details
	allocatable string
	ready, pod  corev1.ConditionStatus
	// slot is "held", "halted" or "".
	slot string
}

func summarize(members ...member) rollout.Fleet {
	var nodes []corev1.Node
	var slots []coordinationv1.Lease
	var pods []corev1.Pod
	for i, m := range members {
		name := fmt.Sprint("n", i)
		m.Version, m.Config = "v1", cmp.Or(m.Config, "old")
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cmp.Or(m.allocatable, "6"))},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: cmp.Or(m.ready, corev1.ConditionTrue)}},
		}}
		if m.state != "" {
			node.Annotations = map[string]string{
				nodeapi.StatusAnnotation:      nodeapi.Encode(nodeapi.Report{Status: nodeapi.Status{State: m.state, Code: m.code, Reason: m.reason}, Details: m.Details}),
				nodeapi.ReservationAnnotation: nodeapi.Encode(nodeapi.Reservation{DefaultPool: "6"}),
			}
		}
		nodes = append(nodes, node)
		if m.pod != "" {
			pods = append(pods, corev1.Pod{Spec: corev1.PodSpec{NodeName: name}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: m.pod}}}})
		}
		if m.slot != "" {
			slot := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &name, RenewTime: new(metav1.NowMicro())}}
			if m.slot == "halted" {
				slot.Annotations = map[string]string{nodeapi.HaltedAnnotation: "it broke"}
			}
			slots = append(slots, slot)
		}
	}
	return new(rollout.Sightings).Summarize(nodes, slots, pods)
}

const no, unknown = corev1.ConditionFalse, corev1.ConditionUnknown

func TestStale(t *testing.T) {
	inPod, stopped := nodeapi.Details{InPod: true}, nodeapi.Details{Stopped: true}
	for name, c := range map[string]struct {
		member
		want string
	}{
		"all is well":                        {member{state: nodeapi.Applied, Details: inPod, pod: corev1.ConditionTrue}, "Applied "},
		"stopped":                            {member{state: nodeapi.Applied, Details: stopped}, "Stale the agent has stopped; it last said Applied"},
		"its pod is not Ready":               {member{state: nodeapi.Paused, Details: inPod, pod: no}, "Stale the agent's pod is not Ready"},
		"a pod stands by beside the unit":    {member{state: nodeapi.Applied, pod: no}, "Applied "},
		"allocatable differs":                {member{state: nodeapi.Applied, allocatable: "8"}, "Stale allocatable CPU is 8, and the agent has published 6"},
		"and the agent has not seen it":      {member{state: nodeapi.Pending, Details: nodeapi.Details{SawAllocatable: "6"}, allocatable: "8"}, "Stale allocatable"},
		"and the agent is working on it":     {member{state: nodeapi.Pending, Details: nodeapi.Details{SawAllocatable: "8"}, allocatable: "8"}, "Pending "},
		"a restart explains both":            {member{state: nodeapi.Applying, Details: inPod, pod: no, allocatable: "8"}, "Applying "},
		"the Node is silent":                 {member{state: nodeapi.Applied, ready: unknown}, "Stale the Node has stopped reporting"},
		"which a dead kubelet explains":      {member{state: nodeapi.KubeletDown, Details: inPod, pod: no, ready: unknown}, "KubeletDown "},
		"unless the agent has stopped since": {member{state: nodeapi.KubeletDown, Details: stopped, ready: unknown}, "Stale the agent has stopped"},
		"a rollback keeps its state":         {member{state: nodeapi.RolledBack, reason: "why", Details: stopped}, "RolledBack why; the agent has stopped"},
		"no agent":                           {member{ready: unknown}, "NoAgent "},
	} {
		fleet := summarize(c.member)
		if row := fleet.Nodes[0]; !strings.HasPrefix(string(row.State)+" "+row.Reason, c.want) || fleet.Summary[row.State] != 1 {
			t.Errorf("%s: got %+v in %v, want %s", name, row.Status, fleet.Summary, c.want)
		}
	}
}

func TestProgress(t *testing.T) {
	hasNew := nodeapi.Details{Config: "new"}
	rejects := func(id string) member {
		return member{state: nodeapi.Applied, Details: nodeapi.Details{Rejected: nodeapi.Rejection{Config: id, Cause: "a slip"}}}
	}
	answers := func(id string, effect nodeapi.Effect) member {
		p := nodeapi.Proposal{Config: id, Effect: effect, Obstacles: []nodeapi.Remark{{Code: "c", Message: "m"}}}
		return member{state: nodeapi.Applied, Details: nodeapi.Details{Proposal: p}}
	}
	applied, done := member{state: nodeapi.Applied}, member{state: nodeapi.Applied, Details: hasNew}
	dead := member{state: nodeapi.Applied, ready: unknown}
	anyConfig, newConfig, proposal := rollout.Goal{}, rollout.Goal{Config: "new", Observe: new(false)}, rollout.Goal{Config: "new", Proposed: true}
	observing, enforcing := rollout.Goal{Observe: new(true)}, rollout.Goal{Observe: new(false)}

	// Each want is done, changing, waiting, behind and blocked, and then the start of the failure.
	for name, c := range map[string]struct {
		goal    rollout.Goal
		members []member
		want    string
	}{
		"nodes without an agent do not count": {anyConfig, []member{applied, {}}, "{1 0 0 0 0} "},
		"a pause is done":                     {anyConfig, []member{{state: nodeapi.Paused}}, "{1 0 0 0 0} "},
		"but not for a given config":          {newConfig, []member{{state: nodeapi.Paused, Details: hasNew}}, "{0 0 0 0 1} n0 is Paused"},
		"a rejected config":                   {anyConfig, []member{rejects("")}, "{0 0 0 0 1} n0 has rejected the config: a slip"},
		"the given one is rejected":           {newConfig, []member{rejects("new")}, "{0 0 0 0 1} n0 has rejected"},
		"another one was":                     {newConfig, []member{rejects("bad")}, "{0 0 1 1 0} "},
		"a blocked node":                      {anyConfig, []member{{state: nodeapi.Pending}, {state: nodeapi.Blocked}}, "{0 0 1 0 1} n1 is Blocked"},
		"blocked under the config before":     {newConfig, []member{done, {state: nodeapi.Blocked}}, "{1 0 1 1 0} "},
		"an observer does not enforce":        {newConfig, []member{{state: nodeapi.Observing, Details: hasNew}}, "{0 0 1 0 0} "},
		"an observer that would refuse":       {rollout.Goal{Config: "new", Observe: new(true)}, []member{{state: nodeapi.Observing, code: "fight", Details: hasNew}}, "{0 0 0 0 1} n0 is Observing"},
		"an observer without a config":        {enforcing, []member{applied, {state: nodeapi.Observing}}, "{1 0 1 0 0} "},
		"a refusal without a config":          {observing, []member{{state: nodeapi.Observing, code: "fight"}}, "{0 0 0 0 1} n0 is Observing"},
		"a node still holds its slot":         {newConfig, []member{{state: nodeapi.Applied, Details: hasNew, slot: "held"}}, "{0 1 0 0 0} "},
		"a halt":                              {newConfig, []member{{state: nodeapi.RolledBack, Details: hasNew, slot: "halted"}}, "{0 0 0 0 1} the rollout has halted: n0: it broke"},
		"that this config may mend":           {newConfig, []member{{state: nodeapi.RolledBack, slot: "halted"}}, "{0 0 1 1 0} "},
		"and has mended":                      {newConfig, []member{{state: nodeapi.Applied, Details: hasNew, slot: "halted"}}, "{0 1 0 0 0} "},
		"a halt on a paused node":             {anyConfig, []member{{state: nodeapi.Paused, slot: "halted"}}, "{1 0 0 0 0} the rollout has halted"},
		"a stale node, while others go on":    {anyConfig, []member{dead, {state: nodeapi.Applying}}, "{0 1 0 0 1} "},
		"a stale node, in the end":            {anyConfig, []member{dead, applied}, "{1 0 0 0 1} n0 is Stale"},
		"a pod that is not Ready yet":         {anyConfig, []member{{state: nodeapi.Applied, Details: nodeapi.Details{InPod: true}, pod: no}, applied}, "{1 0 1 0 0} "},
		"one that has not even reported":      {anyConfig, []member{{pod: no}, applied}, "{1 0 1 0 0} "},
		"but not on a dead Node":              {anyConfig, []member{{pod: no, ready: unknown}, applied}, "{1 0 0 0 0} "},
		"answers are still to come":           {proposal, []member{answers("new", nodeapi.WouldRefuse), answers("other", nodeapi.WouldKeep), applied}, "{0 0 2 2 1} "},
		"all have answered":                   {proposal, []member{answers("new", nodeapi.WouldRefuse), answers("new", nodeapi.WouldWait)}, "{1 0 0 0 1} n0 would refuse it: c: m"},
	} {
		p := summarize(c.members...).Progress(c.goal)
		if got := fmt.Sprint(p.Counts, " ", p.Failure); !strings.HasPrefix(got, c.want) || (p.Failure == "") != strings.HasSuffix(c.want, "} ") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWatch(t *testing.T) {
	done := rollout.Progress{Counts: rollout.Counts{Done: 1}}
	failed := func(done int) rollout.Progress {
		return rollout.Progress{Counts: rollout.Counts{Done: done, Blocked: 1}, Failure: "it broke"}
	}
	behind := func(nodes int) rollout.Progress {
		return rollout.Progress{Counts: rollout.Counts{Waiting: 9, Behind: nodes}, Doubt: "n0 lacks it"}
	}
	waits := rollout.Progress{Counts: rollout.Counts{Waiting: 1}}
	// The sights are a second apart. Each want is the second at which the wait ends, and how.
	for want, sights := range map[string][]rollout.Progress{
		"4 <nil>":    {done, waits, done, done, done},
		"2 it broke": {failed(1), failed(2), failed(3)},
		"4 it broke": {failed(1), waits, failed(1), failed(1), failed(1)},
		"5 nothing has happened for 3s, and n0 lacks it": {behind(2), behind(2), behind(1), behind(1), behind(1), behind(1)},
		"never": {waits, waits, waits, waits, waits, {}, {}, {}, {}},
	} {
		got, w := "never", rollout.Watch{StableFor: 2 * time.Second, Patience: 3 * time.Second}
		for second, p := range sights {
			if isOver, err := w.See(p, time.Unix(int64(second), 0)); isOver {
				got = fmt.Sprint(second, " ", err)
				break
			}
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
