package irq

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// irqbalance undoes direct writes, unless the CPUs are banned to it. Its socket takes a
// ban with no restart and no edit of its files. That ban ends with the process.
const socketDir = "/run/irqbalance"

// balancer is a process of irqbalance.
type balancer struct {
	id string
	// socket is "" if it was built without one.
	socket string
	// banned is what it leaves alone of its own accord. A ban through the socket replaces that.
	banned cpuset.CPUSet
}

// sockets returns those of irqbalance, by the PIDs in their names.
func (o *Observed) sockets() map[int]string {
	sockets := map[int]string{}
	// One whose socket is not found counts as having none.
	entries, _ := o.Host.List(socketDir)
	for _, e := range entries {
		var pid int
		if _, err := fmt.Sscanf(e.Name(), "irqbalance%d.sock", &pid); err == nil {
			sockets[pid] = path.Join(socketDir, e.Name())
		}
	}
	return sockets
}

// listeners returns the processes that have a socket. One without shows itself as soon as it moves an interrupt.
func (o *Observed) listeners() census.Seen[[]*census.Process] {
	var all []*census.Process
	var unseen error
	for _, pid := range slices.Sorted(maps.Keys(o.sockets())) {
		p, err := o.Census.Process(pid).Get()
		if p != nil {
			all = append(all, p)
		}
		unseen = cmp.Or(unseen, err)
	}
	return census.Saw(all, unseen)
}

func (o *Observed) findBalancers(among func() census.Seen[[]*census.Process]) ([]balancer, error) {
	// It can take longer to answer than kubelet may be kept waiting, and moves nothing in its first seconds.
	if !o.Host.Live || o.Booting {
		return nil, nil
	}
	candidates, unseen := among().Get()
	var all []balancer
	for _, p := range candidates {
		if !p.InPod && p.Name == "irqbalance" && p.IsRoot() {
			all = append(all, balancer{id: p.ID(), socket: o.sockets()[p.PID], banned: o.ownBan(p.Environ())})
		}
	}
	return all, unseen
}

func (o *Observed) ownBan(environment map[string]string) cpuset.CPUSet {
	if mask := environment["IRQBALANCE_BANNED_CPUS"]; mask != "" {
		cpus, _ := cpupool.ParseMask(mask)
		return cpus
	}
	if list := environment["IRQBALANCE_BANNED_CPULIST"]; list != "" {
		return layout.CPUs(list)
	}
	tickless, _ := o.Host.Get("/sys/devices/system/cpu/nohz_full")
	return o.Topology.Isolated.Union(layout.CPUs(tickless))
}

// banFor returns what a balancer is to be told under a fence, or "" if its own ban will do. Version 1.7
// does not know one of its two variables, so one that can be told is not trusted to have read them.
func (o *Observed) banFor(b balancer, fence cpuset.CPUSet) string {
	ban := b.banned.Union(o.outside(fence))
	if o.outside(fence).IsEmpty() || ban.Equals(b.banned) && !b.canBeTold(ban.String()) {
		return ""
	}
	return ban.String()
}

const (
	banCommand = "settings cpus "
	// longestCommand is what irqbalance reads of one, with its terminator.
	longestCommand = 500
)

func (b balancer) canBeTold(ban string) bool {
	return b.socket != "" && len(banCommand+ban) < longestCommand
}

// untold returns the balancers that can be given the ban for a fence, and lack it.
func (o *Observed) untold(fence cpuset.CPUSet) []balancer {
	return slices.DeleteFunc(slices.Clone(o.balancers), func(b balancer) bool {
		ban := o.banFor(b, fence)
		return !b.canBeTold(ban) || o.record.Steered.Bans[b.id] == ban
	})
}

func (o *Observed) checkBalancers(fence cpuset.CPUSet) finding.List {
	for _, b := range o.balancers {
		ban := o.banFor(b, fence)
		switch {
		case ban != "" && o.Topology.Online.IsSubsetOf(layout.CPUs(ban)):
			return finding.List{code.FenceConflict.Error(fmt.Sprintf("irqbalance is kept off CPUs %s, which leaves it none inside the fence %s", b.banned, fence),
				"Correct IRQBALANCE_BANNED_CPULIST in its settings, and restart it.")}
		case ban != "" && !b.canBeTold(ban):
			why := "has no socket in " + socketDir + " through which to stop that"
			if b.socket != "" {
				why = "its socket does not take so long a list of CPUs"
			}
			return finding.List{code.IRQBalanceUnreachable.Error("irqbalance would move interrupts back, and "+why,
				"Set IRQBALANCE_BANNED_CPUS="+cpupool.FormatMask(layout.CPUs(ban))+" in /etc/default/irqbalance or /etc/sysconfig/irqbalance, and restart it.")}
		}
	}
	if o.unseen != nil {
		return finding.List{plan.Unseen("whether an irqbalance would move interrupts back", o.unseen)}
	}
	return nil
}

// ban returns what each balancer has been told.
func (o *Observed) ban(ctx context.Context, fence cpuset.CPUSet) (bans map[string]string, failure error) {
	bans = map[string]string{}
	for _, b := range o.balancers {
		ban := o.banFor(b, fence)
		if !b.canBeTold(ban) || o.Topology.Online.IsSubsetOf(layout.CPUs(ban)) {
			continue
		}
		if o.record.Steered.Bans[b.id] != ban {
			if err := o.tell(ctx, b, ban); err != nil {
				// It may have the new ban or the old, so it is told again.
				failure, ban = err, "unknown"
			}
		}
		bans[b.id] = ban
	}
	return bans, failure
}

// unban tells every balancer, because an agent may have been killed before it could record a ban.
func (o *Observed) unban(ctx context.Context) error {
	var failure error
	for _, b := range o.balancers {
		if b.socket != "" {
			failure = cmp.Or(o.tell(ctx, b, ""), failure)
		}
	}
	return failure
}
