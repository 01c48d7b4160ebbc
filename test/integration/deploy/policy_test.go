//go:build integration

package deploy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const allowed = ""

func connect(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(t, err)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	check(t, err)
	return client
}

// verdict wants a request allowed, or denied by the policy with this message.
func verdict(t *testing.T, request string, err error, want string) {
	t.Helper()
	if want == allowed && err != nil || want != allowed && (!apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want)) {
		t.Errorf("%s: got %v, want %q", request, err, want)
	}
}

func patchNode(t *testing.T, as kubernetes.Interface, node, patch string) error {
	_, err := as.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func annotate(key, value string) string {
	return fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, value)
}

func (c cluster) testPolicy(t *testing.T) {
	c.addNode(t, "mine", "127.0.0.1")
	c.addNode(t, "other", "127.0.0.1")
	pod, unbound := connect(t, c.podKubeconfig(t, "mine")), connect(t, c.ServiceAccountKubeconfig(t, agent, agent))
	status := annotate(nodeapi.StatusAnnotation, `"{}"`)
	eventually(t, func() error {
		if !apierrors.IsInvalid(patchNode(t, unbound, "other", "{}")) {
			return errors.New("the policy is not in force")
		}
		return nil
	})
	verdict(t, "a token of no pod", patchNode(t, unbound, "mine", status), "bound to a pod")
	verdict(t, "another Node", patchNode(t, pod, "other", status), "only its own Node")

	t.Run("Node", func(t *testing.T) { c.testNodeRules(t, pod) })
	t.Run("Leases", func(t *testing.T) { c.testLeaseRules(t, pod) })
	t.Run("Events", func(t *testing.T) {
		for node, want := range map[string]string{"mine": allowed, "other": "only about its own Node"} {
			_, err := pod.CoreV1().Events("default").Create(t.Context(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: node}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: node},
			}, metav1.CreateOptions{})
			verdict(t, node, err, want)
		}
	})
	t.Run("RBAC", func(t *testing.T) {
		_, secrets := pod.CoreV1().Secrets(agent).List(t.Context(), metav1.ListOptions{})
		_, heartbeats := pod.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(t.Context(), metav1.ListOptions{})
		_, nodeStatus := pod.CoreV1().Nodes().PatchStatus(t.Context(), "mine", []byte("{}"))
		_, pods := pod.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		for _, err := range []error{
			pods, secrets, heartbeats, nodeStatus,
			pod.CoreV1().Nodes().Delete(t.Context(), "mine", metav1.DeleteOptions{}),
			pod.CoreV1().ConfigMaps(agent).Delete(t.Context(), agent, metav1.DeleteOptions{}),
		} {
			if !apierrors.IsForbidden(err) {
				t.Errorf("got %v, want Forbidden", err)
			}
		}
	})
	t.Run("types", func(t *testing.T) {
		c.Kubectl(t, "", "wait", "--for=jsonpath={.status.observedGeneration}=1", "validatingadmissionpolicy/"+agent)
		equal(t, "warnings", c.Kubectl(t, "", "get", "validatingadmissionpolicy", agent, "-o", "jsonpath={.status.typeChecking.expressionWarnings}"), "")
	})
}

