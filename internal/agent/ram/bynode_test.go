package ram_test

import (
	"maps"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

func TestByNodeExceeds(t *testing.T) {
	const g, anyNode = ram.GiB, ram.AnyNode
	for name, c := range map[string]struct {
		amount, limit ram.ByNode
		want          bool
	}{
		"none fits into none":                {nil, nil, false},
		"each node fits":                     {ram.ByNode{0: g, 1: 2 * g}, ram.ByNode{0: g, 1: 2 * g}, false},
		"the total fits, and one node not":   {ram.ByNode{0: 2 * g, 1: g}, ram.ByNode{0: g, 1: 2 * g}, true},
		"a limit on no node serves each":     {ram.ByNode{0: 2 * g, 1: g}, ram.ByNode{anyNode: 3 * g}, false},
		"but only once":                      {ram.ByNode{0: 2 * g, 1: 2 * g}, ram.ByNode{anyNode: 3 * g}, true},
		"an amount on no node goes by total": {ram.ByNode{anyNode: 3 * g}, ram.ByNode{0: g, 1: 2 * g}, false},
	} {
		if got := c.amount.Exceeds(c.limit); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestByNodeSums(t *testing.T) {
	a, b := ram.ByNode{0: 3, 1: 1}, ram.ByNode{1: 2, 2: 5}
	if got := a.Plus(b); !maps.Equal(got, ram.ByNode{0: 3, 1: 3, 2: 5}) || got.Total() != 11 {
		t.Errorf("the sum is %v", got)
	}
	if got := a.Minus(b); !maps.Equal(got, ram.ByNode{0: 3, 1: 0}) {
		t.Errorf("the difference is %v", got)
	}
}
