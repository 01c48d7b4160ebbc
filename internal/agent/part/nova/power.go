package nova

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Under cpu_power_management, each start of nova-compute powers down the whole dedicated set.
// It powers a CPU up again only when it starts a guest there, and leaves a running one as it is.

// wouldStall returns the guests that a start of nova-compute would leave without their CPUs, or on slow ones.
func (o *Observed) wouldStall() []guest {
	if !o.site.managesPower() || o.Settings.Override.Has(code.RestartStallsGuests) {
		return nil
	}
	return o.guestsThat(func(g guest) bool { return g.PID != 0 && !g.pins.IsEmpty() })
}

func (o *Observed) describeStall() string {
	return "under cpu_power_management a start of nova-compute powers down the CPUs of running guests: " + describePins(o.wouldStall(), o.Topology.Present)
}

const avoidStall = "Migrate or stop those guests, and the daemon goes ahead. Or turn cpu_power_management off in Nova's config, and restart nova-compute."

// checkStall finds the guests that keep nova-compute from being restarted, by the agent or by anyone who follows its advice.
func (o *Observed) checkStall(r route) finding.List {
	switch needsRestart := o.site.managesPower() && o.needsRestart(r); {
	case needsRestart && len(o.wouldStall()) > 0:
		return finding.List{code.RestartStallsGuests.Error("Nova's settings need a restart, and "+o.describeStall(), avoidStall)}
	case needsRestart && o.guestFault() != nil:
		return finding.List{o.guestsUnknown("which CPUs")}
	case r.sparesGuests:
		return finding.List{code.RestartStallsGuests.Warning("Nova's memory settings wait for a restart, and "+o.describeStall(), avoidStall)}
	}
	return nil
}

// needsRestart reports whether a nova-compute that runs must end before Nova is at the end of a route.
func (o *Observed) needsRestart(r route) bool {
	if len(o.computes) == 0 {
		return false
	}
	// The controller replaces a pod to wire it, once its Node has sets.
	getsWired := o.annotates && !o.hasOffered() && r.grows && !hasSetsInEnv(o.computes[0].Config) && o.computes[0].InPod
	return getsWired || r.shrinks && !o.hasAlready(r.via) || r.grows && !o.hasAlready(r.wanted) || o.needsHandover() && !o.runsWithOffered()
}

// checkPowerStart finds dedicated CPUs with which a nova-compute that manages their power refuses to start.
func (o *Observed) checkPowerStart(s sets) finding.List {
	if offline := s.dedicated.Difference(o.Topology.Online); novafacts.LowGovernor(*o.config) != "" && !offline.IsEmpty() {
		return finding.List{conflict(fmt.Sprintf("the dedicated CPUs %s are offline, and Nova does not start with that under the power strategy governor", offline),
			"Bring them online.")}
	}
	if !siteOf(*o.config).switchesOff() {
		return nil
	}
	// Nova passes over CPU 0, which cannot be switched off.
	governors := o.Host.Governors(s.dedicated.Intersection(o.Topology.Online).Difference(cpuset.New(0)))
	if len(governors) < 2 {
		return nil
	}
	var each []string
	for _, name := range slices.Sorted(maps.Keys(governors)) {
		each = append(each, fmt.Sprintf("%q on %s", name, governors[name]))
	}
	return finding.List{conflict("the dedicated CPUs have different governors, and Nova does not start with that under cpu_power_management: "+code.Enumerate(each),
		"Give them all the same one, as cpupower frequency-set does.")}
}

// checkSlowCPUs finds CPUs that keep Nova's low governor outside its dedicated set. A machine on which all have that one has chosen it.
func (o *Observed) checkSlowCPUs(s sets) finding.List {
	if o.config == nil || novafacts.LowGovernor(*o.config) == "" {
		return nil
	}
	low, governors := novafacts.LowGovernor(*o.config), o.Host.Governors(o.Topology.Online.Difference(s.dedicated))
	if governors[low].IsEmpty() || len(governors) == 1 {
		return nil
	}
	return finding.List{code.SlowCPU.Warning(
		fmt.Sprintf("CPUs %s have Nova's low governor %q, which it does not take back when they leave its dedicated set", governors[low], low),
		"Once nova-compute runs without them, give them the governor of the other CPUs, as cpupower frequency-set does.")}
}
