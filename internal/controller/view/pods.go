package view

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// podIndex holds the pods of one namespace.
type podIndex struct {
	mu   sync.Mutex
	pods map[string]*podinfo.Pod
	// asked has the selectors whose Nodes have been asked for since a pass was last called
	// for. A change may be waiting for such pods to leave a Node, whoever's pods they are.
	asked map[string]labels.Selector
}

func newPodIndex() *podIndex {
	return &podIndex{pods: map[string]*podinfo.Pod{}, asked: map[string]labels.Selector{}}
}

// update returns the pod as it was and as it is, if those differ. A pod that has come or
// gone has only one of the two.
func (x *podIndex) update(pod *podinfo.Pod, exists bool) []*podinfo.Pod {
	x.mu.Lock()
	defer x.mu.Unlock()
	var versions []*podinfo.Pod
	if before, known := x.pods[pod.Name]; known {
		versions = append(versions, before)
	}
	delete(x.pods, pod.Name)
	if exists {
		x.pods[pod.Name], versions = pod, append(versions, pod)
	}
	if len(versions) == 2 && sameButForVersion(*versions[0], *versions[1]) {
		return nil
	}
	return versions
}

func sameButForVersion(a, b podinfo.Pod) bool {
	a.ResourceVersion = b.ResourceVersion
	return reflect.DeepEqual(a, b)
}

func (x *podIndex) get(name string) (*podinfo.Pod, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	pod, ok := x.pods[name]
	return pod, ok
}

func (x *podIndex) all() []*podinfo.Pod {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.AppendSeq(make([]*podinfo.Pod, 0, len(x.pods)), maps.Values(x.pods))
}

func (x *podIndex) nodesRunning(selector labels.Selector) sets.Set[string] {
	x.mu.Lock()
	x.asked[selector.String()] = selector
	x.mu.Unlock()
	return workload.NodesOf(x.all(), selector)
}

func (x *podIndex) wasAskedAbout(pod *podinfo.Pod) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, selector := range x.asked {
		if selector.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}

// forgetQuestions is for when a pass is due, which asks again what it still has to know.
func (x *podIndex) forgetQuestions() {
	x.mu.Lock()
	defer x.mu.Unlock()
	clear(x.asked)
}

// matters reports whether a pass can depend on the pod.
func (v *View) matters(ctx context.Context, s *scope, pod *podinfo.Pod) bool {
	if workload.IsCompute(pod) || handover.IsWired(pod.Spec) || s.pods.wasAskedAbout(pod) {
		return true
	}
	policies, err := v.Policies(ctx, pod.Namespace)
	return err != nil || slices.ContainsFunc(policies, func(p v1alpha1.NovaWorkloadPolicy) bool { return workload.ReachesPod(p.Spec.Pools, pod) })
}
