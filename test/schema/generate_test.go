// Package schema makes deploy/config.schema.json from the agent's settings, and keeps the two in step.
package schema

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// schema is the part of JSON Schema, draft 7, that the config needs.
type schema struct {
	Dialect     string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Examples    []string `json:"examples,omitempty"`
	Minimum     *int     `json:"minimum,omitempty"`
	Maximum     *int     `json:"maximum,omitempty"`
	Items       *schema  `json:"items,omitempty"`
	Properties  keys     `json:"properties,omitempty"`
	Required    []string `json:"required,omitempty"`
	// Closed, if it is set, is false: there are no keys but Properties.
	Closed        *bool    `json:"additionalProperties,omitempty"`
	Values        keys     `json:"patternProperties,omitempty"`
	MinProperties int      `json:"minProperties,omitempty"`
	AnyOf         []schema `json:"anyOf,omitempty"`
	OneOf         []schema `json:"oneOf,omitempty"`
	Not           *schema  `json:"not,omitempty"`
}

type keys map[string]schema

func of(types ...string) schema { return schema{Type: types} }

func matching(pattern string, types ...string) schema { return schema{Type: types, Pattern: pattern} }

func wholeNumber(least int) schema { return schema{Type: []string{"integer"}, Minimum: &least} }

func object(properties keys, required ...string) schema {
	return schema{Type: []string{"object"}, Properties: properties, Required: required, Closed: new(false)}
}

// withOneOf makes an object need exactly one of some keys.
func withOneOf(names []string, s schema) schema {
	for _, name := range names {
		s.OneOf = append(s.OneOf, schema{Required: []string{name}})
	}
	return s
}

func mapOf(value schema) schema {
	return schema{Type: []string{"object"}, Values: keys{"^": value}, MinProperties: 1}
}

func listOf(item schema) schema { return schema{Type: []string{"array"}, Items: &item} }

func oneOrMany(item schema) schema { return schema{AnyOf: []schema{item, listOf(item)}} }

func enum[T ~string](values []T) schema {
	var s schema
	for _, value := range values {
		s.Enum = append(s.Enum, string(value))
	}
	return s
}

func (s schema) says(description string) schema {
	s.Description = description
	return s
}

func configSchema() schema {
	properties := fileOnlyKeys()
	new(config.Config).Flags().VisitAll(func(f *pflag.Flag) { properties[config.Key(f.Name)] = valueOf(f).says(describe(f)) })
	// It is only a flag.
	delete(properties, "override")
	s := object(properties)
	s.Dialect, s.Title = "http://json-schema.org/draft-07/schema#", "kubelet-cpu-agent config"
	hasTwoSources := schema{Required: []string{"facts", "pools"}, Properties: keys{"facts": {Not: new(enum([]string{"off"}))}}}
	s.Not = &schema{AnyOf: []schema{hasTwoSources, {Required: []string{"address", "addressInterface"}}}}
	return s.says("The agent's settings, in their usual spelling. The command kubelet-cpu-agent validate checks more.")
}

func describe(f *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(f)
	if f.DefValue != "" {
		usage += " (default: " + f.DefValue + ")"
	}
	return strings.ToUpper(usage[:1]) + usage[1:] + ". As a flag: --" + f.Name + "."
}

// valueOf asks a flag what it takes.
func valueOf(f *pflag.Flag) schema {
	switch f.Name {
	case "fence":
		return words(append(config.AllFences(), "none"))
	case "kube-reserved":
		return matching(`^[0-9]*\.?[0-9]+m?$`, "string", "number")
	case "kubelet-version":
		return of("string", "number")
	}
	if f.Value.Type() == "bool" {
		return of("boolean")
	}
	if _, err := strconv.Atoi(f.DefValue); err == nil {
		least := 0
		for f.Value.Set(strconv.Itoa(least)) != nil {
			least++
		}
		return wholeNumber(least)
	}
	if _, err := time.ParseDuration(f.DefValue); err == nil {
		return duration()
	}
	if err := f.Value.Set("?"); err != nil {
		if choices, isChoice := strings.CutPrefix(err.Error(), "want one of "); isChoice {
			return enum(strings.Split(choices, ", "))
		}
	}
	return of("string")
}

func duration() schema { return matching(`^([0-9]*\.?[0-9]+(ms|s|m|h))+$`, "string") }

// words is a list of choices, which can also be one text with commas.
func words[T ~string](choices []T) schema {
	one := enum(choices)
	word := "(" + strings.Join(one.Enum, "|") + ")"
	return schema{AnyOf: []schema{listOf(one), matching("^"+word+"([, ]+"+word+")*$", "string")}}
}

