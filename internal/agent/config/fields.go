package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// mustNotBeBlank are the keys whose default is not the safe side.
var mustNotBeBlank = []string{"observe", "restart", "reserve", "pools", "fence", "nova", "memory", "hugePages", "canary"}

// fields reads a mapping with fixed keys, in any letter case.
type fields map[string]func(*yaml.Node) error

func (f fields) parse(n *yaml.Node) error {
	names := slices.Sorted(maps.Keys(f))
	seen := map[string]bool{}
	return each(n, func(key string, value *yaml.Node) error {
		i := slices.IndexFunc(names, func(name string) bool { return yamldoc.Fold(name) == yamldoc.Fold(key) })
		switch {
		case i < 0:
			return fmt.Errorf("there is no such key; the nearest is %s", nearest(key, names))
		case seen[names[i]]:
			return errors.New("it is given twice")
		}
		seen[names[i]] = true
		// An unset variable of a template must not pass for observe: false.
		if yamldoc.IsNull(value) || strings.TrimSpace(value.Value) == "" && len(value.Content) == 0 {
			if names[i] == "hugePages" && value.Kind == yaml.MappingNode {
				// In a profile, {} replaces the pages of the top level by none.
				return f[names[i]](value)
			}
			if names[i] == "fence" && value.Kind == yaml.SequenceNode {
				return f[names[i]](value)
			}
			if slices.Contains(mustNotBeBlank, names[i]) {
				return errors.New("it is blank; give it a value, or remove the key")
			}
			return nil
		}
		return f[names[i]](value)
	})
}

// faults are errors that already name their lines.
type faults []string

func (f faults) Error() string { return strings.Join(f, "; ") }

// maxFaults keeps the message short for a file that is wrong throughout.
const maxFaults = 20

// each visits a mapping, and reports every fault with its line and key.
func each(n *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode {
		return errors.New("want a mapping of keys and values")
	}
	var all faults
	seen := map[string]bool{}
	for _, e := range yamldoc.Entries(n) {
		key, err := strings.TrimSpace(e.Key.Value), errors.New("it is given twice")
		if !seen[key] {
			seen[key], err = true, visit(key, e.Value)
		}
		if inner, ok := errors.AsType[faults](err); ok {
			all = append(all, inner...)
		} else if err != nil {
			all = append(all, fmt.Sprintf("line %d: %.60q: %s", e.Key.Line, key, err))
		}
		if len(all) >= maxFaults {
			break
		}
	}
	if len(all) > 0 {
		return all
	}
	return nil
}

func scalar(set func(string) error) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.AliasNode {
			n = n.Alias
		}
		if n.Kind != yaml.ScalarNode {
			return errors.New("want a single value")
		}
		return set(strings.TrimSpace(n.Value))
	}
}

func oneOrMany(set func(string) error) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode {
			return scalar(set)(n)
		}
		var items []string
		for _, item := range n.Content {
			if err := scalar(func(text string) error { items = append(items, text); return nil })(item); err != nil {
				return err
			}
		}
		return set(strings.Join(items, ","))
	}
}

// nearest returns the name with the most letter pairs in common with key.
func nearest(key string, names []string) string {
	key = yamldoc.Fold(fmt.Sprintf("%.60s", key))
	score := func(name string) int {
		name, shared := yamldoc.Fold(name), 0
		for i := 0; i+1 < len(name); i++ {
			if strings.Contains(key, name[i:i+2]) {
				shared++
			}
		}
		return 1000 * shared / (len(name) + len(key))
	}
	return slices.MaxFunc(names, func(a, b string) int { return score(a) - score(b) })
}
