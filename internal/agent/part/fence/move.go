package fence

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

const (
	// A slice that kubelet was making during one pass is set in the next.
	passes       = 4
	betweenTries = 200 * time.Millisecond
	// futurePod is a slice that never starts. Systemd loads it as it would that of the next pod.
	futurePod = "kubepods-probe.slice"
)

// move never reloads systemd, which would bring everyone's pending edits into effect.
func (o *Observed) move(ctx context.Context, cpus cpuset.CPUSet) error {
	record := Record{CPUs: cpus.String(), IsMoving: true, IsNew: !o.hasBeenAt(cpus), Before: o.before, Members: o.members, Spared: o.beyond.spared}
	err := o.change(record, o.writes(cpus), func(pins []pinned) error {
		// In this order, each pod either starts inside or is there to be set.
		overridden := o.checkFuturePod(ctx, cpus)
		return cmp.Or(o.confine(ctx, cpus, pins), overridden)
	})
	if err != nil {
		return err
	}
	record = o.tx.Record()
	record.IsNew, record.IsMoving = false, o.isLeftToVerify()
	if !record.IsMoving {
		o.Log.Info("the fence is in place", "fence", o.name, "cpus", record.CPUs)
	}
	return o.tx.Save(record)
}

// lift gives all CPUs back, because the kernel does not let a cgroup with tasks go back to an
// empty list. It then clears the setting of the host's units, where it would add to one that the site
// makes later. Pods' slices keep it, or systemd would log that refusal at each of kubelet's updates.
func (o *Observed) lift(ctx context.Context) error {
	record := o.record
	record.IsLifting = true
	err := o.change(record, o.removals(), func(pins []pinned) error {
		if err := o.confine(ctx, o.Topology.Present, pins); err != nil || o.isForPods() {
			return err
		}
		for _, group := range o.hostGroups() {
			if _, isConfined := o.before[path.Base(group)]; isConfined {
				continue
			}
			if err := o.set(ctx, group, cpuset.New(), pins); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || o.isLeftToVerify() {
		return err
	}
	o.Log.Info("lifted the fence", "fence", o.name)
	o.removeDirectories()
	return o.tx.Save(Record{})
}

// isLeftToVerify says that the host boots, and that a later round has to set the slices.
func (o *Observed) isLeftToVerify() bool { return o.systemd == nil && o.Host.Live }

// change saves the record, and writes the drop-ins for the slices that start from now on. Only
// then does it set the slices that exist. It puts the pins back however that has ended.
func (o *Observed) change(record Record, files []state.File, setSlices func([]pinned) error) error {
	pins, err := o.readPins()
	if err != nil {
		return err
	}
	record.Kept = o.keep(pins)
	if err := o.tx.Save(record); err != nil {
		return err
	}
	if err := o.write(files); err != nil || o.systemd == nil {
		return err
	}
	err = setSlices(pins)
	lost := o.restorePins(pins, "/")
	record.Kept.MayBeErased = lost != nil
	o.tx.Note(record)
	return cmp.Or(lost, err)
}

// confine sets every slice, and takes only the kernel's word that this has worked.
func (o *Observed) confine(ctx context.Context, cpus cpuset.CPUSet, pins []pinned) error {
	// One that cannot be listed now is missed by the check below too, which then fails.
	groups, _ := o.groups(o.Census.Again())
	for pass := 1; ; pass++ {
		for _, group := range groups {
			if err := o.set(ctx, group, o.allowed(path.Base(group), cpus), pins); err != nil {
				return err
			}
		}
		now, unseen := o.readSlices(o.Census.Again())
		groups = o.astray(now, cpus)
		if len(groups) == 0 && unseen != nil {
			return plan.Unseen("whether the fence around "+o.subject()+" holds", unseen)
		} else if len(groups) == 0 {
			return nil
		}
		if pass == passes {
			return o.failed(fmt.Sprintf("systemd took the CPUs %s, and the kernel still gives %s the CPUs %s", cpus, path.Base(groups[0]), now[groups[0]].CPUs),
				"Look for the kernel's refusal in journalctl -b _PID=1, and for another program that writes to that cgroup. The daemon tries again.")
		}
		time.Sleep(betweenTries)
	}
}

func (o *Observed) set(ctx context.Context, group string, cpus cpuset.CPUSet, pins []pinned) error {
	err := o.systemd.SetAllowedCPUs(ctx, path.Base(group), cpus)
	if err != nil && o.isForPods() && census.CgroupIsGone(o.Host, group) {
		// The pod has ended meanwhile.
		return nil
	}
	if err != nil {
		return o.failed(fmt.Sprintf("cannot set AllowedCPUs of %s: %s", path.Base(group), err), "Check that D-Bus runs. The daemon tries again.")
	}
	// This shortens the time for which a thread floats. The last restore reports any failure.
	_ = o.restorePins(pins, group)
	return nil
}

// checkFuturePod asks systemd what the next pod's slice would get. Loading a unit also
// makes systemd notice a new directory of drop-ins, which making a pod's slice does not.
func (o *Observed) checkFuturePod(ctx context.Context, cpus cpuset.CPUSet) error {
	if !o.isForPods() {
		return nil
	}
	allowed, err := o.systemd.AllowedCPUs(ctx, futurePod)
	switch {
	case err != nil:
		return o.failed("cannot ask systemd what a new pod would get: "+err.Error(), "Check that D-Bus runs. The daemon tries again.")
	case !allowed.Equals(cpus):
		return o.failed(fmt.Sprintf("running pods are on CPUs %s, but a new one would get AllowedCPUs=%s", cpus, allowed),
			"Remove the drop-in that overrides the agent's; systemctl cat "+futurePod+" lists them. If there is none, run systemctl daemon-reload.")
	}
	return nil
}

func (o *Observed) failed(cause, remedy string) error {
	return code.FenceFailed.Error(fmt.Sprintf("the fence around %s is not as planned: %s", o.subject(), cause), remedy)
}
