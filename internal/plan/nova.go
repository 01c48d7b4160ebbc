package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const novaHeader = "# Written by kubelet-cpu-agent from the node's CPU pools.\n"

// IsNovaFile reports whether data is a file that the agent wrote for Nova.
func IsNovaFile(data []byte) bool { return bytes.HasPrefix(data, []byte(novaHeader)) }

// novaSets are cpu_dedicated_set and cpu_shared_set. They keep offline CPUs,
// since Nova powers its idle ones down itself.
type novaSets struct{ dedicated, shared cpuset.CPUSet }

func setsOf(pools cpupool.Pools) novaSets {
	return novaSets{pools.CPUs(cpupool.RoleVM), pools.CPUs(cpupool.RoleVMShared)}
}

func parseSets(c nodeapi.NovaCPUs) novaSets { return novaSets{parse(c.Dedicated), parse(c.Shared)} }

func (s novaSets) all() cpuset.CPUSet { return s.dedicated.Union(s.shared) }

func (s novaSets) text() nodeapi.NovaCPUs {
	return nodeapi.NovaCPUs{Dedicated: s.dedicated.String(), Shared: s.shared.String()}
}

// planNova keeps a CPU from being Nova's and the pods' at once: Nova's sets
// shrink before kubelet changes, and grow after.
func (p *planner) planNova() {
	in, c := p.in, p.in.Config
	if p.Applied == nil || p.Holding {
		return
	}
	var was state.Nova
	if in.State.Nova != nil {
		was = *in.State.Nova
	}
	managed := c.Nova || c.NovaConfig != ""
	if !managed && in.State.Nova != nil {
		p.add(finding.Warning("nova-unmanaged", "Nova's CPU sets stay as the agent last gave them, and no longer follow the pools",
			"Turn nova or novaConfig on again, or run revert to take them away."))
	}
	want, offered := setsOf(p.pools), parseSets(was.Offered)
	var applied cpupool.Pools
	var toPods cpuset.CPUSet
	if in.State.Applied != nil {
		applied = FromAnnotation(in.State.Applied.Pools)
		toPods = p.pools.CPUs(cpupool.RoleDefault).Difference(applied.CPUs(cpupool.RoleDefault))
	}
	dedicated := offered.dedicated.Union(applied.CPUs(cpupool.RoleVM))
	changes := managed && want.text() != was.Offered
	p.NeedsWorkload = changes || was.Unsettled || !toPods.IsEmpty() || !dedicated.IsSubsetOf(want.dedicated)
	if in.Workload != nil {
		// Sets that Nova is first given take away all that is not in them.
		taken := dedicated.Difference(want.dedicated).Union(toPods)
		if changes && in.State.Nova == nil {
			taken = p.Topology.Present.Difference(want.all())
		}
		p.checkGuests(dedicated, taken)
	}
	if !managed {
		return
	}
	if changes && !want.all().IsEmpty() {
		p.checkNovaFiles()
	}
	waiting := p.checkHeld(was, toPods)
	if waiting || p.Due() || p.Running == nil && in.hasRunPods() {
		want = novaSets{want.dedicated.Intersection(offered.all()), want.shared.Intersection(offered.all())}
	}
	p.offer(was, want)
}

func (p *planner) checkGuests(dedicated, taken cpuset.CPUSet) {
	var guests []string
	for _, g := range p.in.Workload.Guests {
		if lost := g.Pinned(dedicated).Intersection(taken); !lost.IsEmpty() {
			guests = append(guests, fmt.Sprintf("%q (CPUs %s)", g.Name, lost))
		}
	}
	if len(guests) > 0 {
		p.add(finding.Error("guest-pinned", "the pools would take CPUs from Nova that running guests are pinned to: "+list(guests),
			"Migrate or stop those guests; the daemon then goes ahead."))
	}
}

// checkHeld reports whether Nova may still put a guest on a CPU that is to go to pods.
func (p *planner) checkHeld(was state.Nova, toPods cpuset.CPUSet) bool {
	held := parseSets(was.Offered).all()
	if p.in.Config.Nova {
		// A new nova-compute pod gets what the Node says, whatever the agent meant.
		published := nodeapi.NovaCPUs{Dedicated: was.Withdrawn}
		if p.in.Node != nil {
			published = nodeapi.NovaCPUs{}
			_ = json.Unmarshal([]byte(p.in.Node.Annotations[nodeapi.NovaAnnotation]), &published)
		}
		held = held.Union(parseSets(published).all())
	}
	if p.computeIsBetweenStarts() && was.Offered != (nodeapi.NovaCPUs{}) {
		held = held.Union(parse(was.Withdrawn))
	}
	var outdated []string
	for _, n := range p.outdatedComputes(was) {
		outdated = append(outdated, p.computeName(n))
		if n.FromEnv {
			held = held.Union(n.Dedicated, n.Shared)
		} else {
			held = held.Union(parse(was.Withdrawn))
		}
	}
	if len(outdated) > 0 {
		p.add(finding.Warning("nova-restart-due", "nova-compute runs with other CPU sets than the pools give: "+list(outdated),
			"Restart it when it suits you; the agent never does."))
	}
	if held = held.Intersection(toPods); held.IsEmpty() {
		return false
	}
	f := finding.Error("nova-holds-cpus", fmt.Sprintf("CPUs %s go to pods only after Nova has let go of them", held),
		"The agent takes them out of Nova's sets. Then restart nova-compute, and the daemon goes ahead.")
	p.add(f)
	return !p.isOverridden(f)
}

