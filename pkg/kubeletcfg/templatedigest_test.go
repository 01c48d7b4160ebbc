package kubeletcfg_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func TestTemplateDigest(t *testing.T) {
	const strict = "cpuManagerPolicy: static\ncpuManagerPolicyOptions: {strict-cpu-reservation: \"true\"}\n"
	digest := func(text string, isStrict, splitsMemory bool) string {
		c, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: []byte(kubeletcfg.Header + "maxPods: 50\n" + text)}})
		return c.TemplateDigest(isStrict, splitsMemory)
	}
	for _, c := range []struct {
		text                         string
		isStrict, splitsMemory, same bool
	}{
		{"systemReserved: {cpu: \"9\"}", false, false, true},
		{strict, true, false, true},
		{strict, false, true, false},
		{"systemReserved: {memory: 8Gi}", false, true, true},
		{"systemReserved: {memory: 8Gi}", true, false, false},
		{"podPidsLimit: 9", true, true, false},
	} {
		if same := digest(c.text, c.isStrict, c.splitsMemory) == digest("", c.isStrict, c.splitsMemory); same != c.same {
			t.Errorf("%+v: the digest is the same: %t", c, same)
		}
	}
}
