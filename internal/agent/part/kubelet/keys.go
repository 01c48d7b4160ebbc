package kubelet

import (
	"fmt"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// The kubelet versions in which strict-cpu-reservation was alpha, and first GA.
const strictAlpha, strictGA = 32, 35

func defaultPool(l *layout.Layout) cpuset.CPUSet { return l.Online.Pools.CPUs(cpupool.RoleDefault) }

// assignments returns the keys that a layout's mode of reserving needs, and those of its memory split.
func (o *Observed) assignments(l *layout.Layout) []kubeletcfg.Assignment {
	var keys []kubeletcfg.Assignment
	set := func(key kubeletcfg.Key, value string) {
		keys = append(keys, kubeletcfg.Assignment{Key: key, Value: value})
	}
	r, reserved := l.Online.Reservation, o.Topology.Online.Difference(defaultPool(l))
	if l.Record.Reserve == config.ReserveCount || reserved.IsEmpty() {
		set(kubeletcfg.SystemReservedCPU, r.SystemReserved.String())
		isKubeletsOwn := o.Kubelet.Unknown != nil && !l.Record.SetsKubeReserved
		if l.Record.WholeFile || !isKubeletsOwn && o.without(o.record.Owned).CPU().KubeReserved != r.KubeReserved {
			set(kubeletcfg.KubeReservedCPU, r.KubeReserved.String())
		}
	} else {
		set(kubeletcfg.ReservedSystemCPUs, reserved.String())
	}
	if l.Record.Reserve == config.ReserveStrict {
		set(kubeletcfg.CPUManagerPolicy, "static")
		set(kubeletcfg.StrictCPUReservation, "true")
		const beta = "featureGates.CPUManagerPolicyBetaOptions"
		if minor := o.Kubelet.Version.Minor(); minor == strictAlpha {
			set("featureGates.CPUManagerPolicyAlphaOptions", "true")
		} else if minor > strictAlpha && minor < strictGA && o.without(o.record.Owned).Get(beta).Value == "false" {
			set(beta, "true")
		}
	}
	return append(keys, o.memoryAssignments(l)...)
}

// checkMode finds what keeps the mode from giving pods just the default pool.
func (o *Observed) checkMode(t *target) finding.List {
	if t.layout == nil {
		return nil
	}
	var found finding.List
	cpu, isCount := t.next.CPU(), t.record.Reserve == config.ReserveCount
	if !cpu.Reserved.IsEmpty() && (isCount || o.Topology.Online.Equals(defaultPool(t.layout))) {
		found = append(found, overridesCount(o.origin(t.next.Get(kubeletcfg.ReservedSystemCPUs)), cpu.Reserved,
			fmt.Sprintf(", so allocatable would be %s and not %s", t.runtime.Allocatable, t.layout.Online.Reservation.DefaultPool)))
	}
	if isCount && cpu.Static {
		found = append(found, staticDefeatsCount(o.origin(t.next.Get(kubeletcfg.CPUManagerPolicy))))
	}
	if isStrict(t) {
		found = append(found, checkStrictVersion(o.Kubelet.Version)...)
	}
	return found
}

func overridesCount(origin string, reserved cpuset.CPUSet, consequence string) finding.Finding {
	return code.ReservedCPUsSet.Error(fmt.Sprintf("%s sets reservedSystemCPUs to %s, which overrides any count%s", origin, reserved, consequence),
		"Remove it, or let the agent set it with reserve: cpuset.")
}

func staticDefeatsCount(origin string) finding.Finding {
	return code.StaticPolicy.Error(
		origin+" sets the static CPU manager policy; given only a count, kubelet would reserve the lowest cores and pin pods to other pools' CPUs",
		"Set reserve: cpuset.")
}

func checkStrictVersion(version kubeletcfg.Version) finding.List {
	if version == "" || version.Minor() >= strictAlpha {
		return nil
	}
	return finding.List{code.StrictUnsupported.Error(
		fmt.Sprintf("strict needs kubelet 1.32 or later, and this one is %s", version), "Set reserve: cpuset, or upgrade kubelet.")}
}

func isStrict(t *target) bool {
	return t.record.Reserve == config.ReserveStrict || t.record.Reserve == config.ReserveCPUSet && t.next.CPU().Strict
}

// checkSuitability finds why a node should not take on the mode. One that has it keeps it.
func (o *Observed) checkSuitability(t *target) finding.List {
	if t.layout == nil || t.record.Reserve == config.ReserveCount {
		return nil
	}
	found := o.checkOffline(t)
	if isStrict(t) {
		found = append(found, o.checkStrict(t)...)
	}
	return found
}

// checkOffline is needed because kubelet does not start if reservedSystemCPUs
// names an offline CPU.
func (o *Observed) checkOffline(t *target) finding.List {
	var offline cpuset.CPUSet
	for _, pool := range t.layout.Pools {
		offline = offline.Union(pool.CPUs.Difference(o.Topology.Online))
	}
	if offline.IsEmpty() {
		return nil
	}
	f := code.ReservedCPUOffline.Error(
		fmt.Sprintf("the pooled CPUs %s are offline, and with reserve: %s kubelet cannot start after a reserved CPU goes offline, until the agent has noticed that", offline, t.record.Reserve),
		"Keep pooled CPUs online, as by turning Nova's cpu_power_management off, or set reserve: count.")
	if was := o.Applied; was != nil && was.Reserve == t.record.Reserve {
		return code.AsWarnings(f)
	}
	return finding.List{f}
}

func (o *Observed) checkStrict(t *target) finding.List {
	var found finding.List
	if o.Kubelet.Version == "" {
		found = append(found, code.StrictUnsupported.Error("strict needs kubelet 1.32 or later, and kubelet's version is not known", "Give it in the setting kubeletVersion."))
	}
	found = append(found, checkStrictPools(t.layout.Online.Pools)...)
	if !o.Host.UnitEnabled("kubelet-cpu-agent.service") {
		found = append(found, code.StrictNeedsUnit.Error(
			"under strict, kubelet does not start after a boot with other CPUs unless its checkpoint is repaired first, and kubelet-cpu-agent.service is not enabled to do that",
			"Install and enable the systemd unit."))
	}
	if t.isDue() {
		found = append(found, o.checkFencedTasks(defaultPool(t.layout))...)
	}
	return found
}

func checkStrictPools(pools cpupool.Pools) finding.List {
	var found finding.List
	for _, pool := range pools {
		if pool.Role == cpupool.RoleExclusive || pool.Role == cpupool.RoleShared {
			message := fmt.Sprintf("strict keeps all pods inside the default pool, so those of the %s pool %q could not use its CPUs %s", pool.Role, pool.Name, pool.CPUs)
			found = append(found, code.StrictFencesPool.Error(strings.TrimSpace(message), "Set reserve: cpuset or count on this node."))
		}
	}
	return found
}
