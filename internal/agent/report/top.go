package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Top is the output of top. A figure that is not known is null.
type Top struct {
	Pools []PoolUse `json:"pools"`
	// Guests are those that run, the one that has waited longest first.
	Guests []GuestWait `json:"guests"`

	stock *outcome.Stock
}

// PoolUse is one pool, and its part on each NUMA node if the machine has several.
type PoolUse struct {
	Name string       `json:"name"`
	Role cpupool.Role `json:"role"`
	Figures
	Nodes []NodeUse `json:"numaNodes,omitempty"`
	// Unknown says why Promised and Spare are.
	Unknown string `json:"unknown,omitempty"`
}

// NodeUse is a pool's part on one NUMA node.
type NodeUse struct {
	Node int `json:"node"`
	Figures
}

// Figures describe some CPUs.
type Figures struct {
	CPUs string `json:"cpus"`
	// Promised counts CPUs. What was promised without naming any belongs to no NUMA node.
	Promised *float64 `json:"promised"`
	// Spare lists the CPUs of the SpareCores.
	Spare      *string `json:"spare"`
	SpareCores *int    `json:"spareCores"`
	// Busy is a part of their time, and Wait the threads that waited for each of them, on average.
	Busy *float64 `json:"busy"`
	Wait *float64 `json:"wait"`

	size int
}

// GuestWait is the part of the time for which a guest's worst virtual CPU waited for a real one.
type GuestWait struct {
	Name string   `json:"name"`
	Wait *float64 `json:"wait"`

	description string
}

// NewTop takes the zero Load for a host on which nothing runs.
func NewTop(stock *outcome.Stock, load census.Load) Top {
	top, nodes := Top{Pools: []PoolUse{}, Guests: []GuestWait{}, stock: stock}, stock.Topology.Nodes
	for _, b := range stock.Balances {
		pool := PoolUse{Name: b.Name, Role: b.Role, Figures: figuresOf(b, b.CPUs, load)}
		if b.Unseen != nil {
			pool.Unknown = b.Unseen.Error()
		}
		for _, node := range slices.Sorted(maps.Keys(nodes)) {
			if own := b.CPUs.Intersection(nodes[node]); !own.IsEmpty() && len(nodes) > 1 {
				pool.Nodes = append(pool.Nodes, NodeUse{node, figuresOf(b, own, load)})
			}
		}
		top.Pools = append(top.Pools, pool)
	}
	for _, g := range stock.Guests {
		if g.PID != 0 && !g.IsPods() {
			top.Guests = append(top.Guests, GuestWait{cmp.Or(g.UUID, g.Name), load.WaitOf(g), g.Describe()})
		}
	}
	slices.SortStableFunc(top.Guests, func(a, b GuestWait) int { return cmp.Compare(ptr.Deref(b.Wait, -1), ptr.Deref(a.Wait, -1)) })
	return top
}

func figuresOf(b layout.Balance, among cpuset.CPUSet, load census.Load) Figures {
	f := Figures{CPUs: among.String(), Busy: load.Busy(among), Wait: load.Wait(among), size: among.Size()}
	if b.Busy != nil {
		f.Busy = meanOf(b.Busy, among)
	}
	if b.Unseen != nil {
		return f
	}
	b.Pinned = b.Pinned.Intersection(among)
	b.Spare = slices.DeleteFunc(slices.Clone(b.Spare), func(core cpupool.Core) bool { return !core.CPUs.IsSubsetOf(among) })
	f.Spare, f.SpareCores = new(b.SpareCPUs().String()), new(len(b.Spare))
	if b.Asked == 0 || among.Equals(b.CPUs) {
		f.Promised = new(cpus(b.Promised()))
	}
	return f
}

// meanOf is nil if none of the CPUs has a figure.
func meanOf(figures map[int]float64, among cpuset.CPUSet) *float64 {
	var sum, count float64
	for cpu, figure := range figures {
		if among.Contains(cpu) {
			sum, count = sum+figure, count+1
		}
	}
	if count == 0 {
		return nil
	}
	return new(sum / count)
}

// mostGuests is how many of them the text shows.
const mostGuests = 5

// Top prints the CPU map, a row for each pool and NUMA node, and the guests that wait longest.
func (t Terminal) Top(top Top) {
	t.heading("Pools", "from "+top.stock.Layout.Record.Source)
	t.gap()
	t.cpuMap(top.stock.Topology, top.stock.Layout.Online.Pools)
	t.gap()
	rows := [][]string{{"POOL", "NUMA", "CPUS", "PROMISED", "SPARE CORES", "BUSY", "WAIT"}}
	for _, pool := range top.Pools {
		if len(pool.Nodes) == 1 {
			rows = append(rows, pool.row(pool.Name, strconv.Itoa(pool.Nodes[0].Node)))
			continue
		}
		rows = append(rows, pool.row(pool.Name, "all"))
		for _, node := range pool.Nodes {
			rows = append(rows, node.row("", strconv.Itoa(node.Node)))
		}
	}
	t.table("  ", rows)
	for _, pool := range top.Pools {
		if pool.Unknown != "" {
			t.paragraph(yellow, "  ", fmt.Sprintf("What %s can spare is unknown: %s", pool.Name, pool.Unknown))
		}
	}
	if len(top.Guests) == 0 || top.Guests[0].Wait == nil {
		return
	}
	rows = [][]string{{"WAIT", "GUEST"}}
	for _, g := range top.Guests[:min(len(top.Guests), mostGuests)] {
		rows = append(rows, []string{percent(g.Wait), g.description})
	}
	t.gap()
	for _, line := range table(rows) {
		t.line(plain, "  "+cut(line, screenWidth-2))
	}
}

const unknown = "unknown"

func (f Figures) row(pool, node string) []string {
	promised, spare := unknown, unknown
	if f.SpareCores != nil {
		promised, spare = "-", strconv.Itoa(*f.SpareCores)
	}
	if f.Promised != nil {
		promised = strconv.FormatFloat(*f.Promised, 'f', -1, 64)
	}
	return []string{pool, node, strconv.Itoa(f.size), promised, spare, percent(f.Busy), percent(f.Wait)}
}

func percent(part *float64) string {
	if part == nil {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", 100**part)
}
