package plan

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// The kubelet versions in which strict-cpu-reservation was alpha, and first GA.
const strictAlpha, strictGA = 32, 35

// kubeReserved returns the setting, else the template's value, else kubelet's.
func (p *planner) kubeReserved() cpupool.Millicores {
	if given := p.in.Config.KubeReserved; given != nil {
		return *given
	}
	if p.in.Config.Role != "" {
		data, _ := kubeletcfg.Render(kubeletcfg.Template{Layers: p.layers()})
		if c, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: data}}); c.Get(kubeletcfg.KubeReservedCPU).Value != "" {
			return c.CPU().KubeReserved
		}
	}
	return p.Current.CPU().KubeReserved
}

func (p *planner) defaultPool() cpuset.CPUSet { return p.Layout.Pools.CPUs(cpupool.RoleDefault) }

// assignments returns the keys that the mode of reserving needs.
func (p *planner) assignments() []kubeletcfg.Assignment {
	var want []kubeletcfg.Assignment
	set := func(key kubeletcfg.Key, value string) {
		want = append(want, kubeletcfg.Assignment{Key: key, Value: value})
	}
	r, reserved := p.Layout.Reservation, p.Topology.Online.Difference(p.defaultPool())
	if p.Applied.Reserve == config.ReserveCount || reserved.IsEmpty() {
		set(kubeletcfg.SystemReservedCPU, r.SystemReserved.String())
		if p.Applied.WholeFile || p.withoutAgent().CPU().KubeReserved != r.KubeReserved {
			set(kubeletcfg.KubeReservedCPU, r.KubeReserved.String())
		}
	} else {
		set(kubeletcfg.ReservedSystemCPUs, reserved.String())
	}
	if p.Applied.Reserve == config.ReserveStrict {
		set(kubeletcfg.CPUManagerPolicy, "static")
		set(kubeletcfg.StrictCPUReservation, "true")
		const beta = "featureGates.CPUManagerPolicyBetaOptions"
		if minor := p.in.Kubelet.Version.Minor(); minor == strictAlpha {
			set("featureGates.CPUManagerPolicyAlphaOptions", "true")
		} else if minor > strictAlpha && minor < strictGA && p.withoutAgent().Get(beta).Value == "false" {
			set(beta, "true")
		}
	}
	return want
}

// withoutAgent returns the config that kubelet would have after a revert.
func (p *planner) withoutAgent() *kubeletcfg.Config {
	if len(p.in.State.Owned) == 0 {
		return p.Current
	}
	var writes []state.File
	for _, old := range p.in.State.Owned {
		if after, err := WithoutEdit(old, p.in.Files[old.Path]); err == nil {
			writes = append(writes, state.File{Path: old.Path, After: after})
		}
	}
	c, _ := kubeletcfg.Load(p.sources(writes))
	return c
}

// checkMode finds what keeps the mode from giving pods just the default pool.
func (p *planner) checkMode() {
	cpu, mode := p.Next.CPU(), p.Applied.Reserve
	if want := p.Topology.Online.Difference(p.defaultPool()); !cpu.Reserved.IsEmpty() && (mode == config.ReserveCount || want.IsEmpty()) {
		p.add(finding.Error("reserved-cpus-set",
			fmt.Sprintf("%s sets reservedSystemCPUs to %s, which overrides any count, so allocatable would be %s and not %s",
				p.describe(p.Next.Get(kubeletcfg.ReservedSystemCPUs)), cpu.Reserved, p.Want.Allocatable, p.Layout.Reservation.DefaultPool),
			"Remove it, or let the agent set it with --reserve cpuset."))
	}
	if mode == config.ReserveCount {
		if cpu.Static {
			p.add(finding.Error("static-policy",
				p.describe(p.Next.Get(kubeletcfg.CPUManagerPolicy))+" sets the static CPU manager policy; given only a count, kubelet would reserve the lowest cores and pin pods to other pools' CPUs",
				"Use --reserve cpuset."))
		}
		return
	}
	p.checkOffline()
	if mode == config.ReserveStrict || cpu.Strict {
		p.checkStrict()
	} else if !cpu.Reserved.IsEmpty() {
		p.add(finding.Warning("pods-not-fenced",
			fmt.Sprintf("CPUs %s are reserved, but ordinary pods can still run there", cpu.Reserved),
			"Use --reserve strict to keep them off."))
	}
}

