package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Choice is the layout that the settings and the facts ask for.
type Choice struct {
	// Layout is nil if no pool could be read. Beside an error it is only for showing.
	Layout   *Layout
	Findings finding.List
	// Objections stop a layout that is sound in itself, and so can still be planned to show what else is in its way.
	Objections finding.List
	// Profile, Machine and Derived are for the state to remember, and nil if they were not looked at.
	Profile *string
	Machine *state.Machine
	Derived *ram.Derived
	// Chosen holds counted pools that the node does not have yet, for the next Input.
	Chosen nodeapi.Pools
}

// source is pools, and where they came from.
type source struct {
	name    string
	guessed bool
	pools   cpupool.Pools
	machine *state.Machine
	chosen  nodeapi.Pools
	// doubts are objections to it.
	doubts finding.List
}

// Choose returns the layout that is wanted.
func Choose(in *Input) Choice {
	if found := checkSettings(in); found != nil {
		return Choice{Findings: found}
	}
	profile, matched, found := profileFor(in)
	if found != nil {
		return Choice{Findings: found}
	}
	from, found := readPools(in, profile)
	choice := Choice{Findings: found, Profile: matched, Machine: from.machine, Chosen: from.chosen}
	if len(from.pools) == 0 {
		return choice
	}
	c := in.Settings
	from.pools = withRoles(c, from.pools)
	found = append(found, checkDefaultPool(c.DefaultPool, from)...)

	l := &Layout{Pools: from.pools, Role: c.Role, Record: state.Applied{
		Source: from.name, Guessed: from.guessed, DefaultConfig: c.IsDefault, Pools: PoolsAnnotation(from.pools), Reserve: in.reserve(),
		KubeReserved: in.kubeReserved(), SetsKubeReserved: c.KubeReserved != nil || c.Role != "",
		WholeFile: c.Role != "", Verified: in.Applied != nil && in.Applied.Verified,
	}}
	unfenced := l.chooseFences(in)
	var misfits finding.List
	choice.Derived, misfits = l.chooseMemory(in, profile.Memory)
	l.Record.Memory = l.Memory
	l.spreadMemory(in)
	if in.Template != nil {
		l.Record.Template = in.Template.TemplateDigest(c.Reserve == config.ReserveStrict, l.Memory != nil)
	}
	l.label(in.Applied)
	online, edges := cpupool.Resolve(in.Topology, l.Pools, cpupool.Options{
		KubeReserved: l.Record.KubeReserved,
		// The pool that could not be read may be the default one.
		AllowNoDefault: c.AllowNoDefaultPool || code.Stops(found...),
	})
	l.Online = online
	choice.Layout, choice.Findings = l, slices.Concat(found, edges, unfenced, misfits)
	if !code.Stops(choice.Findings...) {
		choice.Objections = append(checkRivalFacts(in, from), from.doubts...)
	}
	return choice
}

// ConfigIsGone reports whether the file at the default path was applied, and is now missing.
func ConfigIsGone(c *config.Config, was *state.Applied) bool {
	return was != nil && was.DefaultConfig && c.Path == ""
}

func checkSettings(in *Input) finding.List {
	switch was := in.Applied; {
	case ConfigIsGone(in.Settings, was):
		return refuse(code.SourceLost, config.DefaultPath+" was applied before and is now missing",
			"Put it back. If the defaults are meant, write {} into it.")
	case was != nil && was.WholeFile && in.Settings.Role == "":
		return refuse(code.SourceLost, "the agent writes kubelet's whole config on this node, and now the settings give no role",
			"Put the setting role back. To go back to only the CPU keys, run revert first.")
	case len(in.Settings.Templates) > 0 && in.Settings.Role == "":
		return refuse(code.TemplateMissing, in.Settings.Path+" has a kubelet section, and without a role none of it would be written",
			"Set role: worker or master, and the agent writes kubelet's whole config from that section. Or remove the section.")
	}
	return nil
}

func refuse(c code.Code, message, remedy string) finding.List {
	return finding.List{c.Error(message, remedy)}
}

// readPools never falls back from one source to another.
func readPools(in *Input, profile config.Profile) (source, finding.List) {
	switch {
	case len(profile.Pools) > 0:
		return allocate(in, sourceOf(in.Settings, profile), profile.Pools)
	case in.Settings.GuessesPools():
		return guess(in, "sysfs"), nil
	case in.Settings.IgnoresFacts():
		return source{}, refuse(code.FactsMissing, "the config has no pools for this node, and the setting facts is off",
			"Give the config pools of its own, or a profile for this Node.")
	}
	return readFacts(in)
}

