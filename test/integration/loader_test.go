//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/loader"
)

// The other tests prove something only if the loader reports what kubelet does.
func TestLoader(t *testing.T) {
	const header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	realNode := []byte(header + `
authentication: {webhook: {enabled: true}, x509: {clientCAFile: /missing/ca.crt}}
authorization: {mode: Webhook}
cgroupRoot: /missing
logging: {format: json}
systemReserved: {cpu: 1500m, memory: 1Gi}
kubeReserved: {cpu: "2"}
cpuManagerPolicy: static
cpuManagerPolicyOptions: {full-pcpus-only: "true"}
`)
	for _, version := range loader.Versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			expect := func(what string, in loader.Input, want loader.Result) {
				t.Helper()
				got := loader.Load(t, version, in)
				if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Log")); diff != "" {
					t.Errorf("%s (-want +got):\n%s\n%s", what, diff, got.Log)
				}
			}
			want := loader.Result{
				Accepted:                true,
				SystemReserved:          map[string]string{"cpu": "1500m", "memory": "1Gi"},
				KubeReserved:            map[string]string{"cpu": "2"},
				CPUManagerPolicy:        "static",
				CPUManagerPolicyOptions: map[string]string{"full-pcpus-only": "true"},
			}
			expect("a real node's file", loader.Input{Config: realNode}, want)

			want.SystemReserved = map[string]string{"cpu": "1"}
			want.KubeReserved, want.ReservedSystemCPUs = nil, "0"
			expect("flags", loader.Input{Config: realNode, Flags: []string{"--system-reserved=cpu=1", "--kube-reserved=", "--reserved-cpus=0"}}, want)

			want = loader.Result{Accepted: true, SystemReserved: map[string]string{"cpu": "3"}, CPUManagerPolicy: "none"}
			if version == loader.Oldest {
				want = loader.Result{}
			}
			expect("a drop-in", loader.Input{
				Config:  []byte(header),
				DropIns: map[string][]byte{"sub/a.conf": []byte(header + `systemReserved: {cpu: "3"}`)},
			}, want)

			for config, cause := range map[string]string{
				"systemReserved: {cpu: 2}":      "cannot unmarshal number",
				"featureGates: {Unheard: true}": "unrecognized feature gate",
			} {
				if got := loader.Load(t, version, loader.Input{Config: []byte(header + config)}); got.Accepted || !strings.Contains(got.Log, cause) {
					t.Errorf("%s: want a rejection with %q, got:\n%s", config, cause, got.Log)
				}
			}
		})
	}
}
