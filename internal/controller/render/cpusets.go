package render

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// chartConf is the chart's key "conf", with its overrides. The chart makes a DaemonSet for each.
type chartConf struct {
	Overrides struct {
		Compute struct {
			Hosts  []hostOverride  `json:"hosts,omitempty"`
			Labels []groupOverride `json:"labels,omitempty"`
		} `json:"nova_compute"`
	} `json:"overrides"`
}

type hostOverride struct {
	// Name is what the chart matches against the label kubernetes.io/hostname.
	Name string   `json:"name"`
	Conf hostConf `json:"conf"`
}

type groupOverride struct {
	Label struct {
		Key    string   `json:"key"`
		Values []string `json:"values"`
	} `json:"label"`
	Conf hostConf `json:"conf"`
}

type hostConf struct {
	Nova struct {
		Default defaultSection `json:"DEFAULT,omitzero"`
		Compute computeSection `json:"compute"`
	} `json:"nova"`
}

// grouped gives hosts that have the same settings one override.
func grouped(hosts []hostOverride) *chartConf {
	names := map[string][]string{}
	for _, host := range hosts {
		names[fmt.Sprint(host.Conf)] = append(names[fmt.Sprint(host.Conf)], host.Name)
	}
	var conf chartConf
	all := &conf.Overrides.Compute
	for _, host := range hosts {
		switch alike := names[fmt.Sprint(host.Conf)]; {
		case len(alike) == 1:
			all.Hosts = append(all.Hosts, host)
		case alike[0] == host.Name:
			group := groupOverride{Conf: host.Conf}
			group.Label.Key, group.Label.Values = corev1.LabelHostname, alike
			all.Labels = append(all.Labels, group)
		}
	}
	return &conf
}

// computeSection has an empty set too, so that no value for all hosts shows through.
type computeSection struct {
	Dedicated string `json:"cpu_dedicated_set"`
	Shared    string `json:"cpu_shared_set"`
}

// hostOverrides returns the CPU sets of each Node that has any, and with withMemory its
// memory settings.
func (r Renderer) hostOverrides(withMemory bool) (*chartConf, error) {
	var (
		hosts   []hostOverride
		without []string
		named   = map[string]string{}
	)
	for _, node := range r.Snapshot.Fleet.Nodes() {
		cpus := node.CPUs
		if node.Withdrawn {
			cpus = handover.None()
			r.Warn(fmt.Sprintf("Node %q has no CPU left for Nova, so its override keeps nova-compute from starting", node.Name))
		} else if !node.HasCPUs() {
			without = append(without, node.Name)
			continue
		}
		host := hostOverride{Name: node.Labels[corev1.LabelHostname]}
		if host.Name == "" {
			return nil, fmt.Errorf("the Node %q lacks the label %s, by which the chart finds a host; save the Nodes with all their labels", node.Name, corev1.LabelHostname)
		}
		if other, taken := named[host.Name]; taken {
			return nil, fmt.Errorf("the Nodes %q and %q have the same label %s, so the chart cannot tell them apart; correct that label", other, node.Name, corev1.LabelHostname)
		}
		named[host.Name] = node.Name
		host.Conf.Nova.Compute = computeSection{cpus.Dedicated, cpus.Shared}
		if withMemory && node.SplitsMemory() {
			host.Conf.Nova.Default = defaultSectionOf(node.Memory)
		}
		hosts = append(hosts, host)
	}
	if len(named) == 0 {
		return nil, errors.New("no Node has CPU sets for Nova; save the Nodes while their agents run, and do not only observe")
	}
	if len(without) > 0 {
		r.Warn("these Nodes have no CPU sets, so a nova-compute there would offer every CPU: " + workload.Names(without))
	}
	return grouped(hosts), nil
}
