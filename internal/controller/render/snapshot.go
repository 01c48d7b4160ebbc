package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// Snapshot is a saved view of a cluster: its Nodes, and perhaps its pods.
type Snapshot struct {
	Fleet fleet.Fleet
	pods  []*podinfo.Pod
}

func (s Snapshot) cluster(namespace string) workload.Cluster {
	return workload.Cluster{Fleet: s.Fleet, NodesRunning: func(selector labels.Selector) (sets.Set[string], error) {
		return workload.NodesOf(slices.DeleteFunc(slices.Clone(s.pods), func(pod *podinfo.Pod) bool {
			return namespace != "" && pod.Namespace != namespace
		}), selector), nil
	}}
}

// mayLose returns the Nodes that a DaemonSet selected and no longer does. With
// pods in the snapshot there is no need to guess.
func (s Snapshot) mayLose(before, after workload.Workload) []string {
	if len(s.pods) > 0 || before.Kind != workload.DaemonSet || !slices.Contains(workload.Differences(before.Template.Spec, after.Template.Spec), "affinity") {
		return nil
	}
	was := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: before.Template.Spec})
	is := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: after.Template.Spec})
	var names []string
	for _, n := range s.Fleet.Nodes() {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
		// A term that does not parse matches nothing, for the scheduler too.
		selected, _ := was.Match(node)
		if still, _ := is.Match(node); selected && !still {
			names = append(names, n.Name)
		}
	}
	return names
}
