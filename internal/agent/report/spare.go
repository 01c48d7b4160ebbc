package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// spareCount gives the cores of each NUMA node apart, as in "2+1", since a count is taken from each.
func spareCount(spare nodeapi.Spare) string {
	if len(spare.ByNode) == 0 {
		return strconv.Itoa(spare.Cores)
	}
	return cut(strings.ReplaceAll(strings.Trim(fmt.Sprint(spare.ByNode), "[]"), " ", "+"), 40)
}

// spareOfSides returns what the pods and the pinned guests of a node could give.
func spareOfSides(node rollout.NodeStatus) string {
	pools := node.Pools
	if len(pools) == 0 {
		pools = node.Planned
	}
	var sides []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		spare, isKnown := node.Spare[name]
		count := "?"
		if isKnown {
			count = spareCount(spare)
		}
		switch cpupool.Role(pools[name].Role) {
		case cpupool.RoleDefault:
			sides = slices.Insert(sides, 0, "pods "+count)
		case cpupool.RoleVM:
			sides = append(sides, name+" "+count)
		default:
		}
	}
	return cut(strings.Join(sides, ", "), 40)
}

func spareOfPools(node rollout.NodeStatus) string {
	var pools []string
	for _, name := range slices.Sorted(maps.Keys(node.Spare)) {
		pools = append(pools, name+" "+spareCount(node.Spare[name]))
	}
	return strings.Join(pools, ", ")
}

// verdictOn says in a word how a node's config compares with what it runs with, or is "" once the agent has taken over.
func verdictOn(node rollout.NodeStatus) string {
	switch {
	case node.Today != nil && len(node.Today.Differences) == 0:
		return "equal"
	case node.Today != nil:
		return "differs"
	case node.Found != nil:
		return unknown
	}
	return ""
}

func describeToday(c *nodeapi.Comparison) string {
	switch {
	case c == nil:
		return ""
	case len(c.Differences) == 0:
		return "the pools equal what the node runs with"
	}
	return "the pools would take " + strings.Join(c.Differences, "; ")
}

// differences prints what differs once for the nodes on which it is the same.
func (t Terminal) differences(nodes []rollout.NodeStatus) {
	all := remarks{}
	for _, node := range nodes {
		if verdictOn(node) == "differs" {
			all.add(node.Name, []nodeapi.Remark{{Message: describeToday(node.Today)}})
		}
	}
	for _, remark := range all.commonestFirst() {
		t.paragraph(yellow, "", fmt.Sprintf("On %s, %.900s.", code.Enumerate(all[remark]), remark.Message))
	}
	if len(all) > 0 {
		t.gap()
	}
}
