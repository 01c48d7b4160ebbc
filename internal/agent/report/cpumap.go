package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

const (
	mapWidth = 96
	// Above this many CPUs the map leaves their ids to the legend.
	mostWithIDs = 128
)

// mark stands for a pool in the map: a letter, so that colour is not needed.
type mark struct{ letter, colour string }

var (
	unpooled   = mark{".", faint}
	overlapped = mark{"!", "1;31"}
	roleMarks  = map[cpupool.Role]mark{
		cpupool.RoleDefault: {"D", green}, cpupool.RolePlatform: {"P", "34"}, cpupool.RoleVM: {"V", "35"},
		cpupool.RoleVMShared: {"W", "95"}, cpupool.RoleDPDK: {"K", yellow}, cpupool.RoleExclusive: {"E", "36"},
		cpupool.RoleShared: {"S", "96"}, cpupool.RoleOther: {"O", "93"}, cpupool.RolePMD: {"M", yellow},
	}
)

// marks gives the first pool of each role its capital, and the others spare letters.
func marks(pools cpupool.Pools) []mark {
	spare := []rune("abcdefghijklmnopqrstuvwxyzABCFGHIJLNQRTUXYZ")
	taken := map[cpupool.Role]bool{}
	all := make([]mark, len(pools))
	for i, pool := range pools {
		if all[i] = roleMarks[pool.Role]; taken[pool.Role] {
			all[i].letter = "?"
			if len(spare) > 0 {
				all[i].letter, spare = string(spare[0]), spare[1:]
			}
		}
		taken[pool.Role] = true
	}
	return all
}

// cpuMap draws each NUMA node as a row of cores, and the legend below.
func (t Terminal) cpuMap(topology *cpupool.Topology, pools cpupool.Pools) {
	poolMarks, owner := marks(pools), map[int]mark{}
	for i, pool := range pools {
		for _, cpu := range pool.CPUs.UnsortedList() {
			if _, taken := owner[cpu]; taken {
				owner[cpu] = overlapped
			} else {
				owner[cpu] = poolMarks[i]
			}
		}
	}
	byNode := map[int][]cpupool.Core{}
	for _, core := range topology.Cores {
		byNode[core.Node] = append(byNode[core.Node], core)
	}
	idWidth := 0
	if topology.Online.Size() <= mostWithIDs {
		idWidth = len(strconv.Itoa(slices.Max(topology.Online.UnsortedList())))
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		label := fmt.Sprintf("NUMA %d", node)
		if node == cpupool.NoNode {
			label = "no NUMA"
		}
		row, width := "", 0
		for _, core := range byNode[node] {
			cell, cellWidth := t.core(core, owner, idWidth)
			if width > 0 && width+cellWidth > mapWidth {
				fmt.Fprintf(t.Out, "  %-8s%s\n", label, row)
				label, row, width = "", "", 0
			}
			row, width = row+" "+cell, width+1+cellWidth
		}
		fmt.Fprintf(t.Out, "  %-8s%s\n", label, row)
	}
	t.legend(pools, poolMarks, len(owner) < topology.Online.Size())
}

// core returns one core's cell, and its width without the colour codes.
func (t Terminal) core(core cpupool.Core, owner map[int]mark, idWidth int) (string, int) {
	var threads []string
	for _, cpu := range core.CPUs.List() {
		m, pooled := owner[cpu]
		if !pooled {
			m = unpooled
		}
		if idWidth > 0 {
			m.letter = fmt.Sprintf("%*d%s", idWidth, cpu, m.letter)
		}
		threads = append(threads, t.paint(m.colour, m.letter))
	}
	if idWidth == 0 {
		return strings.Join(threads, ""), len(threads)
	}
	return "[" + strings.Join(threads, " ") + "]", len(threads)*(idWidth+2) + 1
}

func (t Terminal) legend(pools cpupool.Pools, poolMarks []mark, hasUnpooled bool) {
	if len(pools) == 0 {
		return
	}
	t.gap()
	var rows [][]string
	for _, pool := range pools {
		rows = append(rows, []string{pool.Name, string(pool.Role), count(pool.CPUs.Size(), "CPU"), pool.CPUs.String()})
	}
	for i, line := range table(rows) {
		fmt.Fprintf(t.Out, "  %s  %s\n", t.paint(poolMarks[i].colour, poolMarks[i].letter), line)
	}
	if hasUnpooled {
		t.line(faint, "  "+unpooled.letter+"  in no pool")
	}
}
