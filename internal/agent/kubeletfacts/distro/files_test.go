package distro_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestAStaticPodWithAnAbsurdQuantityIsPassedOver(t *testing.T) {
	const asJSON = `{"kind": "Pod", "metadata": {"name": %q}, "spec": {"overhead": {"cpu": %q}}}`
	const asYAML = "kind: Pod\nmetadata: {name: %q}\nspec: {overhead: {cpu: %q}}\n"
	h := fakenode.HostAt(t, t.TempDir())
	for name, form := range map[string]string{"json": asJSON, "yaml": asYAML} {
		h.Write("/manifests/good."+name, fmt.Sprintf(form, name, "1e-2"))
		h.Write("/manifests/absurd."+name, fmt.Sprintf(form, "absurd", "1e-2000"))
	}
	var got []string
	for _, pod := range distro.StaticPods(h.Attach(nil), "/manifests") {
		got = append(got, pod.Name+" "+pod.Spec.Overhead.Cpu().String())
	}
	if want := []string{"json 10e-3", "yaml 10e-3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
