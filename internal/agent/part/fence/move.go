package fence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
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
	record := state.Fence{CPUs: cpus.String(), IsMoving: true, Before: o.before}
	err := o.change(record, o.writes(cpus), func(pins []pinned) error {
		// In this order, each pod either starts inside or is there to be set.
		overridden := o.checkFuturePod(ctx, cpus)
		return cmp.Or(o.confine(ctx, cpus, pins), overridden)
	})
	if err != nil || o.isLeftToVerify() {
		return err
	}
	o.part.Log.Info("the fence is in place", "fence", o.name, "cpus", record.CPUs)
	record.IsMoving = false
	return o.save(&record)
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
		for _, group := range o.groups() {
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
	o.part.Log.Info("lifted the fence", "fence", o.name)
	o.removeDirectories()
	return o.save(nil)
}

// isLeftToVerify says that the host boots, and that a later round has to set the slices.
func (o *Observed) isLeftToVerify() bool { return o.part.Systemd == nil && o.part.Host.Live }

// change saves the record, and writes the drop-ins for the slices that start from now on. Only
// then does it set the slices that exist. It puts the pins back however that has ended.
func (o *Observed) change(record state.Fence, files []state.File, setSlices func([]pinned) error) error {
	pins, err := o.notePins()
	if err != nil {
		return err
	}
	if err := o.save(&record); err != nil {
		return err
	}
	if err := o.part.write(files); err != nil || o.part.Systemd == nil {
		return err
	}
	err = setSlices(pins)
	lost := o.restorePins(pins, "/")
	o.part.Store.MayBeErased = lost != nil
	return cmp.Or(lost, err)
}

// save records the fence, or with nil that it is off.
func (o *Observed) save(record *state.Fence) error {
	store := o.part.Store
	fences := map[string]state.Fence{}
	maps.Copy(fences, store.Fences)
	delete(fences, string(o.name))
	if record != nil {
		fences[string(o.name)] = *record
	}
	if len(fences) == 0 {
		store.Pins = nil
	}
	was := store.Fences
	store.Fences = fences
	if err := store.Save(); err != nil {
		store.Fences = was
		return state.WriteFailed(err)
	}
	return nil
}

// groups returns the cgroups to set. A slice of the host's that is not in use is among
// them, because systemd may have loaded it before its drop-in was written.
func (o *Observed) groups() []string {
	if o.isForPods() {
		return cgroup.SlicesBeneath(o.part.Host, cgroup.Pods)
	}
	return cgroup.Hosts()
}

// confine sets every slice, and takes only the kernel's word that this has worked.
func (o *Observed) confine(ctx context.Context, cpus cpuset.CPUSet, pins []pinned) error {
	groups := o.groups()
	for pass := 1; ; pass++ {
		for _, group := range groups {
			if err := o.set(ctx, group, o.allowed(path.Base(group), cpus), pins); err != nil {
				return err
			}
		}
		left := o.astray(o.readSlices(), cpus)
		if len(left) == 0 {
			return nil
		}
		if pass == passes {
			return o.failed(fmt.Sprintf("systemd took the CPUs %s, and the kernel still gives %s the CPUs %s", cpus, left[0].unit(), left[0].effective),
				"Look for the kernel's refusal in journalctl -b _PID=1, and for another program that writes to that cgroup. The daemon tries again.")
		}
		groups = nil
		for _, s := range left {
			groups = append(groups, s.group)
		}
		backoff.Sleep(ctx, betweenTries)
	}
}

func (o *Observed) set(ctx context.Context, group string, cpus cpuset.CPUSet, pins []pinned) error {
	err := o.part.Systemd.SetAllowedCPUs(ctx, path.Base(group), cpus)
	if err != nil && o.isForPods() && !cgroup.Exists(o.part.Host, group) {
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
	allowed, err := o.part.Systemd.AllowedCPUs(ctx, futurePod)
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
