package render

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/yamltree"
)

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
// It holds the text of one object at a time.
func ReadSnapshot(r io.Reader) (Snapshot, error) {
	c := collector{nodes: map[string]fleet.Node{}, words: map[string]string{}}
	for part, err := range yamltree.Parts(r, maxInputSize) {
		if err != nil {
			return Snapshot{}, err
		}
		var list saved
		if err := kjson.UnmarshalCaseSensitivePreserveInts(part.JSON, &list); err != nil {
			return Snapshot{}, fmt.Errorf("not the output of kubectl get nodes -o yaml: %w", yamltree.Explain(err))
		}
		for _, item := range list.Items {
			c.add(item)
		}
		if part.Ends {
			c.endDocument(list)
		}
	}
	if _, unnamed := c.nodes[""]; unnamed {
		return Snapshot{}, errors.New("a Node has no metadata.name; save the file again with kubectl get nodes -o yaml")
	}
	if len(c.nodes) == 0 {
		return Snapshot{}, errors.New("holds no Node; give the output of kubectl get nodes -o yaml")
	}
	return Snapshot{Fleet: fleet.New(slices.Collect(maps.Values(c.nodes))), pods: c.pods}, nil
}

// collector keeps what a Snapshot needs of each saved object.
type collector struct {
	nodes map[string]fleet.Node
	pods  []*podinfo.Pod
	// kindless are items that are Nodes if their list turns out to be a NodeList. The API's
	// own lists leave the kind off their items, and sorted keys put the list's kind last.
	kindless []fleet.Node
	// words holds each key and value of a label once, since most Nodes have the same.
	words map[string]string
}

func (c *collector) add(o saved) {
	switch o.Kind {
	case "Node":
		c.nodes[o.Metadata.Name] = c.node(o)
	case "":
		c.kindless = append(c.kindless, c.node(o))
	case "Pod":
		meta := metav1.ObjectMeta{Name: o.Metadata.Name, Namespace: o.Metadata.Namespace, Labels: c.labels(o)}
		c.pods = append(c.pods, podinfo.Of(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: o.Spec.NodeName}, Status: corev1.PodStatus{Phase: o.Status.Phase}}))
	}
}

func (c *collector) endDocument(top saved) {
	if top.Kind == "NodeList" {
		for _, node := range c.kindless {
			c.nodes[node.Name] = node
		}
	}
	c.add(top)
	c.kindless = nil
}

func (c *collector) node(o saved) fleet.Node {
	meta := metav1.ObjectMeta{Name: o.Metadata.Name, Labels: c.labels(o), Annotations: o.Metadata.Annotations}
	return fleet.Parse(&corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{Taints: o.Spec.Taints}})
}

func (c *collector) labels(o saved) map[string]string {
	labels := make(map[string]string, len(o.Metadata.Labels))
	for key, value := range o.Metadata.Labels {
		labels[c.word(key)] = c.word(value)
	}
	return labels
}

func (c *collector) word(text string) string {
	if earlier, ok := c.words[text]; ok {
		return earlier
	}
	c.words[text] = text
	return text
}
