package irq

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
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
	if !o.Host.Live {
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

// banFor returns what a balancer is to be told under a fence, or "" if its own ban will do.
func (o *Observed) banFor(b balancer, fence cpuset.CPUSet) string {
	if o.outside(fence).IsSubsetOf(b.banned) {
		return ""
	}
	return b.banned.Union(o.outside(fence)).String()
}

// untold returns the balancers that can be given the ban for a fence, and lack it.
func (o *Observed) untold(fence cpuset.CPUSet) []balancer {
	return slices.DeleteFunc(slices.Clone(o.balancers), func(b balancer) bool {
		return b.socket == "" || o.record.Steered.Bans[b.id] == o.banFor(b, fence)
	})
}

func (o *Observed) checkBalancers(fence cpuset.CPUSet) finding.List {
	for _, b := range o.balancers {
		ban := o.banFor(b, fence)
		switch {
		case ban != "" && o.Topology.Online.IsSubsetOf(layout.CPUs(ban)):
			return finding.List{code.FenceConflict.Error(fmt.Sprintf("irqbalance is kept off CPUs %s, which leaves it none inside the fence %s", b.banned, fence),
				"Correct IRQBALANCE_BANNED_CPULIST in its settings, and restart it.")}
		case ban != "" && b.socket == "":
			return finding.List{code.IRQBalanceUnreachable.Error("irqbalance would move interrupts back, and has no socket in "+socketDir+" through which to stop that",
				"Set IRQBALANCE_BANNED_CPULIST="+ban+" in /etc/default/irqbalance or /etc/sysconfig/irqbalance, remove IRQBALANCE_BANNED_CPUS, and restart it.")}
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
		if b.socket == "" || o.Topology.Online.IsSubsetOf(layout.CPUs(ban)) {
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

// tell gives a balancer a ban, or with "" its own again.
func (o *Observed) tell(ctx context.Context, b balancer, ban string) error {
	socket, err := o.Host.Path(b.socket)
	if err == nil {
		err = o.part.Tell(ctx, socket, "settings cpus "+cmp.Or(ban, "NULL"))
	}
	if err != nil {
		return failed("cannot reach irqbalance: "+err.Error(), "Restart irqbalance, or stop it. The daemon tries again.")
	}
	return nil
}

// Tell sends one command to irqbalance, which accepts it only with root's credentials attached.
func Tell(ctx context.Context, socket, command string) error {
	const timeout = 5 * time.Second
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	credentials := unix.UnixCredentials(&unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())})
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix([]byte(command), credentials, nil); err != nil {
		return err
	}
	// It answers nothing, and hangs up once it has acted.
	_, err = io.Copy(io.Discard, conn)
	return err
}
