package responder

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// snapshot is one look at a namespace.
type snapshot struct {
	namespace string
	uid       types.UID
	offer     handover.Offer
	fleet     fleet.Fleet
	// pods holds the active wired pods by Node.
	pods       map[string][]*podinfo.Pod
	daemonSets []appsv1.DaemonSet
}

func (r *Responder) observe(ctx context.Context, namespace string) (snapshot, error) {
	uid, err := r.view.NamespaceUID(namespace)
	if err != nil {
		return snapshot{}, err
	}
	policies, err := r.view.Policies(ctx, namespace)
	if err != nil {
		return snapshot{}, err
	}
	pods, err := r.view.Pods(ctx, namespace)
	if err != nil {
		return snapshot{}, err
	}
	daemonSets, err := r.view.DaemonSets(ctx, namespace)
	if err != nil {
		return snapshot{}, err
	}
	byNode := map[string][]*podinfo.Pod{}
	for _, pod := range pods {
		if pod.Node != "" && handover.IsWired(pod.Spec) && pod.IsActive() {
			byNode[pod.Node] = append(byNode[pod.Node], pod)
		}
	}
	return snapshot{namespace, uid, handover.OfferOf(policies), r.view.Fleet(), byNode, daemonSets}, nil
}

// askers returns the Nodes that wait for news from OpenStack. A Node without a pod here is
// not among them: it could not be answered, and may belong to another namespace's cloud.
func (s snapshot) askers() []fleet.Node {
	var nodes []fleet.Node
	for _, node := range s.fleet.HandingOver() {
		if s.asks(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (s snapshot) asks(node fleet.Node) bool {
	return s.offer.Cloud != nil && node.Handover.ID != "" && len(s.pods[node.Name]) > 0
}

// cloud returns the policy's cloud or else, for lifting a disable, the one that it had.
func (s snapshot) cloud() (v1alpha1.Cloud, bool) {
	if s.offer.Cloud != nil {
		return *s.offer.Cloud, true
	}
	return s.notedCloud()
}

// ownerOf returns the DaemonSet of a pod, or nil.
func (s snapshot) ownerOf(pod *podinfo.Pod) *appsv1.DaemonSet {
	i := slices.IndexFunc(s.daemonSets, func(ds appsv1.DaemonSet) bool { return metav1.IsControlledBy(pod, &ds) })
	if i < 0 {
		return nil
	}
	return &s.daemonSets[i]
}
