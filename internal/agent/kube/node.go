package kube

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Patch is a JSON merge patch of a Node, in which nil removes a key.
type Patch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
		// Taints replace the whole list.
		Taints *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec,omitzero"`

	node *corev1.Node
}

// NewPatch starts a patch that holds only what differs from node.
func NewPatch(node *corev1.Node) Patch {
	p := Patch{node: node}
	p.Metadata.Annotations, p.Metadata.Labels = map[string]*string{}, map[string]*string{}
	return p
}

// Annotate sets an annotation; "" removes it.
func (p *Patch) Annotate(key, value string) {
	set(p.Metadata.Annotations, p.node.Annotations, key, value)
}

// Label sets a label; "" removes it.
func (p *Patch) Label(key, value string) { set(p.Metadata.Labels, p.node.Labels, key, value) }

func set(patch map[string]*string, current map[string]string, key, value string) {
	switch have, present := current[key]; {
	case value == "" && present:
		patch[key] = nil
	case value != have:
		patch[key] = &value
	}
}

// IfUnchanged makes the patch fail if the Node has changed since it was read.
func (p *Patch) IfUnchanged() { p.Metadata.ResourceVersion = p.node.ResourceVersion }

// Taint keeps new pods off the Node, unless they tolerate the key.
func (p *Patch) Taint(key string) {
	if !HasTaint(p.node, key) {
		p.IfUnchanged()
		p.Spec.Taints = new(append(slices.Clone(p.node.Spec.Taints), corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}))
	}
}

// Untaint removes the taints with a key.
func (p *Patch) Untaint(key string) {
	if HasTaint(p.node, key) {
		p.IfUnchanged()
		p.Spec.Taints = new(slices.DeleteFunc(slices.Clone(p.node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == key }))
	}
}

// HasTaint reports whether there is a Node, and it has a taint with the key.
func HasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

// Cordon keeps new pods off the Node, and marks that as the agent's doing. Anyone
// else's cordon stays theirs.
func (p *Patch) Cordon() {
	if !p.node.Spec.Unschedulable {
		p.IfUnchanged()
		p.Spec.Unschedulable = new(true)
		p.Annotate(nodeapi.CordonAnnotation, "true")
	}
}

// HasOurCordon reports whether there is a Node, and the agent has cordoned it.
func HasOurCordon(node *corev1.Node) bool {
	return node != nil && metav1.HasAnnotation(node.ObjectMeta, nodeapi.CordonAnnotation)
}

// IsEmpty reports whether the patch would change nothing.
func (p *Patch) IsEmpty() bool {
	return len(p.Metadata.Annotations)+len(p.Metadata.Labels) == 0 && p.Spec.Unschedulable == nil && p.Spec.Taints == nil
}

// Allocatable returns the Node's allocatable CPU.
func Allocatable(node *corev1.Node) cpupool.Millicores {
	return cpupool.Millicores(node.Status.Allocatable.Cpu().MilliValue())
}

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// IsReady reports whether there is a Node, and it is Ready.
func IsReady(node *corev1.Node) bool {
	return node != nil && readyCondition(node).Status == corev1.ConditionTrue
}

// IsSilent reports whether the control plane has stopped hearing from the Node's kubelet.
func IsSilent(node *corev1.Node) bool { return readyCondition(node).Status == corev1.ConditionUnknown }

// ReadySince returns when the Node last became Ready, by the node's clock.
func ReadySince(node *corev1.Node) time.Time { return readyCondition(node).LastTransitionTime.Time }

// LastReport returns when kubelet last reported the Node's readiness, by the node's clock.
func LastReport(node *corev1.Node) time.Time { return readyCondition(node).LastHeartbeatTime.Time }

// IsCurrent reports whether the Node's status comes from the kubelet that
// started at this time of this boot, and not from one before it. Both times
// come from the node's clock. With a zero time, any status counts.
func IsCurrent(node *corev1.Node, bootID string, started time.Time) bool {
	if node == nil {
		return false
	}
	if _, reported := node.Status.Allocatable[corev1.ResourceCPU]; !reported || started.IsZero() {
		return reported
	}
	return node.Status.NodeInfo.BootID == bootID && !LastReport(node).Before(started.Truncate(time.Second))
}

// WithheldMemory returns the bytes of ordinary memory that kubelet keeps from pods, and
// whether the Node, which may be nil, shows that.
func WithheldMemory(node *corev1.Node) (ram.Bytes, bool) {
	if node == nil || node.Status.Allocatable.Memory().IsZero() {
		return 0, false
	}
	withheld := ram.Of(node.Status.Capacity.Memory()) - ram.Of(node.Status.Allocatable.Memory())
	for name, amount := range node.Status.Capacity {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			withheld -= ram.Of(&amount)
		}
	}
	return withheld, withheld >= 0
}