func (c cluster) testNodeRules(t *testing.T, pod kubernetes.Interface) {
	cordon := func(on bool, mark string) string {
		return fmt.Sprintf(`{"spec": {"unschedulable": %t}, "metadata": {"annotations": {%q: %s}}}`, on, nodeapi.CordonAnnotation, mark)
	}
	label := func(key, value string) string { return fmt.Sprintf(`{"metadata": {"labels": {%q: %s}}}`, key, value) }
	const foreign, joining, changing = "example.com/anything:NoExecute", nodeapi.JoiningTaint + ":NoSchedule", nodeapi.ChangingTaint + ":NoSchedule"
	taints := func(all ...string) string {
		for i, taint := range all {
			key, effect, _ := strings.Cut(taint, ":")
			all[i] = fmt.Sprintf(`{"key": %q, "effect": %q}`, key, effect)
		}
		return `{"spec": {"taints": [` + strings.Join(all, ",") + `]}}`
	}
	operator := c.Client()
	// Each row finds the Node as the rows before it have left it.
	for _, row := range []struct {
		as          kubernetes.Interface
		patch, want string
	}{
		{pod, annotate(nodeapi.PoolsAnnotation, `"{}"`), allowed},
		{pod, annotate(nodeapi.ReservationAnnotation, `"{}"`), allowed},
		{pod, annotate(nodeapi.StatusAnnotation, `"{}"`), allowed},
		{pod, annotate(nodeapi.NovaAnnotation, `"{}"`), allowed},
		{pod, annotate(nodeapi.NovaAnnotation, "null"), allowed},
		{pod, annotate(nodeapi.RetryAnnotation, `"1"`), "own annotations"},
		{pod, annotate("example.com/note", `""`), "own annotations"},
		{operator, annotate(nodeapi.PauseAnnotation, `"true"`), allowed},
		{pod, annotate(nodeapi.PauseAnnotation, `"false"`), "own annotations"},
		{pod, annotate(nodeapi.PauseAnnotation, "null"), "own annotations"},

		{pod, label(nodeapi.PoolLabel("vm"), `"true"`), allowed},
		{pod, label(nodeapi.PoolLabel("vm"), "null"), allowed},
		{pod, label("node-role.kubernetes.io/control-plane", `""`), "pool labels"},
		{pod, `{"metadata": {"labels": null}}`, "pool labels"},

		{pod, annotate(nodeapi.AllowAnnotation, `"{}"`), "own annotations"},
		{operator, annotate(nodeapi.AllowAnnotation, `"{}"`), allowed},
		{pod, annotate(nodeapi.AllowAnnotation, `"{ }"`), "own annotations"},
		{pod, annotate(nodeapi.AllowAnnotation, "null"), allowed},

		{operator, taints(foreign, joining), allowed},
		{pod, taints(foreign, joining, changing), allowed},
		{pod, taints(foreign), allowed},
		{pod, taints(), "its own taint"},
		{pod, taints(foreign, joining), "its own taint"},
		{pod, taints(foreign, nodeapi.ChangingTaint+":NoExecute"), "its own taint"},
		{pod, taints(foreign, "example.com/more:NoSchedule"), "its own taint"},

		{pod, `{"spec": {"providerID": "x"}}`, "its taints and the cordon"},
		{pod, `{"metadata": {"finalizers": ["example.com/x"]}}`, "its taints and the cordon"},
		{pod, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "x"}]}}`, "its taints and the cordon"},

		{pod, cordon(true, "null"), "must mark its cordon"},
		{pod, cordon(false, `"true"`), "only a cordon that it makes"},
		{pod, cordon(true, `"true"`), allowed},
		{pod, cordon(false, "null"), allowed},
		// The operator lifts the agent's cordon, and the agent tidies up.
		{pod, cordon(true, `"true"`), allowed},
		{operator, cordon(false, `"true"`), allowed},
		{pod, cordon(false, "null"), allowed},
		// The operator's cordon can be neither lifted nor claimed, and hinders nothing else.
		{operator, cordon(true, "null"), allowed},
		{pod, cordon(false, "null"), "only a cordon that it marked"},
		{pod, cordon(true, `"true"`), "only a cordon that it makes"},
		{pod, annotate(nodeapi.StatusAnnotation, "null"), allowed},
	} {
		verdict(t, row.patch, patchNode(t, row.as, "mine", row.patch), row.want)
	}
}

func (c cluster) testLeaseRules(t *testing.T, pod kubernetes.Interface) {
	const slot = agent + "-slot-0"
	ctx, leases, operator := t.Context(), pod.CoordinationV1().Leases(agent), c.Client().CoordinationV1().Leases(agent)
	lease := func(name, holder string) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{nodeapi.SlotLabel: "true"}},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder},
		}
	}
	halted := func(holder string) *coordinationv1.Lease {
		l := lease(slot, holder)
		l.Annotations = map[string]string{nodeapi.HaltedAnnotation: "rolled back"}
		return l
	}
	for what, row := range map[string]struct {
		before, after *coordinationv1.Lease
		want          string
	}{
		"take a slot":             {nil, lease(slot, "mine"), allowed},
		"halt with it":            {lease(slot, "mine"), halted("mine"), allowed},
		"resume with it":          {halted("mine"), lease(slot, "mine"), allowed},
		"free it":                 {halted("mine"), nil, allowed},
		"replace a dead holder":   {lease(slot, "other"), lease(slot, "mine"), allowed},
		"take one for another":    {nil, lease(slot, "other"), "only for its own Node"},
		"free another's":          {lease(slot, "other"), nil, "only for its own Node"},
		"end another's halt":      {halted("other"), lease(slot, "mine"), "halted the rollout"},
		"create another Lease":    {nil, lease("leader", "mine"), "that are slots"},
		"take over another Lease": {lease("leader", "other"), lease("leader", "mine"), "that are slots"},
	} {
		var err error
		if row.before != nil {
			row.before, err = operator.Create(ctx, row.before, metav1.CreateOptions{})
			check(t, err)
		}
		switch {
		case row.before == nil:
			_, err = leases.Create(ctx, row.after, metav1.CreateOptions{})
		case row.after == nil:
			err = leases.Delete(ctx, row.before.Name, metav1.DeleteOptions{})
		default:
			row.after.ResourceVersion = row.before.ResourceVersion
			_, err = leases.Update(ctx, row.after, metav1.UpdateOptions{})
		}
		verdict(t, what, err, row.want)
		check(t, operator.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
}
