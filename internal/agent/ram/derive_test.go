package ram_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

const gi = ram.GiB

// A machine of 64 GiB whose kubelet withholds 4, with as many CPUs for pods as for guests. QEMU gets 688 MiB.
var (
	plain = ram.Split{Total: 64 * gi}
	even  = ram.Sizes{Pods: 8, Guests: 8}
)

func demand(pods, guests ram.Bytes, reservedMB int64) ram.Demand {
	return ram.Demand{Pods: pods, Guests: guests, Withheld: 4 * gi, Least: gi, ReservedMB: reservedMB}
}

func TestDerive(t *testing.T) {
	byHand := demand(gi, gi, 30<<10)
	byHand.Withheld = 40 * gi
	for name, c := range map[string]struct {
		whole   ram.Split
		sizes   ram.Sizes
		demand  ram.Demand
		earlier *ram.Derived
		want    string
	}{
		"by CPUs":                         {plain, even, demand(gi, gi, 512), nil, "30376Mi 30376Mi"},
		"Nova's reserve will do":          {plain, even, demand(8*gi, gi, 16<<10), nil, "11600Mi 48Gi"},
		"it does not cover the pods":      {plain, even, demand(12*gi, gi, 16<<10), nil, "30376Mi 30376Mi"},
		"guests have outgrown it":         {plain, even, demand(gi, 50*gi, 16<<10), nil, "9552Mi 50Gi"},
		"the line moves for pods":         {plain, even, demand(40*gi, gi, 512), nil, "40Gi 19792Mi"},
		"someone has split it by hand":    {plain, even, byHand, nil, "24Gi 34Gi"},
		"huge pages count as the guests'": {ram.Split{Total: 64 * gi, Pages: "node:0,size:1048576,count:16"}, even, demand(gi, gi, 512), nil, "30376Mi 13992Mi"},
		"the agent's own reserve is not adopted": {
			plain, ram.Sizes{Pods: 12, Guests: 4}, demand(gi, gi, 36<<10),
			&ram.Derived{Split: ram.Split{Total: 64 * gi, Default: 28 * gi, VM: 28 * gi}, IsProportional: true}, "42Gi 14Gi",
		},
		"nothing fits": {plain, even, demand(32*gi, 32*gi, 512), nil, "pods need 32Gi, guests 32Gi and the host 4784Mi, which is 70320Mi of the machine's 64Gi"},
	} {
		d, err := ram.Derive(c.whole, c.sizes, c.demand, c.earlier)
		got := fmt.Sprint(d.Default, " ", d.VM)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestADerivedSplitKeepsEveryFloor(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		amount := func(name string, most ram.Bytes) ram.Bytes {
			return ram.Bytes(rapid.Int64Range(0, int64(most)).Draw(t, name))
		}
		whole := ram.Split{Total: 64*gi + amount("odd", gi), Pages: fmt.Sprint("node:0,size:1048576,count:", rapid.IntRange(1, 48).Draw(t, "pages"))}
		sizes := ram.Sizes{Pods: rapid.IntRange(1, 60).Draw(t, "pods' CPUs"), Guests: rapid.IntRange(1, 60).Draw(t, "guests' CPUs")}
		d := demand(amount("pods", 32*gi), amount("guests", 32*gi), int64(amount("reserve", 32*gi)/ram.MiB))
		s, err := ram.Derive(whole, sizes, d, nil)
		isAsFound := s.Default == whole.Ordinary()-d.Withheld
		if err == nil && (s.Platform() < d.Least || !isAsFound && (!d.Fits(s.Split) || s.Platform() < d.Withheld)) {
			t.Fatalf("%+v leaves the host %s", s, s.Platform())
		}
		if roomy := d.Pods+d.Guests+d.Withheld+5*gi < whole.Ordinary(); err != nil && roomy {
			t.Fatal(err)
		}
	})
}
