package render

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

type chartValues struct {
	Conf *chartConf `json:"conf,omitempty"`
	Pod  struct {
		PriorityClassName map[string]string `json:"priorityClassName,omitempty"`
		RuntimeClassName  map[string]string `json:"runtimeClassName,omitempty"`
	} `json:"pod"`
}

// Values returns the policy's classes as values for the Nova chart. It asks
// the same function as Render, about a stand-in for each of the chart's
// workloads, so that the two cannot disagree. The hosts' CPU sets have to be asked
// for, because the chart replaces every nova-compute pod when it first gets them.
func (r Renderer) Values(withCPUSets bool) ([]byte, error) {
	if !r.Policies.ActsIn(r.Namespace) {
		return nil, fmt.Errorf("no policy is for the namespace %q; leave out --namespace, or name the policy's", r.Namespace)
	}
	p, err := r.Policies.For(r.Namespace)
	if err != nil {
		return nil, err
	}
	if left := beyondValues(p); len(left) > 0 {
		r.Warn("the chart has no values for " + strings.Join(left, ", ") + "; use render or the controller for those")
	}
	p.Tolerations = nil // Their warnings would be noise here.
	var values chartValues
	if withCPUSets {
		values.Conf, err = r.hostOverrides(p.WantsMemory())
		if err != nil {
			return nil, err
		}
	} else if p.NovaCPUSets {
		r.Warn("the CPU sets are left to the controller; to run Nova without it, add --cpu-sets")
	}
	values.Pod.PriorityClassName, values.Pod.RuntimeClassName = map[string]string{}, map[string]string{}
	for _, key := range policy.Keys() {
		result := workload.Mutate(standIn(key), p, workload.Cluster{Fleet: r.Snapshot.Fleet})
		for _, text := range result.Warnings {
			r.Warn(fmt.Sprintf("%s: %s", key.Name, text))
		}
		spec := result.Workload.Template.Spec
		if spec.PriorityClassName != "" {
			values.Pod.PriorityClassName[key.Name] = spec.PriorityClassName
		}
		if spec.RuntimeClassName != nil {
			values.Pod.RuntimeClassName[key.Name] = *spec.RuntimeClassName
		}
	}
	return yaml.Marshal(values)
}

func standIn(key policy.Key) workload.Workload {
	w := workload.Workload{Kind: workload.Kind(key.Kinds[0])}
	w.Template.Labels = map[string]string{
		"application": "nova", "app.kubernetes.io/name": "nova",
		"component": key.Component, "app.kubernetes.io/component": key.Component,
	}
	w.Template.Spec.HostNetwork = key.HostAccess
	return w
}

func beyondValues(p policy.Policy) []string {
	var left []string
	note := func(name string, used bool) {
		if used && !slices.Contains(left, name) {
			left = append(left, name)
		}
	}
	note("tolerations", len(p.Tolerations) > 0)
	note("operatorOverrides", len(p.OperatorOverrides) > 0)
	note("cloud", p.Cloud != nil)
	note("novaRestart", p.NovaRestart.IsAuto())
	for _, rule := range p.Pools {
		note("tolerateTaints", len(rule.TolerateTaints) > 0)
		note("requireNode", rule.RequireNode)
		note("workloads of other charts", rule.Selector != nil)
	}
	return left
}
