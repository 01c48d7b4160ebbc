// Package fleet is what the controller knows about Nodes. A Node writes its
// own annotations, so they are parsed within bounds and their text goes no
// further.
package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// maxAnnotation leaves room for 2,048 CPUs, each listed by itself.
const maxAnnotation = 16 << 10

// Roles lists the pool roles that a rule can follow.
func Roles() []string {
	return []string{"default", "platform", "exclusive", "shared", "dpdk", "pmd", "vm", "vm-shared", "other"}
}

// IsTransient reports whether Kubernetes itself adds and removes the taint as
// a Node's health changes.
func IsTransient(taintKey string) bool {
	return strings.HasPrefix(taintKey, "node.kubernetes.io/") || strings.HasPrefix(taintKey, "node.cloudprovider.kubernetes.io/")
}

// Node is one Node, as far as a policy can depend on it.
type Node struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// Roles are those of the Node's pools that have a CPU.
	Roles []string
	// CPUs are Nova's CPU sets, reprinted. They are zero if the Node has none.
	CPUs nodeapi.NovaCPUs
	// Memory is what Nova is to leave alone. It is zero if the Node does not split its memory.
	Memory nodeapi.NovaMemory
	// Withdrawn says that the agent has taken every CPU away from Nova, as
	// opposed to saying nothing.
	Withdrawn bool
	// Handover is the agent's word on a change of those settings, or zero.
	Handover nodeapi.Handover
	// Problem says why an annotation was ignored.
	Problem string
}

func lastingTaints(n *corev1.Node) []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range n.Spec.Taints {
		if !IsTransient(t.Key) {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
		}
	}
	return taints
}

// Parse reads a Node. An annotation with any fault counts as absent. A heartbeat, a change
// of health, or a new status of the agent with the same handover gives the same result.
func Parse(n *corev1.Node) Node {
	var problems []string
	report := func(key string, err error) {
		if err != nil {
			problems = append(problems, fmt.Sprintf("annotation %s is ignored: %v; check the agent on that Node", key, err))
		}
	}
	node := Node{Name: n.Name, Labels: n.Labels, Taints: lastingTaints(n), Handover: parseHandover(n.Annotations)}
	if text, ok := n.Annotations[nodeapi.PoolsAnnotation]; ok {
		roles, err := parseRoles(text)
		node.Roles = roles
		report(nodeapi.PoolsAnnotation, err)
	}
	if text, ok := n.Annotations[nodeapi.NovaAnnotation]; ok {
		settings, err := parseNova(text)
		node.CPUs, node.Memory = settings.NovaCPUs, settings.NovaMemory
		node.Withdrawn = err == nil && !node.HasCPUs()
		report(nodeapi.NovaAnnotation, err)
	}
	node.Problem = strings.Join(problems, "; ")
	return node
}

// HasLabel reports whether the scheduler sees a pool of the role on the Node.
func (n Node) HasLabel(role string) bool { return n.Labels[nodeapi.PoolLabel(role)] == "true" }

// PoolLabels returns those of the Node's labels that HasLabel looks for.
func (n Node) PoolLabels() map[string]string {
	labels := map[string]string{}
	for _, role := range Roles() {
		if n.HasLabel(role) {
			labels[nodeapi.PoolLabel(role)] = "true"
		}
	}
	return labels
}

// Sizes returns how many CPUs are in the Node's dedicated and shared sets.
func (n Node) Sizes() (dedicated, shared int) {
	// Parse has printed both lists, so they can be read.
	d, _ := cpupool.ParsePlainList(n.CPUs.Dedicated)
	s, _ := cpupool.ParsePlainList(n.CPUs.Shared)
	return d.Size(), s.Size()
}

// HasCPUs reports whether the Node has CPUs for Nova. With both sets empty,
// Nova would take every CPU of the host.
func (n Node) HasCPUs() bool { return n.CPUs != nodeapi.NovaCPUs{} }

// SplitsMemory reports whether the Node has memory settings for Nova.
func (n Node) SplitsMemory() bool { return n.Memory != nodeapi.NovaMemory{} }

func decode[T any](text string) (T, error) {
	var value T
	if len(text) > maxAnnotation {
		return value, fmt.Errorf("it is larger than %d KiB", maxAnnotation>>10)
	}
	// The decoder's errors quote the input.
	if kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), &value) != nil {
		return value, errors.New("it is not the JSON that the agent writes")
	}
	return value, nil
}

// errCPUList stands in for the parser's errors, which quote the input.
var errCPUList = errors.New("a CPU list is not of the form 0-3,8 with ids below 8192")

func parseRoles(text string) ([]string, error) {
	pools, err := decode[nodeapi.Pools](text)
	if err != nil {
		return nil, err
	}
	present := map[string]bool{}
	for _, pool := range pools {
		cpus, err := cpupool.ParsePlainList(pool.CPUs)
		if err != nil {
			return nil, errCPUList
		}
		present[pool.Role] = present[pool.Role] || !cpus.IsEmpty()
	}
	// A newer agent may know more roles. No rule can name them.
	return slices.DeleteFunc(Roles(), func(role string) bool { return !present[role] }), nil
}

func parseNova(text string) (nodeapi.NovaSettings, error) {
	settings, err := decode[nodeapi.NovaSettings](text)
	if err != nil {
		return nodeapi.NovaSettings{}, err
	}
	cpus, err := reprintCPUs(settings.NovaCPUs)
	if err != nil {
		return nodeapi.NovaSettings{}, err
	}
	if err := checkMemory(settings.NovaMemory); err != nil {
		return nodeapi.NovaSettings{}, err
	}
	return nodeapi.NovaSettings{NovaCPUs: cpus, NovaMemory: settings.NovaMemory}, nil
}

func reprintCPUs(sets nodeapi.NovaCPUs) (nodeapi.NovaCPUs, error) {
	dedicated, dedicatedErr := cpupool.ParsePlainList(sets.Dedicated)
	shared, sharedErr := cpupool.ParsePlainList(sets.Shared)
	if dedicatedErr != nil || sharedErr != nil {
		return nodeapi.NovaCPUs{}, errCPUList
	}
	if !dedicated.Intersection(shared).IsEmpty() {
		return nodeapi.NovaCPUs{}, errors.New("its two sets overlap, which Nova refuses")
	}
	return nodeapi.NovaCPUs{Dedicated: dedicated.String(), Shared: shared.String()}, nil
}