// checkRivalFacts refuses the config's pools if the usual file has others, since a program that reads
// that file goes by those. A config that names a file beside its profiles has said which node takes which.
func checkRivalFacts(in *Input, own source) finding.List {
	if in.Settings.Facts != "" || in.Facts.Data == nil || own.name == in.Facts.Path {
		return nil
	}
	filed, _ := cpupool.ParseFacts(in.Facts.Path, in.Facts.Data, in.Topology)
	theirs := withRoles(in.Settings, filed)
	for _, pool := range theirs {
		if given := own.pools.CPUs(pool.Role); !given.Equals(theirs.CPUs(pool.Role)) {
			return refuse(code.SourcesDisagree,
				fmt.Sprintf("%s and %s both give pools: the first has CPUs %s for the role %s, and the second has %s",
					own.name, in.Facts.Path, cmp.Or(given.String(), "none"), pool.Role, cmp.Or(theirs.CPUs(pool.Role).String(), "none")),
				"To go by the config, set facts: off. To go by the file, take the pools out of the config.")
		}
	}
	return nil
}

func readFacts(in *Input) (source, finding.List) {
	c, facts, was := in.Settings, in.Facts, in.Applied
	wasChosen, isUnmatched := was != nil && !was.Guessed, slices.ContainsFunc(c.Profiles, func(p config.Profile) bool { return p.Pools != nil })
	hadOtherSource := wasChosen && was.Source != "sysfs" && was.Source != facts.Path
	switch {
	case in.FactsFault != nil:
		return source{}, finding.List{*in.FactsFault}
	case c.Facts == "" && facts.Data == nil && was != nil && was.Source == adoptedSource:
		return adopted(Recorded(was))
	case c.Facts == "" && isUnmatched && (hadOtherSource || facts.Data == nil && !wasChosen):
		return source{}, unmatched(was)
	case c.Facts == "" && facts.Data != nil && hadOtherSource:
		return source{}, refuse(code.SourceLost, fmt.Sprintf("the pools last came from %s, which no longer gives any", was.Source),
			"Put them back. To use "+facts.Path+" instead, name it in the setting facts.")
	case facts.Data != nil:
		pools, found := cpupool.ParseFacts(facts.Path, facts.Data, in.Topology)
		return source{name: facts.Path, pools: pools}, found
	case wasChosen:
		return source{}, refuse(code.SourceLost, fmt.Sprintf("the pools last came from %s, and now there are none: %s is missing", was.Source, facts.Path),
			"Put them back, or name another source. The node stays as it is.")
	case c.Facts == "" && was == nil && in.Found().mayBeAdopted(in.Unattended):
		return adopt(in.Found(), in.Unattended)
	case c.Facts != "" || in.Unattended:
		message := "there are no pools: " + facts.Path + " is missing"
		if isUnmatched {
			message += ", and no profile matches the Node's labels"
		}
		return source{}, refuse(code.FactsMissing, message,
			"Write that file, set pools in the agent's config, or set facts: sysfs for a guess. An absolute path in the setting facts lies under --host-root.")
	}
	from := guess(in, "a guess from sysfs")
	from.guessed = true
	return from, finding.List{code.PoolsGuessed.Warning(facts.Path+" is missing, so the pools are a guess from sysfs",
		"Write that file, or set facts: sysfs to accept the guess.")}
}

// unmatched is for a node that has no pools because no profile matches it. Was may be nil.
func unmatched(was *state.Applied) finding.List {
	const cause = "no profile matches this Node, and the config has no pools of its own"
	const remedy = "Add the Node to a profile or label it for one, or give the config pools for the nodes that match none."
	if was == nil || was.Guessed {
		return refuse(code.FactsMissing, cause, remedy)
	}
	return refuse(code.SourceLost, cause+"; the pools last came from "+was.Source, remedy+" The node stays as it is.")
}

func guess(in *Input, name string) source {
	whole := wholeMachine(in.Topology, in.Machine)
	return source{name: name, pools: cpupool.Guess(whole), machine: recordOf(whole)}
}

// naming returns the findings with their source at the start of each message.
func naming(source string, found finding.List) finding.List {
	named := slices.Clone(found)
	for i := range named {
		named[i].Message = source + ": " + named[i].Message
	}
	return named
}

func withRoles(c *config.Config, pools cpupool.Pools) cpupool.Pools {
	pools = slices.Clone(pools)
	for i, pool := range pools {
		pools[i].Role = roleOf(c, pool.Name, pool.Role)
	}
	return pools
}

// roleOf lays the settings over the role that a pool's source gives it.
func roleOf(c *config.Config, name string, role cpupool.Role) cpupool.Role {
	role = cmp.Or(c.Roles[strings.ToLower(name)], role)
	switch {
	case strings.EqualFold(name, c.DefaultPool):
		return cpupool.RoleDefault
	case c.DefaultPool != "" && role == cpupool.RoleDefault:
		return cpupool.RoleOther
	}
	return role
}

func checkDefaultPool(chosen string, from source) finding.List {
	var names []string
	for _, pool := range from.pools {
		names = append(names, pool.Name)
	}
	if chosen == "" || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, chosen) }) {
		return nil
	}
	return refuse(code.NoDefaultPool, fmt.Sprintf("the default pool is to be %q, but %s has only %q", chosen, from.name, names), "Correct the setting defaultPool.")
}
