package cpupool

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// ParseFacts reads pools from the content of the file called name, which
// may be JSON or YAML in any of these forms:
//
//   - REC's allocation fact: {"platform": {"set": [0, 1], "list": "0-1"}}
//   - that fact as "ansible -m setup" prints it
//   - the short form: {"platform": "0-1", "default": "2-7"}
//   - a CPU-Pooler poolconfig, whose exclusive pools take their CPUs' siblings in t
//
// It reports every fault, and returns the pools that it could read.
func ParseFacts(name string, data []byte, t *Topology) (Pools, finding.List) {
	const remedy = `Correct the file. Its simplest form is {"platform": "0-1", "default": "2-7"}.`
	entries, pooler, err := poolEntries(data)
	if err != nil {
		return nil, finding.List{finding.Error("facts-invalid", name+": "+err.Error(), remedy)}
	}
	var pools Pools
	var faults finding.List
	seen := names{}
	for _, e := range entries {
		pool, err := parsePool(e, seen)
		if err != nil {
			f := finding.From(err, "facts-invalid", remedy)
			f.Message = fmt.Sprintf("%s: line %d: %s", name, e.Key.Line, f.Message)
			faults = append(faults, f)
			continue
		}
		if pooler {
			pool = asPoolerPool(pool, t)
		}
		pools = append(pools, pool)
	}
	return pools, faults
}

// A host's name has no quote, so ansibleHeading never matches in a JSON string.
var ansibleHeading = regexp.MustCompile(`(?m)^[^\s"]+ \| SUCCESS =>`)

// poolEntries tells the format from the content, and finds the pools in it.
func poolEntries(data []byte) (entries []yamldoc.Entry, pooler bool, err error) {
	text, err := yamldoc.Text(data)
	if err != nil {
		return nil, false, err
	}
	switch hosts := ansibleHeading.FindAllIndex(text, 2); len(hosts) {
	case 1:
		// Keep the line breaks, so that messages give the file's line numbers.
		breaks := strings.Repeat("\n", strings.Count(string(text[:hosts[0][0]]), "\n"))
		text = append([]byte(breaks), text[hosts[0][1]:]...)
	case 2:
		return nil, false, errors.New("it holds Ansible's output for more than one host")
	}
	docs, err := yamldoc.Parse(text)
	switch {
	case err != nil:
		return nil, false, err
	case len(docs) == 0:
		return nil, false, errors.New("the file is empty")
	case len(docs) > 1:
		return nil, false, fmt.Errorf("line %d: a second document starts, and only one is allowed", docs[1].Line)
	}
	top := docs[0]
	if facts := field(top, "ansiblefacts"); facts != nil {
		if top = field(field(facts, "ansiblelocal"), "cpuallocation"); top == nil {
			return nil, false, errors.New("the Ansible facts lack ansible_local.cpu_allocation")
		}
	} else if pools := field(top, "pools"); len(yamldoc.Entries(pools)) > 0 && field(pools, "set") == nil && field(pools, "list") == nil {
		top, pooler = pools, true
	}
	switch entries = yamldoc.Entries(top); {
	case len(entries) == 0:
		return nil, false, errors.New("it holds no pools: a mapping from pool names to CPUs is expected")
	case len(entries) > maxPools:
		return nil, false, errTooManyPools
	}
	return entries, pooler, nil
}

func field(mapping *yaml.Node, folded string) *yaml.Node {
	for _, e := range yamldoc.Entries(mapping) {
		if yamldoc.Fold(e.Key.Value) == folded {
			return e.Value
		}
	}
	return nil
}

func parsePool(e yamldoc.Entry, seen names) (Pool, error) {
	name, err := seen.add(e.Key.Value)
	if err != nil {
		return Pool{}, err
	}
	// The short form is a "list" without the key around it.
	spellings := []yamldoc.Entry{e}
	if e.Value.Kind == yaml.MappingNode {
		spellings = slices.DeleteFunc(yamldoc.Entries(e.Value), func(s yamldoc.Entry) bool {
			return !slices.Contains([]string{"set", "list", "cpus"}, yamldoc.Fold(s.Key.Value))
		})
	}
	spellings = slices.DeleteFunc(spellings, func(s yamldoc.Entry) bool { return yamldoc.IsNull(s.Value) })
	if len(spellings) == 0 || len(spellings) > 3 {
		return Pool{}, fmt.Errorf(`pool %q needs its CPUs, once, as "set", "list" or "cpus"`, name)
	}
	pool := Pool{Name: name, Role: RoleOf(name)}
	for i, s := range spellings {
		cpus, err := parseCPUs(s.Value)
		if err != nil {
			return Pool{}, fmt.Errorf("pool %q: %w", name, err)
		}
		if i > 0 && !cpus.Equals(pool.CPUs) {
			return Pool{}, finding.Error("set-list-mismatch",
				fmt.Sprintf("pool %q: %q has CPUs [%s] but %q has [%s]", name, spellings[0].Key.Value, pool.CPUs, s.Key.Value, cpus),
				"Make the two agree, or keep only one.")
		}
		pool.CPUs = cpus
	}
	if given := field(e.Value, "role"); given != nil {
		pool.Role, err = ParseRole(given.Value)
		if err != nil {
			return Pool{}, fmt.Errorf("pool %q: %w", name, err)
		}
	}
	return pool, nil
}

// parseCPUs reads a CPU list, or a sequence of ids and lists.
func parseCPUs(n *yaml.Node) (cpuset.CPUSet, error) {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	parts := make([]string, len(items))
	for i, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		if item.Kind != yaml.ScalarNode {
			return cpuset.New(), errors.New("CPUs must be a list such as 2-7, or a flat sequence of ids")
		}
		parts[i] = item.Value
	}
	return ParseList(strings.Join(parts, ","))
}

// asPoolerPool applies CPU-Pooler's rules, under which the start of the name
// gives the role.
func asPoolerPool(pool Pool, t *Topology) Pool {
	switch name := strings.ToLower(pool.Name); {
	case strings.HasPrefix(name, "exclusive"):
		pool.Role, pool.CPUs = RoleExclusive, t.wholeCores(pool.CPUs)
	case strings.HasPrefix(name, "shared"):
		pool.Role = RoleShared
	default:
		pool.Role = RoleDefault
	}
	return pool
}
