package report

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Imported is a layout that some nodes run with. The CPUs of a counted pool are left out if they differ among them.
type Imported struct {
	Nodes []string            `json:"nodes,omitempty"`
	Pools []nodeapi.FoundPool `json:"pools"`
}

// Imports are layouts that one config cannot ask for in the same words.
type Imports []Imported

// Add puts a node to its layout.
func (all *Imports) Add(node string, pools []nodeapi.FoundPool) {
	i := slices.IndexFunc(*all, func(other Imported) bool { return slices.EqualFunc(other.Pools, pools, isAskedAlike) })
	if i < 0 {
		*all = append(*all, Imported{[]string{node}, slices.Clone(pools)})
		return
	}
	same := &(*all)[i]
	same.Nodes = append(same.Nodes, node)
	for j, pool := range pools {
		if same.Pools[j].CPUs != pool.CPUs {
			same.Pools[j].CPUs = ""
		}
	}
}

func isAskedAlike(a, b nodeapi.FoundPool) bool {
	isListed := a.Cores == 0 && !a.IsRest
	return a.Name == b.Name && a.Cores == b.Cores && a.PerMachine == b.PerMachine && a.IsRest == b.IsRest && (!isListed || a.CPUs == b.CPUs)
}

// Doubts returns what a node has said against its own pools.
func Doubts(prefix string, found nodeapi.Found) finding.List {
	var all finding.List
	for _, conflict := range found.Conflicts {
		all = append(all, code.SourcesDisagree.Error(prefix+conflict, "Mend one of the two, and import again. The config goes by the running threads first, and then by Nova's sets."))
	}
	if found.Unseen != "" {
		all = append(all, code.TasksUnknown.Warning(prefix+"the pools are only what could be seen: "+found.Unseen, "Run import as root on the node itself, or check the pools by hand."))
	}
	return all
}

// NodeConfig returns the config for one node.
func NodeConfig(pools []nodeapi.FoundPool) ([]byte, error) {
	return encode(mapping(text("pools"), poolsNode(pools)))
}

// FleetConfig returns a config with a profile for each layout. It has no pools of its own, which a node that joins later would take.
func FleetConfig(all Imports) ([]byte, error) {
	profiles := mapping()
	for i, one := range all {
		nodes := &yaml.Node{Kind: yaml.SequenceNode}
		for _, name := range one.Nodes {
			nodes.Content = append(nodes.Content, text(name))
		}
		profiles.Content = append(profiles.Content, text(fmt.Sprint("layout-", i+1)), mapping(text("pools"), poolsNode(one.Pools), text("nodes"), nodes))
	}
	return encode(mapping(text("profiles"), profiles))
}

func poolsNode(pools []nodeapi.FoundPool) *yaml.Node {
	all := mapping()
	for _, pool := range pools {
		value, comment := text(pool.CPUs), pool.Source
		switch {
		case pool.IsRest:
			value = text("rest")
		case pool.Cores > 0:
			value = mapping(text("cores"), &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.Itoa(pool.Cores)})
			value.Style = yaml.FlowStyle
			if pool.PerMachine {
				value.Content = append(value.Content, text("per"), text("machine"))
			}
		}
		if pool.CPUs != "" && value.Value != pool.CPUs {
			comment = fmt.Sprintf("now %s: %s", cut(pool.CPUs, 60), comment)
		}
		value.LineComment = "# " + cut(comment, 300)
		all.Content = append(all.Content, text(pool.Name), value)
	}
	return all
}

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

func encode(top *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(top)
	return out.Bytes(), err
}
