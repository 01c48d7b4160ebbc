package nova

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Nova binds a guest that has a NUMA topology to host nodes, which it calls cells. Its reserve for the whole machine lowers
// no cell's memory. Only a line of reserved_huge_pages for the small pages does.

// bySize tells the kernel's small pages from huge ones.
func (o *Observed) bySize(pages nodeapi.HugePages) (small, huge nodeapi.HugePages) {
	small, huge = nodeapi.HugePages{}, nodeapi.HugePages{}
	for pool, count := range pages {
		if ram.PageSize(pool) == ram.Bytes(o.Host.PageSize()) {
			small[pool] = count
		} else {
			huge[pool] = count
		}
	}
	return small, huge
}

func (o *Observed) withPages(m nodeapi.NovaMemory, pages nodeapi.HugePages) nodeapi.NovaMemory {
	small, huge := o.bySize(pages)
	m.ReservedCells, m.ReservedPages = small.String(), huge.String()
	return m
}

func pagesOf(m nodeapi.NovaMemory) nodeapi.HugePages {
	return ram.Most(ram.Pages(m.ReservedCells), ram.Pages(m.ReservedPages))
}

// cellReserve returns the small pages that each NUMA node keeps for the host and for pods, or more if the site's own line says so.
func (o *Observed) cellReserve(l *layout.Layout) nodeapi.HugePages {
	size, reserve := ram.Bytes(o.Host.PageSize()), nodeapi.HugePages{}
	sites := ram.Pages(o.site.Pages)
	for _, cell := range l.Cells {
		pool := nodeapi.PagePool{Node: cell.Node, SizeKiB: int64(size / ram.KiB)}
		reserve[pool] = max(int64((cell.Platform+cell.Default)/size), sites[pool])
	}
	return reserve
}

// fallsShort reports whether a reserve lacks more than a hundredth of some NUMA node. A node's size differs by less from
// boot to boot, as the kernel puts its own code on one or the other.
func (o *Observed) fallsShort(has, wanted string) bool {
	for pool, count := range ram.Without(ram.Pages(wanted), ram.Pages(has)) {
		if ram.PageSize(pool)*ram.Bytes(count) > o.RAM.Nodes[pool.Node]/100 {
			return true
		}
	}
	return false
}

// sparesCells reports whether nova-compute would need a restart only for the cells' reserves in some sets, and those are
// its first or as good as the ones that it has. They then come with the next change.
func (o *Observed) sparesCells(s sets) bool {
	has, wanted := o.offered.memory.ReservedCells, s.memory.ReservedCells
	if has == wanted || !s.hasMemory() {
		return false
	}
	s.memory.ReservedCells = has
	isAllThatDiffers := s.equals(o.offered) || o.sparesRestart(s) || !o.hasOffered() && o.hasAlready(s)
	return isAllThatDiffers && (has == "" || !o.fallsShort(has, wanted) && !o.fallsShort(wanted, has))
}

// checkCellReserve finds a nova-compute that may bind guests to the others' memory, and for which the agent has spared a restart.
func (o *Observed) checkCellReserve(want *layout.Layout, given nodeapi.NovaMemory) finding.List {
	if o.offered.dedicated.IsEmpty() || given.ReservedCells != "" {
		return nil
	}
	wanted := o.cellReserve(want).String()
	for _, c := range o.computes {
		if c.Config.Fault == nil && o.fallsShort(ptr.Deref(c.own, o.ownMemory(&c.Config)).ReservedCells, wanted) {
			return finding.List{code.MemoryPromisedTwice.Warning(
				"nova-compute keeps no memory for pods and the host on each NUMA node, so it can bind pinned guests to all of one: "+o.nameOf(c),
				"The agent gives it that with the next change of Nova's CPUs or memory, however small. Or give reserved_huge_pages these values, and restart nova-compute: "+wanted)}
		}
	}
	return nil
}

// checkCrowding finds memory of the others' that the guests have, or that their QEMUs need.
func (o *Observed) checkCrowding(want *layout.Layout) finding.List {
	if want.Memory == nil || !want.HasNova() || o.isCalm {
		return nil
	}
	guests := o.guestsMemory()
	found := o.checkOverhead(*want.Memory, guests)
	for _, cell := range want.Cells {
		if !guests.Bound[cell.Node].Exceeds(cell.VM) {
			continue
		}
		message := fmt.Sprintf("guests with %s are bound to NUMA node %d, on which the memory split leaves them %s: %s", guests.Bound[cell.Node], cell.Node, cell.VM,
			o.describeGuests(func(m census.GuestMemory) ram.Bytes { return m.Bound[cell.Node] }))
		const remedy = "Migrate, shelve or delete some of them. Or give pods less memory, or fewer CPUs on that node."
		// A split that nobody wrote must not hold the CPUs up.
		if want.IsNew && !want.MemoryIsDerived && o.lastShare(cell.Node).Exceeds(cell.VM) {
			found = append(found, code.GuestsDoNotFit.Error(message, remedy))
		} else {
			found = append(found, code.MemoryPromisedTwice.Warning(message, remedy))
		}
	}
	return found
}

// lastShare returns what guests have had of a NUMA node so far.
func (o *Observed) lastShare(node int) ram.Bytes {
	for _, cell := range ptr.Deref(o.Last, layout.Layout{}).Cells {
		if cell.Node == node {
			return cell.VM
		}
	}
	return o.RAM.Nodes[node]
}
