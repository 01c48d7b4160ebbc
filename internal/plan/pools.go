package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// choosePools settles Applied and Layout, and reports whether they can be used.
func (p *planner) choosePools() bool {
	in, was := p.in, p.in.State.Applied
	if in.Purpose == Revert {
		return true
	}
	down := in.Purpose == Daemon && in.Kubelet.Running == nil && (in.hasRunPods() || was != nil && was.Verified)
	if down {
		p.add(finding.Warning("kubelet-down", "no kubelet runs, so the agent only keeps in place what it last applied",
			"Start kubelet, and new pools take the usual checks. Or run apply, which writes them unverified."))
	}
	if p.Holding = down || in.Purpose == Upkeep; p.Holding {
		if was == nil {
			return false
		}
		if p.Applied, p.pools = new(*was), FromAnnotation(was.Pools); !was.SetsKubeReserved {
			p.Applied.KubeReserved = p.Current.CPU().KubeReserved
		}
		return p.resolve(true)
	}
	p.Applied = &state.Applied{
		Reserve: in.Config.Reserve, KubeReserved: p.kubeReserved(), WholeFile: in.Config.Role != "",
		SetsKubeReserved: in.Config.KubeReserved != nil || in.Config.Role != "",
		DefaultConfig:    in.Config.IsDefault, Verified: was != nil && was.Verified,
	}
	complete := p.readPools()
	if len(p.pools) == 0 {
		p.Applied = nil
		return false
	}
	complete = p.assignRoles() && complete
	p.Applied.Pools = ToAnnotation(p.pools)
	p.Applied.Revision = digest(fmt.Sprint(p.Applied.Pools, p.Applied.Reserve, p.Applied.KubeReserved))
	return p.resolve(complete) && complete
}

func (p *planner) resolve(complete bool) bool {
	layout, found := cpupool.Resolve(p.Topology, p.pools, cpupool.Options{
		KubeReserved: p.Applied.KubeReserved,
		// The pool that could not be read may be the default one.
		AllowNoDefault: p.in.Config.AllowNoDefaultPool || !complete,
	})
	p.Layout = &layout
	return p.add(found...)
}

// readPools never falls back from one source to another.
func (p *planner) readPools() bool {
	in, was := p.in, p.in.State.Applied
	if was != nil && was.DefaultConfig && in.Config.Path == "" {
		return p.add(finding.Error("source-lost", config.DefaultPath+" was applied before and is now missing",
			"Put it back. If the defaults are meant, leave an empty file there."))
	}
	if was != nil && was.WholeFile && in.Config.Role == "" {
		return p.add(finding.Error("source-lost", "the agent writes kubelet's whole config on this node, and now the settings give no role",
			"Give the role again. To go back to only the CPU keys, run revert first."))
	}
	profile, ok := p.profile()
	var found finding.List
	switch {
	case !ok:
		return false
	case profile != nil:
		p.Applied.Source = fmt.Sprintf("profile %s of %s", profile.Name, in.Config.Path)
		p.pools, found = p.allocate(profile.Pools)
	case len(in.Config.Pools) > 0:
		p.Applied.Source = in.Config.Path
		p.pools, found = p.allocate(in.Config.Pools)
	case strings.EqualFold(in.Config.Facts, "sysfs"):
		p.Applied.Source, p.pools = "sysfs", cpupool.Guess(p.wholeMachine())
	case in.Facts.Data != nil && in.Config.Facts == "" && was != nil && !was.Guessed && was.Source != "sysfs" && was.Source != in.Facts.Path:
		return p.add(finding.Error("source-lost", fmt.Sprintf("the pools last came from %s, which no longer gives any", was.Source),
			"Put them back. To use "+in.Facts.Path+" instead, name it with --facts."))
	case in.Facts.Data != nil:
		p.Applied.Source = in.Facts.Path
		p.pools, found = cpupool.ParseFacts(in.Facts.Path, in.Facts.Data, p.Topology)
	case in.Findings.Has("facts-unreadable"):
		return false
	case was != nil && !was.Guessed:
		return p.add(finding.Error("source-lost",
			fmt.Sprintf("the pools last came from %s, and now there are none: %s is missing", was.Source, in.Facts.Path),
			"Put them back, or name another source. The node stays as it is."))
	case in.Config.Facts != "" || in.Purpose == Daemon || len(in.Config.Profiles) > 0:
		return p.add(finding.Error("facts-missing", "there are no pools: "+in.Facts.Path+" is missing"+p.noProfile(),
			"Write that file, set pools in the agent's config, or pass --facts sysfs for a guess. An absolute --facts path lies under --host-root."))
	default:
		p.Applied.Source, p.Applied.Guessed, p.pools = "a guess from sysfs", true, cpupool.Guess(p.wholeMachine())
		p.add(finding.Warning("pools-guessed", in.Facts.Path+" is missing, so the pools are a guess from sysfs",
			"Write that file, or pass --facts sysfs to accept the guess."))
	}
	return p.add(found...)
}

