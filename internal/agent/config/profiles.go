package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// MaxProfiles bounds the memory that a file takes.
const MaxProfiles = 64

// Profile is what differs on some nodes. It has either NodeLabels or Nodes.
type Profile struct {
	Name       string
	NodeLabels map[string]string
	Nodes      []string
	Pools      []cpupool.Request
	Memory     Memory
}

// Top returns the keys of the top level as a profile without a name.
func (c *Config) Top() Profile { return Profile{Pools: c.Pools, Memory: c.Memory} }

// Under returns what a node has when another profile is laid over this one. Each key of that replaces
// the one here, but a profile that names its nodes changes only the pools that it has.
func (p Profile) Under(over Profile) Profile {
	if over.Pools != nil {
		isReplaced := func(r cpupool.Request) bool {
			return over.Nodes == nil || slices.ContainsFunc(over.Pools, func(o cpupool.Request) bool { return strings.EqualFold(o.Name, r.Name) })
		}
		own := slices.Clone(over.Pools)
		for _, r := range p.Pools {
			if i := slices.IndexFunc(own, func(o cpupool.Request) bool { return strings.EqualFold(o.Name, r.Name) }); i >= 0 && over.Nodes != nil && own[i].Role == "" {
				own[i].Role = r.Role
			}
		}
		p.Pools = append(slices.DeleteFunc(slices.Clone(p.Pools), isReplaced), own...)
	}
	if over.Memory.Shares != nil || over.Memory.IsOff {
		p.Memory.Shares, p.Memory.IsOff = over.Memory.Shares, over.Memory.IsOff
	}
	if over.Memory.Pages != nil {
		p.Memory.Pages = over.Memory.Pages
	}
	p.Name = over.Name
	return p
}

func (c *Config) parseProfiles(n *yaml.Node) error {
	if len(yamldoc.Entries(n)) > MaxProfiles {
		return fmt.Errorf("there are more profiles than the limit of %d", MaxProfiles)
	}
	return each(n, func(name string, value *yaml.Node) error {
		p := Profile{Name: name, NodeLabels: map[string]string{}}
		err := fields{
			"pools":      func(n *yaml.Node) (err error) { p.Pools, err = parsePools(n); return err },
			"memory":     p.Memory.parseShares,
			"hugePages":  p.Memory.parsePages,
			"nodeLabels": nodeLabels(p.NodeLabels),
			"nodes":      oneOrMany(p.parseNodes),
		}.parse(value)
		switch {
		case err != nil:
			return err
		case name == "" || len(p.NodeLabels) == 0 == (len(p.Nodes) == 0):
			return errors.New("a profile needs a name, and either nodeLabels or nodes")
		case p.Pools == nil && p.Memory.Shares == nil && !p.Memory.IsOff && p.Memory.Pages == nil:
			return errors.New("a profile needs pools, memory or hugePages")
		}
		c.Profiles = append(c.Profiles, p)
		return nil
	})
}

func (p *Profile) parseNodes(text string) error {
	p.Nodes = slices.Compact(slices.Sorted(slices.Values(words(text))))
	for _, name := range p.Nodes {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("no Node can have the name %.60q", name)
		}
	}
	return nil
}
