package workload

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// defaultPolicy is the controller's own, once an agent has published CPU sets.
func defaultPolicy(t *testing.T) *policy.Policy {
	p, err := policy.FromResource(policy.Default("openstack", v1alpha1.Spec{NovaCPUSets: true, Rollout: v1alpha1.Immediate}))
	same(t, "error", nil, err)
	return &p
}

func TestTheDefaultPolicyOnlyWiresNovaCompute(t *testing.T) {
	p, c := defaultPolicy(t), vmCluster()
	for _, w := range []Workload{nova(t, Job, "db-sync", ""), nova(t, CronJob, "cell-setup", ""), operator(t, "nova", "")} {
		same(t, w.Meta.Name, w, admit(t, &w, w, p, c))
	}
	compute := nova(t, DaemonSet, "compute", "")
	wired := admit(t, &compute, compute, p, c)
	same(t, "wired at once", true, handover.IsWired(&wired.Template.Spec))
	same(t, "from then on", wired, admit(t, &wired, wired, p, c))
}

func TestTheDefaultPolicyDoesNotHurryAnothersRemoval(t *testing.T) {
	c := vmCluster()
	for _, spec := range []string{
		"priorityClassName: {default: a}", "runtimeClassName: {default: a}", "tolerations: {default: [{key: a, operator: Exists}]}",
		"pools: [{role: vm, workloads: [nova_compute], requireNode: true}]", "pools: [{role: vm, workloads: [nova_compute], tolerateTaints: [compute]}]",
	} {
		w := nova(t, DaemonSet, "compute", "")
		stored := admit(t, nil, w, new(policyOf(t, "novaCPUSets: true, "+spec)), c)
		same(t, spec, stored, admit(t, &stored, stored, defaultPolicy(t), c))

		stored = admit(t, nil, w, new(policyOf(t, "rollout: Immediate, novaCPUSets: true, "+spec)), c)
		same(t, "at once: "+spec, admit(t, nil, w, defaultPolicy(t), c), admit(t, &stored, stored, defaultPolicy(t), c))
	}
}