// computeIsBetweenStarts reports a pod that gets Nova's sets but has no
// nova-compute now. While the controller is down, it would come back with old ones.
func (p *planner) computeIsBetweenStarts() bool {
	return slices.ContainsFunc(p.activePods(), func(pod *corev1.Pod) bool {
		return len(p.in.Workload.NovaComputes) == 0 && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == nova.DedicatedSetVariable })
		})
	})
}

func (p *planner) outdatedComputes(n state.Nova) []nova.Compute {
	if p.in.Workload == nil || n.Changed.IsZero() {
		return nil
	}
	var outdated []nova.Compute
	for _, c := range p.in.Workload.NovaComputes {
		if c.FromEnv && (novaSets{c.Dedicated, c.Shared}).text() != n.Offered || !c.FromEnv && c.Started.Before(n.Changed) {
			outdated = append(outdated, c)
		}
	}
	return outdated
}

func (p *planner) computeName(n nova.Compute) string {
	switch {
	case n.PodUID != "":
		return p.podName(n.PodUID)
	case n.Unit != "":
		return n.Unit
	}
	return fmt.Sprintf("PID %d", n.PID)
}

// offer settles Nova and NovaFile.
func (p *planner) offer(was state.Nova, sets novaSets) {
	c := p.in.Config
	next := was
	if next.Offered = sets.text(); next.Offered != was.Offered {
		next.Changed, next.Unsettled = p.in.Now, true
		next.Withdrawn = parse(was.Withdrawn).Union(parseSets(was.Offered).all()).Difference(sets.all()).String()
	} else if p.in.Workload != nil && len(p.outdatedComputes(was)) == 0 && !p.Findings.Has("nova-holds-cpus") {
		next.Withdrawn, next.Unsettled = "", false
	}
	if was.File != "" && was.File != c.NovaConfig {
		p.add(finding.Error("nova-conflict", "the agent wrote Nova's sets to "+was.File+", and novaConfig no longer names that file",
			"Keep the name, or run revert first."))
	} else if c.NovaConfig != "" {
		next.File = c.NovaConfig
		p.planNovaFile(sets)
	}
	if p.in.State.Nova != nil || !sets.all().IsEmpty() {
		p.Nova = &next
	}
}

var (
	// Nova refuses to start with one of these beside the two sets.
	novaRivals = regexp.MustCompile(`(?m)^(vcpu_pin_set|reserved_host_cpus)[ \t]*[=:][ \t]*["']?(?:[1-9^]|0[-,])`)
	novaOwn    = regexp.MustCompile(`(?m)^(cpu_dedicated_set|cpu_shared_set)[ \t]*[=:]`)
)

func (p *planner) planNovaFile(sets novaSets) {
	name := p.in.Config.NovaConfig
	file := state.File{Path: name, Before: p.in.Files[name]}
	if !sets.all().IsEmpty() {
		// An empty value is written too, to beat one in nova.conf that could overlap.
		file.After = fmt.Appendf(nil, "%s[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", novaHeader, sets.dedicated, sets.shared)
		file.After = bytes.ReplaceAll(file.After, []byte(" \n"), []byte("\n"))
	}
	if host.Same(file.Before, file.After) {
		return
	}
	p.NovaFile, p.NeedsWorkload = &file, true
	if file.Before != nil && !IsNovaFile(file.Before) {
		p.add(finding.Error("nova-conflict", name+" exists and is not the agent's", "Give novaConfig a name that is free."))
	}
	if w := p.in.Workload; file.After == nil && w != nil && len(w.NovaComputes) > 0 {
		p.add(finding.Error("nova-conflict", "the change leaves Nova none of its CPUs, and a nova-compute without CPU sets uses every CPU",
			"Stop nova-compute first, or move the pool in two steps."))
	}
}

// checkNovaFiles finds what would stop Nova beside the sets, or override them.
func (p *planner) checkNovaFiles() {
	name := p.in.Config.NovaConfig
	for _, other := range p.in.NovaFiles {
		if key := novaRivals.FindSubmatch(other.Data); key != nil {
			p.add(finding.Error("nova-conflict", fmt.Sprintf("%s sets %s, and Nova does not start with that beside its CPU sets", other.Path, key[1]), "Remove the key."))
		}
		if key := novaOwn.FindSubmatch(other.Data); key != nil && path.Dir(other.Path) == path.Dir(name) && other.Path > name {
			p.add(finding.Error("nova-conflict", fmt.Sprintf("%s is read after %s and overrides %s", other.Path, name, key[1]), "Remove the key."))
		}
	}
}