func fileOnlyKeys() keys {
	nodeLabels := mapOf(of("string", "boolean", "number"))
	template := of("object")
	return keys{
		"apiVersion": enum([]string{"kubelet-cpu-agent.io/v1alpha1"}).says("The version of this format. It can be left out."),
		"kind":       enum([]string{"AgentConfig"}).says("The kind of this file. It can be left out."),
		"roles":      mapOf(enum(cpupool.Roles())).says("The role of each pool whose name does not give it."),
		"pools":      pools(),
		"memory":     memory(),
		"hugePages":  hugePages(),
		"profiles": mapOf(withOneOf([]string{"nodeLabels", "nodes"}, object(keys{
			"nodeLabels": nodeLabels.says("The labels that a Node must have to get this profile."),
			"nodes":      listOf(of("string", "integer")).says("The names of the Nodes that get this profile, in place of labels. Its pools are laid over those that they would have."),
			"pools":      pools(),
			"memory":     memory(),
			"hugePages":  hugePages(),
		}))).says("What differs on some nodes, by name. A profile's keys replace those at the top."),
		"canary": object(keys{
			"nodeLabels": nodeLabels.says("The labels of the Nodes that go first."),
			"soak":       duration().says("How long they must have run a new config, healthy (default: " + config.DefaultSoak.String() + ")."),
		}, "nodeLabels").says("Other nodes start on a new config only after these have run it."),
		"kubelet": object(keys{
			"common": template.says("KubeletConfiguration keys for both roles."),
			"master": template.says("KubeletConfiguration keys that are laid over common for the role master."),
			"worker": template.says("KubeletConfiguration keys that are laid over common for the role worker."),
		}).says("The parts of kubelet's whole config, which the agent writes on a node that has a role."),
	}
}

func pools() schema {
	const list = `[0-9][0-9, ^-]*`
	named := matching("^(rest|isolated|"+list+")$", "string", "integer")
	named.Examples = []string{"rest", "isolated", "0-3,8-11"}
	cpus := schema{AnyOf: []schema{named, listOf(matching(`^\^?`+list+"$", "string", "integer"))}}
	percent := matching(`^(100|[1-9][0-9]?)%$`, "integer", "string")
	percent.Minimum, percent.Maximum = new(1), new(100)
	pool := object(keys{
		"cpus":    cpus.says("A CPU list, isolated for the cores that the kernel isolates, or rest for what no other pool has."),
		"cores":   wholeNumber(1).says("Whole cores of each NUMA node."),
		"percent": percent.says("A share of each NUMA node's cores, rounded down but at least one."),
		"per":     enum([]string{"numa", "machine"}).says("What cores or percent counts over (default: numa)."),
		"role":    enum(cpupool.Roles()).says("What the CPUs are for (default: by the pool's name)."),
	})
	pool.OneOf = []schema{{Required: []string{"cpus"}}, {Required: []string{"cores"}}, {Required: []string{"percent"}}}
	return mapOf(schema{AnyOf: append(cpus.AnyOf, pool)}).says("The CPU pools by name. Each is a CPU list, isolated, rest, or a mapping with cpus, cores or percent.")
}

const (
	number = `[0-9]+(\.[0-9]+)? ?`
	size   = number + `([KMGT]i|[kMGT])B?`
)

func memory() schema {
	share := matching("^(rest|0|"+number+"%|"+size+")$", "string", "integer")
	// The only number that needs no unit is 0.
	share.Minimum, share.Maximum, share.Examples = new(0), new(0), []string{"8Gi", "10%", "rest"}
	shares := object(keys{
		"platform": share.says("The host's share, with kubelet's own reserve and its eviction threshold."),
		"default":  share.says("The pods' share, which becomes the Node's allocatable memory."),
		"vm":       share.says("The share of Nova's guests. It is needed if the pools give Nova CPUs."),
	}, "platform", "default")
	return schema{AnyOf: []schema{shares, enum([]string{"off"})}}.says("The split of the memory that is not huge pages, or off. " +
		"A share is a size, a percentage, or for one of them rest (default: worked out, if Nova is on the node).")
}

func hugePages() schema {
	pages := oneOrMany(object(keys{
		"size":    matching("^"+size+"$", "string").says("The size of a page, such as 2Mi or 1Gi."),
		"perNode": wholeNumber(0).says("The number of pages on each NUMA node."),
	}, "size", "perNode"))
	return object(keys{
		"dpdk":    pages.says("Pages for DPDK on the host."),
		"default": pages.says("Pages for pods."),
	}).says("The huge pages that are not Nova's. It needs the key memory.")
}
