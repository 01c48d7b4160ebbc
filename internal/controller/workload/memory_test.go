package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	withMemory = "novaCPUSets: true, novaMemory: true"
	// snippets is what the chart mounts on Nova's config directory.
	snippets = "containers: [{name: nova-compute, volumeMounts: [{name: snippets, mountPath: /etc/nova/nova.conf.d/}]}], " +
		"volumes: [{name: snippets, projected: {sources: [{secret: {name: keystone}}]}}]"
)

func TestTheMemoryFileJoinsTheChartsVolume(t *testing.T) {
	spec := Mutate(nova(t, DaemonSet, "compute", snippets), policyOf(t, withMemory), vmCluster()).Workload.Template.Spec
	same(t, "volumes and mounts", []int{1, 1}, []int{len(spec.Volumes), len(spec.Containers[0].VolumeMounts)})
	sources := spec.Volumes[0].Projected.Sources
	same(t, "files", []string{"keystone", nodeapi.NovaMemoryFile}, []string{sources[0].Secret.Name, sources[1].DownwardAPI.Items[0].Path})
	same(t, "init containers", []string{"nova-cpu-sets", "nova-memory"}, []string{spec.InitContainers[0].Name, spec.InitContainers[1].Name})
}

func TestMemoryIsWithheldWhereTheFileWouldNotWork(t *testing.T) {
	mounting := func(mount, volume string) string {
		return "containers: [{name: nova-compute, volumeMounts: [{name: v, " + mount + "}]}], volumes: [{name: v, " + volume + "}]"
	}
	const onDir = "mountPath: /etc/nova/nova.conf.d"
	for spec, want := range map[string]string{
		mounting(onDir, "secret: {}"):                   "no file can be added to the volume v",
		mounting(onDir+", subPath: a", "projected: {}"): "no file can be added to the volume v",
		mounting(onDir+"/a.conf", "secret: {}"):         "the mount on /etc/nova/nova.conf.d/a.conf is in the way",
		mounting("mountPath: /etc/nova", "secret: {}"):  "the mount on /etc/nova is in the way",
		mounting(onDir, "projected: {sources: [{downwardAPI: {items: [{path: "+nodeapi.NovaMemoryFile+"}]}}]}"): "already has a file",
		"containers: [{name: nova-compute, env: [{name: OS_DEFAULT__RESERVED_HOST_MEMORY_MB}]}]":                "already sets OS_DEFAULT__RESERVED_HOST_MEMORY_MB",
	} {
		w := nova(t, DaemonSet, "compute", spec)
		r := Mutate(w, policyOf(t, withMemory), vmCluster())
		wantNote(t, r.Withheld, want)
		same(t, want, Mutate(w, policyOf(t, "novaCPUSets: true"), vmCluster()).Workload, r.Workload)
	}
}

func TestMemoryWaitsForTheCPUSets(t *testing.T) {
	w := nova(t, DaemonSet, "compute", snippets)
	same(t, "with a Node that has no sets", w, Mutate(w, policyOf(t, withMemory), vmCluster("plain")).Workload)
}

func TestMemoryOutlivesThePolicyButNotItsOwnRemoval(t *testing.T) {
	w, c := nova(t, DaemonSet, "compute", snippets), vmCluster()
	stored := admit(t, nil, w, new(policyOf(t, "rollout: Immediate, "+withMemory)), c)
	same(t, "without a policy", stored, admit(t, &stored, stored, nil, c))

	cpusOnly := new(policyOf(t, "rollout: Immediate, novaCPUSets: true"))
	same(t, "without novaMemory", admit(t, nil, w, cpusOnly, c), admit(t, &stored, stored, cpusOnly, c))
}

func TestALostMemoryFileIsRestoredAtOnce(t *testing.T) {
	w, p := nova(t, DaemonSet, "compute", snippets), new(policyOf(t, withMemory))
	stored := admit(t, nil, w, p, vmCluster())
	stripped := stored.clone()
	stripped.Template.Spec.Volumes = []corev1.Volume{*w.Template.Spec.Volumes[0].DeepCopy()}
	same(t, "lost", true, handover.HasLostMemoryFile(&stripped.Template.Spec))
	same(t, "once the webhook is back", stored, admit(t, &stripped, stripped, p, vmCluster()))
}

func TestTheAgentsTaintsAreToleratedWithoutARollOfTheirOwn(t *testing.T) {
	p, c := new(policyOf(t, "rollout: Immediate, "+withMemory)), vmCluster()
	wired := admit(t, nil, nova(t, DaemonSet, "compute", snippets), p, c)
	same(t, "tolerations", 2, len(wired.Template.Spec.Tolerations))

	// This is what a released controller has stored.
	released := wired.clone()
	released.Template.Spec.Tolerations = nil
	record{CPUSets: true, Memory: true, Immediate: true}.writeTo(&released)
	same(t, "after an upgrade", released, admit(t, &released, released, p, c))

	restarted := released.clone()
	restarted.Template.Annotations = map[string]string{"restarted": "now"}
	same(t, "with its next rollout", wired.Template.Spec.Tolerations, admit(t, &released, restarted, p, c).Template.Spec.Tolerations)
}

func TestMemoryThatNobodyAskedForWaitsForARollout(t *testing.T) {
	w, c := nova(t, DaemonSet, "compute", snippets), vmCluster()
	// This is what a released controller has stored for a policy without the key.
	stored := admit(t, nil, w, new(policyOf(t, "rollout: Immediate, novaCPUSets: true, novaMemory: false")), c)
	p := new(policyOf(t, "rollout: Immediate, novaCPUSets: true"))
	a, err := Admit(&stored, stored, p, c)
	same(t, "error", nil, err)
	same(t, "after an upgrade", stored, a.Workload)
	wantNote(t, a.Withheld, "the memory settings wait")

	restarted := stored.clone()
	restarted.Template.Annotations = map[string]string{"restarted": "now"}
	rolled := admit(t, &stored, restarted, p, c)
	same(t, "with its next rollout", true, handover.IsMemoryWired(&rolled.Template.Spec))
	same(t, "from then on", rolled, admit(t, &rolled, rolled, p, c))

	asked := admit(t, &stored, stored, new(policyOf(t, "rollout: Immediate, "+withMemory)), c)
	same(t, "if the policy asks for it", true, handover.IsMemoryWired(&asked.Template.Spec))
}
