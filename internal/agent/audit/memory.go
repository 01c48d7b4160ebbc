package audit

import (
	"fmt"
	"sync"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// checkMemory finds guests that the kernel would kill for the memory of others.
func (a *auditor) checkMemory() {
	machine := ram.Read(a.Host.FS())
	var guests []census.Guest
	for _, g := range a.guests {
		guests = append(guests, g.Guest)
	}
	a.report.Memory = a.Census.NodeMemory(machine, guests)
	for _, n := range a.report.Memory {
		if n.Bound.Exceeds(n.Ordinary) {
			a.breach(Breach{Kind: NUMANodeOverbooked, Subject: fmt.Sprint("NUMA node ", n.Node),
				Message: fmt.Sprintf("guests with %s are bound to NUMA node %d, which has %s", n.Bound, n.Node, n.Ordinary),
				Remedy:  "Migrate some of them. The kernel kills one when they touch it all, whatever is free on other nodes."})
		}
	}
	a.checkVictims(machine, guests)
}

// checkVictims takes a raised score for a breach, unless the site has chosen not to split memory.
func (a *auditor) checkVictims(machine ram.Machine, guests []census.Guest) {
	report, firstPod := a.breach, sync.OnceValues(a.firstPod)
	if a.Layout != nil && a.Layout.Memory == nil && !a.Layout.MemoryIsDerived {
		report = a.note
	}
	for _, g := range guests {
		if g.PID == 0 {
			continue
		}
		score, err := a.Host.Unplaced(g.PID).ReadOOMScore()
		a.unseen.guests.Add(err)
		if score > 0 {
			report(Breach{Kind: GuestDiesFirst, Subject: g.ID(),
				Message: fmt.Sprintf("guest %s has the oom_score_adj %d, so the kernel may kill it before any pod when memory runs out", g.Describe(), score),
				Remedy:  "It has inherited that from libvirt's pod. The agent lowers it wherever it splits memory."})
			continue
		}
		scarce, resident := scarcest(machine, g), a.Census.Resident(g)
		if scarce == 0 || resident == 0 {
			continue
		}
		if pod, podScore := firstPod(); pod != nil && badness(resident, score, scarce) > badness(ram.Bytes(pod.ResidentBytes()), podScore, scarce) {
			a.note(Breach{Kind: GuestOutweighsPods, Subject: g.ID(),
				Message: fmt.Sprintf("guest %s is so large that the kernel would kill it before any pod when memory runs out", g.Describe()),
				Remedy:  "The kernel spares pods that are Guaranteed, or request much. Keep the node's headroom above zero."})
		}
	}
}

// firstPod returns a process of the pods that has their highest score, or nil.
func (a *auditor) firstPod() (first *census.Process, highest int) {
	const most = 1000
	for _, p := range a.processes {
		if p.owner.class != Pod {
			continue
		}
		if score, err := p.ReadOOMScore(); err == nil && (first == nil || score > highest) {
			first, highest = p.Process, score
		}
		if highest == most {
			break
		}
	}
	return first, highest
}

// scarcest returns the memory whose end a guest cannot get around: that of the smallest node that it is bound to, or else the machine's.
func scarcest(machine ram.Machine, g census.Guest) ram.Bytes {
	scarce := machine.Total
	for node := range g.Memory.Bound {
		scarce = min(scarce, machine.Nodes[node])
	}
	return scarce
}

// badness is what the kernel ranks processes by when some memory has run out.
func badness(resident ram.Bytes, score int, scarce ram.Bytes) ram.Bytes {
	return resident + scarce/1000*ram.Bytes(score)
}
