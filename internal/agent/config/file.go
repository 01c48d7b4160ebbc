package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// The file's format. A file without these keys is taken to be of this version.
const (
	apiVersion = "kubelet-cpu-agent.io/v1alpha1"
	kind       = "AgentConfig"
)

// Key returns the config file's key for a flag: kubeReserved for kube-reserved.
func Key(flag string) string {
	words := strings.Split(flag, "-")
	for i, word := range words[1:] {
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Replace(strings.Join(words, ""), "Url", "URL", 1)
}

func (c *Config) parseFile(data []byte, flags *pflag.FlagSet) error {
	docs, err := yamldoc.Parse(data)
	switch {
	case err != nil || len(docs) == 0:
		return err
	case len(docs) > 1:
		return fmt.Errorf("line %d: a second document starts, and only one is allowed", docs[1].Line)
	}
	c.ID = identify(docs[0])
	keys := fields{
		"apiVersion": scalar(expect(apiVersion)),
		"kind":       scalar(expect(kind)),
		"roles":      c.parseRoles,
		"pools":      func(n *yaml.Node) (err error) { c.Pools, err = parsePools(n); return err },
		"memory":     c.Memory.parseShares,
		"hugePages":  c.Memory.parsePages,
		"profiles":   c.parseProfiles,
		"canary":     c.parseCanary,
		"kubelet":    c.parseTemplates,
	}
	flags.VisitAll(func(flag *pflag.Flag) { keys[Key(flag.Name)] = scalar(flag.Value.Set) })
	keys["fence"] = oneOrMany(flags.Lookup("fence").Value.Set)
	keys["override"] = func(*yaml.Node) error {
		return errors.New("it would hold on every node for ever; remove it, and let one change go ahead with: kubelet-cpu-agent allow CODE --node NODE")
	}
	if err := keys.parse(docs[0]); err != nil {
		return err
	}
	if c.Facts != "" && !c.IgnoresFacts() && c.Pools != nil {
		return errors.New("facts and pools are both set; keep one")
	}
	return c.checkPages()
}

func expect(want string) func(string) error {
	return func(text string) error {
		if !strings.EqualFold(text, want) {
			return fmt.Errorf("this agent reads %s", want)
		}
		return nil
	}
}

func (c *Config) parseRoles(n *yaml.Node) error {
	c.Roles = map[string]cpupool.Role{}
	return each(n, func(name string, value *yaml.Node) error {
		return scalar(func(text string) (err error) {
			c.Roles[strings.ToLower(name)], err = cpupool.ParseRole(text)
			return err
		})(value)
	})
}

func (c *Config) parseTemplates(n *yaml.Node) error {
	c.Templates = map[string]kubeletcfg.File{}
	keys := fields{}
	for _, part := range []string{"common", "master", "worker"} {
		keys[part] = func(n *yaml.Node) error {
			if n.Kind != yaml.MappingNode {
				return errors.New("want a mapping of kubelet's settings")
			}
			data, err := yaml.Marshal(withoutAliases(n))
			c.Templates[part] = kubeletcfg.File{Path: c.Path + ": kubelet." + part, Data: data}
			return err
		}
	}
	return keys.parse(n)
}

// withoutAliases copies a part of the file so that it can stand alone.
func withoutAliases(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	out := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value}
	for _, child := range n.Content {
		out.Content = append(out.Content, withoutAliases(child))
	}
	return out
}
