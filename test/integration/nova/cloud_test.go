//go:build integration

package nova_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

const (
	cloudSecret = name + "-cloud"
	// unattended is the spec of a policy that has the controller do all that it can.
	unattended = "novaCPUSets: true, novaRestart: Auto, cloud: {secretName: " + cloudSecret + "}"
)

// grantCloud does what docs/nova.md asks for before a policy may be unattended.
func (n *space) grantCloud(t *testing.T, cloud *novalab.Cloud) {
	t.Helper()
	check(t, n.client.Create(t.Context(), &corev1.Secret{ObjectMeta: n.meta(cloudSecret), StringData: map[string]string{"clouds.yaml": cloud.CloudsYAML()}}))
	n.apply(t, n.example(t, "unattended.yaml"))
}

// awaitCloud waits for the reason of the condition CloudReachable, and for parts of its message.
func (n *space) awaitCloud(t *testing.T, reason string, parts ...string) {
	t.Helper()
	awaitText(t, "the cloud's condition", reason, parts, func() (string, string) {
		c := meta.FindStatusCondition(n.policy(t).Status.Conditions, v1alpha1.ConditionCloudReachable)
		if c == nil {
			return "", ""
		}
		return c.Reason, c.Message
	})
}

func awaitText(t *testing.T, what, state string, parts []string, get func() (state, message string)) {
	t.Helper()
	want := fmt.Sprint(state, " ", parts)
	eventually(t, what, want, func() string {
		got, message := get()
		if got == state && !slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(message, p) }) {
			return want
		}
		return got + ": " + message
	})
}

// computeNode is a Node with a real nova-compute, for which the test plays the agent.
type computeNode struct {
	*novalab.Host
	space *space
	node  string
}

func (n *space) addNovaHost(t *testing.T, cloud *novalab.Cloud, node, host string, sets nodeapi.NovaCPUs) computeNode {
	t.Helper()
	c := computeNode{cloud.AddHost(t, novalab.HostOptions{Name: host, Node: fakenode.NewLiveHost(t, novalab.Machine())}), n, node}
	n.addNode(t, node, annotated(nodeapi.NovaAnnotation, nodeapi.Encode(sets)), func(o *corev1.Node) { o.Labels[corev1.LabelHostname] = node })
	n.runComputePods(t, node, c.Host)
	return c
}

func (c computeNode) annotate(t *testing.T, key, value string) {
	t.Helper()
	var node corev1.Node
	check(t, c.space.client.Get(t.Context(), client.ObjectKey{Name: c.node}, &node))
	changed := node.DeepCopy()
	changed.Annotations[key] = value
	check(t, c.space.client.Patch(t.Context(), changed, client.MergeFrom(&node)))
}

func (c computeNode) publishSets(t *testing.T, sets nodeapi.NovaCPUs) {
	t.Helper()
	c.annotate(t, nodeapi.NovaAnnotation, nodeapi.Encode(sets))
}

func (c computeNode) publish(t *testing.T, h nodeapi.Handover) {
	t.Helper()
	c.annotate(t, nodeapi.StatusAnnotation, nodeapi.Encode(nodeapi.Report{Status: nodeapi.Status{State: nodeapi.Pending}, Handover: h}))
}

// step publishes a step of the story's handover, which has the story's name as its ID.
func (c computeNode) step(t *testing.T, step nodeapi.HandoverStep) {
	t.Helper()
	c.publish(t, nodeapi.Handover{ID: t.Name(), Step: step, Since: time.Now()})
}

func (c computeNode) askToRestart(t *testing.T, pod types.UID) {
	t.Helper()
	c.publish(t, nodeapi.Handover{ID: t.Name(), Step: nodeapi.StepRestart, RestartPod: string(pod)})
}

// finish ends the handover as an agent does.
func (c computeNode) finish(t *testing.T) {
	t.Helper()
	c.step(t, nodeapi.StepEnable)
	c.awaitAnswer(t, nodeapi.ServiceReleased)
	c.publish(t, nodeapi.Handover{})
}

// pod returns the Node's active nova-compute pod, or the zero one.
func (c computeNode) pod(t *testing.T) corev1.Pod {
	t.Helper()
	var list corev1.PodList
	check(t, c.space.client.List(t.Context(), &list, client.InNamespace(c.space.namespace),
		client.MatchingLabels{"component": "compute"}, client.MatchingFields{"spec.nodeName": c.node}))
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			return pod
		}
	}
	return corev1.Pod{}
}

func (c computeNode) answer(t *testing.T) nodeapi.Answer {
	t.Helper()
	answer, _ := nodeapi.ParseAnswer(c.pod(t).Annotations)
	return answer
}

// awaitAnswer waits for an answer to the story's handover.
func (c computeNode) awaitAnswer(t *testing.T, state nodeapi.ServiceState, parts ...string) {
	t.Helper()
	awaitText(t, "the answer to "+c.node, t.Name()+" "+string(state), parts, func() (string, string) {
		answer := c.answer(t)
		return answer.ID + " " + string(answer.Service), answer.Message
	})
}

func (c computeNode) awaitRunning(t *testing.T, want nodeapi.NovaCPUs) {
	t.Helper()
	eventually(t, "the sets of Nova on "+c.node, want, func() nodeapi.NovaCPUs {
		sets, _ := c.Sets()
		return nodeapi.NovaCPUs{Dedicated: sets.Dedicated.String(), Shared: sets.Shared.String()}
	})
}

func (c computeNode) service(t *testing.T) novalab.Service {
	t.Helper()
	service, err := c.Service(t.Context())
	check(t, err)
	return service
}

func (c computeNode) awaitEnabled(t *testing.T) {
	t.Helper()
	eventually(t, "service disabled on "+c.node, false, func() bool { return c.service(t).IsDisabled })
}

func (c computeNode) totals(t *testing.T) novalab.Totals {
	t.Helper()
	totals, err := c.Totals(t.Context())
	check(t, err)
	return totals
}
