package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kjson "sigs.k8s.io/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/yamltree"
)

// Snapshot is a saved view of a cluster: its Nodes, and perhaps its pods.
type Snapshot struct {
	Fleet fleet.Fleet
	pods  []*corev1.Pod
}

// saved has the fields that matter of a Node, a Pod, or a list of them.
type saved struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Taints   []corev1.Taint `json:"taints"`
		NodeName string         `json:"nodeName"`
	} `json:"spec"`
	Status struct {
		Phase corev1.PodPhase `json:"phase"`
	} `json:"status"`
	Items []saved `json:"items"`
}

// ReadSnapshot reads the output of kubectl get nodes, or nodes,pods, as YAML or JSON.
func ReadSnapshot(r io.Reader) (Snapshot, error) {
	docs, err := yamltree.Read(r, maxInputSize)
	if err != nil {
		return Snapshot{}, err
	}
	var (
		nodes []fleet.Node
		pods  []*corev1.Pod
	)
	for _, doc := range docs {
		list, err := decodeSaved(doc)
		if err != nil {
			return Snapshot{}, err
		}
		for _, o := range append(list.Items, list) {
			meta := metav1.ObjectMeta{Name: o.Metadata.Name, Namespace: o.Metadata.Namespace, Labels: o.Metadata.Labels, Annotations: o.Metadata.Annotations}
			switch {
			// The API's own lists leave the kind off their items.
			case o.Kind == "Node" || o.Kind == "" && list.Kind == "NodeList":
				if meta.Name == "" {
					return Snapshot{}, errors.New("a Node has no metadata.name; save the file again with kubectl get nodes -o yaml")
				}
				nodes = append(nodes, fleet.Parse(&corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{Taints: o.Spec.Taints}}))
			case o.Kind == "Pod":
				pods = append(pods, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: o.Spec.NodeName}, Status: corev1.PodStatus{Phase: o.Status.Phase}})
			}
		}
	}
	if len(nodes) == 0 {
		return Snapshot{}, errors.New("holds no Node; give the output of kubectl get nodes -o yaml")
	}
	return Snapshot{Fleet: fleet.New(nodes), pods: pods}, nil
}

func decodeSaved(doc yamltree.Document) (saved, error) {
	data := doc.Body
	// A large fleet in JSON is spared the YAML tree, which is many times its size.
	if !json.Valid(data) {
		root, err := doc.Parse(yamltree.RefuseDuplicates)
		if err != nil {
			return saved{}, err
		}
		data = yamltree.JSON(root)
	}
	var s saved
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &s); err != nil {
		return saved{}, fmt.Errorf("not the output of kubectl get nodes -o yaml: %w", yamltree.Explain(err))
	}
	return s, nil
}

func (s Snapshot) cluster(namespace string) workload.Cluster {
	return workload.Cluster{Fleet: s.Fleet, NodesRunning: func(selector labels.Selector) (sets.Set[string], error) {
		return workload.NodesOf(slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool {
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
