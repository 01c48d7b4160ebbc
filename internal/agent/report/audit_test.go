package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
)

func TestAuditGroupsEqualBreaches(t *testing.T) {
	r := &audit.Report{}
	add := func(count int, prefix, pool, cpus, remedy string) {
		for i := range count {
			name := fmt.Sprint(prefix, i)
			r.Breaches = append(r.Breaches, audit.Breach{
				Kind: audit.PodReachesPool, Pool: pool, CPUs: cpus, Subject: name, Message: name + " is on " + cpus, Remedy: remedy,
			})
		}
	}
	add(1000, "a", "vm", "4-7", "Fence it.")
	add(1, "b", "vm", "4-7", "Move it.")
	add(2, "c", "vm", "4", "Fence it.")
	add(6, "d", "dpdk", "4-7", "Fence it.")
	var out strings.Builder
	report.Terminal{Out: &out}.Verdict(r)
	const want = `
error [pod-reaches-pool] a0 is on 4-7
    the same goes for 999 others: a1, a2, a3, a4, a5, a6, a7, a8, a9, a10 and 989 more, which -o json lists
    c0 is on 4
    c1 is on 4
    d0 is on 4-7
    the same goes for 5 others: d1, d2, d3, d4, d5
    Fence it.
error [pod-reaches-pool] b0 is on 4-7
    Move it.
`
	if out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAuditTellsOnlyTheLargestOfManyGroups(t *testing.T) {
	r := &audit.Report{}
	for i := range 102 {
		cpus := fmt.Sprint(min(i, 99))
		r.Breaches = append(r.Breaches, audit.Breach{Kind: audit.IRQReachesPool, Pool: "vm", CPUs: cpus, Message: fmt.Sprint("IRQ ", i), Remedy: "Fence it."})
	}
	var out strings.Builder
	report.Terminal{Out: &out}.Verdict(r)
	const first, last = "] IRQ 99\n    IRQ 100\n    IRQ 101\n    IRQ 0\n", "IRQ 18\n    and 80 more on other CPUs, which -o json lists\n    Fence it.\n"
	if !strings.Contains(out.String(), first) || !strings.HasSuffix(out.String(), last) {
		t.Errorf("got:\n%s", &out)
	}
}