func (p *planner) entering() bool {
	was := p.in.State.Applied
	return was == nil || was.Reserve != p.Applied.Reserve
}

// checkOffline is needed because kubelet does not start if reservedSystemCPUs
// names an offline CPU.
func (p *planner) checkOffline() {
	var offline cpuset.CPUSet
	for _, pool := range p.pools {
		offline = offline.Union(pool.CPUs.Difference(p.Topology.Online))
	}
	if offline.IsEmpty() {
		return
	}
	f := finding.Warning("reserved-cpu-offline",
		fmt.Sprintf("the pooled CPUs %s are offline, and with --reserve %s kubelet does not start between a CPU going and the agent's next check", offline, p.Applied.Reserve),
		"Keep pooled CPUs online, as by turning Nova's cpu_power_management off, or use --reserve count.")
	if p.entering() {
		f.Severity = finding.SeverityError
	}
	p.add(f)
}

func (p *planner) checkStrict() {
	if v := p.in.Kubelet.Version; v == "" && !p.Holding {
		p.add(finding.Error("strict-unsupported", "strict needs kubelet 1.32 or later, and kubelet's version is not known", "Pass --kubelet-version."))
	} else if v != "" && v.Minor() < strictAlpha {
		p.add(finding.Error("strict-unsupported", fmt.Sprintf("strict needs kubelet 1.32 or later, and this one is %s", v), "Use --reserve cpuset, or upgrade kubelet."))
	}
	if p.Holding {
		return
	}
	for _, pool := range p.Layout.Pools {
		if pool.Role == cpupool.RoleExclusive || pool.Role == cpupool.RoleShared {
			p.add(finding.Error("strict-fences-pool",
				fmt.Sprintf("strict keeps all pods inside the default pool, so those of the %s pool %q could not use its CPUs %s", pool.Role, pool.Name, pool.CPUs),
				"Use --reserve cpuset or count on this node."))
		}
	}
	if !p.in.AgentUnitEnabled {
		p.add(finding.Error("strict-needs-unit",
			"under strict, kubelet does not start after a boot with other CPUs unless its checkpoint is repaired first, and kubelet-cpu-agent.service is not enabled to do that",
			"Install and enable the systemd unit."))
	}
	if p.in.Workload != nil && p.Due() {
		p.checkFencedTasks()
	}
}

// checkFencedTasks finds pods that pin themselves, as Open vSwitch and libvirt
// do. A task that may run on the whole default pool is not pinned at all.
func (p *planner) checkFencedTasks() {
	allowed := p.defaultPool()
	ordinary := allowed.Difference(p.Topology.Isolated)
	var byKubelet cpuset.CPUSet
	if p.Running != nil && p.Running.Runtime.Static {
		byKubelet = parse(p.Running.Runtime.PodCPUs)
	}
	var fenced []string
	for _, uid := range slices.Sorted(maps.Keys(p.in.Workload.RunningPods)) {
		for _, task := range p.in.Workload.RunningPods[uid] {
			if !task.CPUs.IsSubsetOf(allowed) && !ordinary.IsSubsetOf(task.CPUs) && !task.CPUs.IsSubsetOf(byKubelet) {
				fenced = append(fenced, fmt.Sprintf("%s (%q on CPUs %s)", p.podName(uid), task.Name, task.CPUs))
				break
			}
		}
	}
	if len(fenced) > 0 {
		p.add(finding.Error("strict-fences-task",
			fmt.Sprintf("strict would move pinned tasks into the default pool %s: %s", allowed, list(fenced)),
			"Use --reserve cpuset, or run those workloads on the host."))
	}
}
