package kubeletcfg_test

import (
	"slices"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func TestDifferences(t *testing.T) {
	load := func(text string) *kubeletcfg.Config {
		c, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: []byte(kubeletcfg.Header + text)}})
		return c
	}
	before := load("maxPods: 50\nport: 1\nsystemReserved: {cpu: \"1\"}\nkubeReserved: {memory: 1Gi}\n")
	after := load("kubeReserved: {memory: 2Gi}\nport: 1\ntlsCertFile: /a\nreservedSystemCPUs: \"0\"\n")
	if got, want := before.Differences(after), []string{"kubeReserved", "maxPods", "tlsCertFile"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
