package report

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

var (
	poolCPUs        = describe("pool_cpus", "Online CPUs in each planned pool.", "pool", "role")
	promisedCPUs    = describe("pool_promised_cpus", "What is pinned in each pool that is in force, or what pods and floating guests have asked of it.", "pool", "role")
	spareCPUs       = describe("pool_spare_cpus", "The CPUs of the whole cores that each pool could give up now.", "pool", "role")
	cpuPool         = describe("cpu_pool", "1 for the pool that each CPU is in, for a join with node_exporter.", "cpu", "pool", "role")
	reservationCPUs = describe("reservation_cpus", "The terms of the formula: total, kube_reserved, default_pool and system_reserved.", "term")
	memoryBytes     = describe("memory_bytes", "The planned memory split: platform, default, vm, vm_huge_pages and other_huge_pages; absent without one.", "share")
	cellBytes       = describe("numa_memory_bytes", "The planned memory split on each NUMA node: platform, default and vm; absent with one node.", "numa_node", "share")
	ordinaryBytes   = describe("numa_ordinary_bytes", "The RAM of each NUMA node, less its huge pages.", "numa_node")
	headroomBytes   = describe("numa_headroom_bytes", "What is free or reclaimable on each NUMA node, less what guests that are bound to it have yet to touch.", "numa_node")
	boundGuests     = describe("numa_bound_guests", "Guests whose memory is bound to each NUMA node.", "numa_node")
	hostUsedBytes   = describe("host_memory_used_bytes", "Ordinary memory that is neither a pod's, nor a guest's own, nor a cache.")
	guestKills      = describe("guest_oom_kills_total", "Processes in the guests' cgroups that the kernel has killed for lack of memory.")
	allocatableCPUs = describe("allocatable_cpus", "Allocatable CPU as the Node reports it; absent without the API server.")
	nodeState       = describe("state", "1 for the node's state, and 0 for the others.", "state")
	findings        = describe("findings", "Findings of the last reconcile.", "code", "severity")
	restartPending  = describe("restart_pending", "1 while kubelet does not run with the planned values.")
	auditBreaches   = describe("audit_breaches", "Breaches that the last audit found.", "kind")
	novaHandover    = describe("nova_handover", "1 for the node's step in a change of Nova's CPU sets, and 0 for the others.", "step")
	fenceInEffect   = describe("fence", "1 for a fence that is in effect, and 0 for the others.", "fence")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// flags returns a series for each of all, which is 1 or 0.
func flags[T ~string](desc *prometheus.Desc, all []T, isSet func(T) bool) []prometheus.Metric {
	var series []prometheus.Metric
	for _, label := range all {
		series = append(series, gauge(desc, oneIf(isSet(label)), string(label)))
	}
	return series
}

func stateSeries(current nodeapi.State) []prometheus.Metric {
	return flags(nodeState, nodeapi.States(), func(state nodeapi.State) bool { return state == current })
}

// outcomeSeries leaves out the state, which also changes within a round.
func outcomeSeries(o *outcome.Outcome) []prometheus.Metric {
	series := []prometheus.Metric{gauge(restartPending, oneIf(o.After.RestartRequired))}
	series = append(series, flags(novaHandover, nodeapi.HandoverSteps(), func(step nodeapi.HandoverStep) bool { return step == o.Handover.Step })...)
	series = append(series, flags(fenceInEffect, config.AllFences(), o.Isolation.Has)...)
	type kind struct{ code, severity string }
	counts := map[kind]int{}
	for _, f := range o.Findings {
		counts[kind{f.Code, string(f.Severity)}]++
	}
	for k, count := range counts {
		series = append(series, gauge(findings, float64(count), k.code, k.severity))
	}
	if o.Allocatable != nil {
		series = append(series, gauge(allocatableCPUs, cpus(*o.Allocatable)))
	}
	if o.Layout != nil {
		series = append(series, layoutSeries(o.Layout)...)
	}
	if o.Memory != nil {
		series = append(series, useSeries(*o.Memory)...)
	}
	for _, b := range o.Balances {
		series = append(series, balanceSeries(b)...)
	}
	return series
}

func balanceSeries(b layout.Balance) []prometheus.Metric {
	var series []prometheus.Metric
	for _, cpu := range b.CPUs.UnsortedList() {
		series = append(series, gauge(cpuPool, 1, strconv.Itoa(cpu), b.Name, string(b.Role)))
	}
	if b.Unseen == nil {
		series = append(series, gauge(promisedCPUs, cpus(b.Promised()), b.Name, string(b.Role)), gauge(spareCPUs, float64(b.SpareCPUs().Size()), b.Name, string(b.Role)))
	}
	return series
}

func layoutSeries(l *layout.Layout) []prometheus.Metric {
	terms := l.Online.Reservation
	series := []prometheus.Metric{
		gauge(reservationCPUs, cpus(terms.Total), "total"),
		gauge(reservationCPUs, cpus(terms.KubeReserved), "kube_reserved"),
		gauge(reservationCPUs, cpus(terms.DefaultPool), "default_pool"),
		gauge(reservationCPUs, cpus(terms.SystemReserved), "system_reserved"),
	}
	for _, pool := range l.Online.Pools {
		series = append(series, gauge(poolCPUs, float64(pool.CPUs.Size()), pool.Name, string(pool.Role)))
	}
	if split := l.Memory; split != nil {
		novas := ram.Sum(split.NovaPages())
		series = append(series,
			gauge(memoryBytes, float64(split.Platform()), "platform"),
			gauge(memoryBytes, float64(split.Default), "default"),
			gauge(memoryBytes, float64(split.VM), "vm"),
			gauge(memoryBytes, float64(novas), "vm_huge_pages"),
			gauge(memoryBytes, float64(split.HugePages()-novas), "other_huge_pages"),
		)
	}
	for _, cell := range l.Cells {
		node := strconv.Itoa(cell.Node)
		series = append(series,
			gauge(cellBytes, float64(cell.Platform), node, "platform"), gauge(cellBytes, float64(cell.Default), node, "default"), gauge(cellBytes, float64(cell.VM), node, "vm"))
	}
	return series
}

func useSeries(use census.MemoryUse) []prometheus.Metric {
	series := []prometheus.Metric{prometheus.MustNewConstMetric(guestKills, prometheus.CounterValue, float64(use.Kills))}
	if use.Host != nil {
		series = append(series, gauge(hostUsedBytes, float64(*use.Host)))
	}
	for _, n := range use.Nodes {
		node := strconv.Itoa(n.Node)
		series = append(series, gauge(ordinaryBytes, float64(n.Ordinary), node), gauge(boundGuests, float64(n.Guests), node))
		if n.Headroom != nil {
			series = append(series, gauge(headroomBytes, float64(*n.Headroom), node))
		}
	}
	return series
}

func auditSeries(r *audit.Report) []prometheus.Metric {
	counts := map[audit.Kind]int{}
	for _, b := range r.Breaches {
		counts[b.Kind]++
	}
	var series []prometheus.Metric
	for _, kind := range audit.Kinds {
		series = append(series, gauge(auditBreaches, float64(counts[kind]), string(kind)))
	}
	return series
}

func cpus(m cpupool.Millicores) float64 { return float64(m) / 1000 }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