func (p *planner) noProfile() string {
	if len(p.in.Config.Profiles) == 0 {
		return ""
	}
	return ", and no profile matches the Node's labels"
}

// profile returns the profile for this node, or nil if none matches.
func (p *planner) profile() (*config.Profile, bool) {
	in := p.in
	name := in.Config.Profile
	switch {
	case name != "":
	case len(in.Config.Profiles) == 0:
		return nil, true
	case in.Node != nil:
		var matches []string
		for _, profile := range in.Config.Profiles {
			if labels.SelectorFromValidatedSet(profile.NodeLabels).Matches(labels.Set(in.Node.Labels)) {
				matches = append(matches, profile.Name)
			}
		}
		if len(matches) > 1 {
			return nil, p.add(finding.Error("several-profiles",
				fmt.Sprintf("%s: the profiles %q all match the Node's labels", in.Config.Path, matches),
				"Change the labels or the profiles so that one matches."))
		}
		name = cmp.Or(matches...)
		p.Node.Profile = &name
	case p.Node != nil && p.Node.Profile != nil:
		name = *p.Node.Profile
	default:
		return nil, p.add(finding.Error("profile-unknown", "the Node's labels choose the profile, and the Node has not been read yet",
			"Let the agent reach the API server, or pass --profile."))
	}
	if name == "" {
		return nil, true
	}
	i := slices.IndexFunc(in.Config.Profiles, func(profile config.Profile) bool { return profile.Name == name })
	if i < 0 {
		return nil, p.add(finding.Error("profile-unknown", fmt.Sprintf("the config has no profile %q", name),
			"Add it, or choose another with --profile or the Node's labels."))
	}
	return &in.Config.Profiles[i], true
}

func (p *planner) allocate(requests []cpupool.Request) (cpupool.Pools, finding.List) {
	requests = slices.Clone(requests)
	for i, r := range requests {
		requests[i].Role = p.roleOf(r.Name, cmp.Or(r.Role, cpupool.RoleOf(r.Name)))
	}
	machine := p.wholeMachine()
	if unseen := machine.Present.Difference(machine.Online); !unseen.IsEmpty() &&
		slices.ContainsFunc(requests, func(r cpupool.Request) bool { return r.Cores+r.Percent > 0 }) {
		p.add(finding.Warning("unseen-cpus",
			fmt.Sprintf("the agent has never seen CPUs %s online, so the counted pools will shift when they come", unseen),
			"Bring them online once, or list the pools' CPUs. If they are off for good, nothing is needed."))
	}
	pools, found := cpupool.Allocate(machine, requests)
	for i := range found {
		found[i].Message = p.Applied.Source + ": " + found[i].Message
	}
	return pools, found
}

// roleOf lays the settings over the role that a pool's source gives it.
func (p *planner) roleOf(name string, role cpupool.Role) cpupool.Role {
	c := p.in.Config
	switch role = cmp.Or(c.Roles[strings.ToLower(name)], role); {
	case strings.EqualFold(name, c.DefaultPool):
		return cpupool.RoleDefault
	case c.DefaultPool != "" && role == cpupool.RoleDefault:
		return cpupool.RoleOther
	}
	return role
}

func (p *planner) assignRoles() bool {
	var names []string
	for i, pool := range p.pools {
		p.pools[i].Role, names = p.roleOf(pool.Name, pool.Role), append(names, pool.Name)
	}
	chosen := p.in.Config.DefaultPool
	if chosen == "" || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, chosen) }) {
		return true
	}
	return p.add(finding.Error("no-default-pool",
		fmt.Sprintf("the default pool is to be %q, but %s has only %q", chosen, p.Applied.Source, names), "Correct --default-pool."))
}

// ToAnnotation returns pools as a Node carries them.
func ToAnnotation(pools cpupool.Pools) nodeapi.Pools {
	out := nodeapi.Pools{}
	for _, pool := range pools {
		out[pool.Name] = nodeapi.Pool{Role: string(pool.Role), CPUs: pool.CPUs.String()}
	}
	return out
}

// ReservationAnnotation returns the formula's terms as a Node carries them.
func ReservationAnnotation(r cpupool.Reservation) nodeapi.Reservation {
	return nodeapi.Reservation{
		Total: r.Total.String(), KubeReserved: r.KubeReserved.String(),
		DefaultPool: r.DefaultPool.String(), SystemReserved: r.SystemReserved.String(),
	}
}

// FromAnnotation undoes ToAnnotation.
func FromAnnotation(pools nodeapi.Pools) cpupool.Pools {
	var out cpupool.Pools
	for name, pool := range pools {
		out = append(out, cpupool.Pool{Name: name, Role: cpupool.Role(pool.Role), CPUs: parse(pool.CPUs)})
	}
	return out
}

// parse reads a list that the agent printed itself.
func parse(list string) cpuset.CPUSet {
	cpus, _ := cpupool.ParseList(list)
	return cpus
}
