package kubeletcfg_test

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// A larger exponent would make these tests hang where they should fail.
const absurd = "1e-2000"

func TestAbsurdQuantitiesAreRefusedAndLeftOut(t *testing.T) {
	for _, c := range []struct {
		config, flag, code, place string
		key                       kubeletcfg.Key
	}{
		{`systemReserved: {memory: "%"}`, "", "config-rejected", "/main: systemReserved.memory", "systemReserved.memory"},
		{`kubeReserved: {ephemeral-storage: "%"}`, "", "config-rejected", "/main: kubeReserved.ephemeral-storage", "kubeReserved.ephemeral-storage"},
		{`evictionHard: {memory.available: "%"}`, "", "config-rejected", "/main: evictionHard.memory.available", "evictionHard.memory.available"},
		{`reservedMemory: [{numaNode: 0, limits: {memory: "%"}}]`, "", "config-invalid", "/main: reservedMemory", ""},
		{`logging: {options: {json: {infoBufferSize: "%"}}}`, "", "config-invalid", "/main: logging", ""},
		{"", "--kube-reserved=memory=%", "config-rejected", "--kube-reserved: kubeReserved.memory", "kubeReserved.memory"},
		{"", "--eviction-hard=nodefs.available<%", "config-rejected", "--eviction-hard: evictionHard.nodefs.available", "evictionHard.nodefs.available"},
		{"", "--reserved-memory=0:memory=%", "config-rejected", "--reserved-memory: ", ""},
	} {
		fill := strings.NewReplacer("%", absurd).Replace
		config, found := loadText(fill(c.config), fill(c.flag), "--memory-manager-policy=Static")
		if len(found) != 1 || !found.Errors().Has(c.code) || !strings.HasPrefix(found[0].Message, c.place) || !strings.Contains(found[0].Message, `"`+absurd+`" is too long`) {
			t.Errorf("%s%s: got %v, want %s at %q", c.config, c.flag, found, c.code, c.place)
		}
		if got := config.Get(c.key).Value; got != "" || config.NUMAReserve().Sum() != 0 {
			t.Errorf("%s%s: the config still has %q and %v", c.config, c.flag, got, config.NUMAReserve())
		}
	}
}

func TestAnAbsurdQuantityCanBeReplaced(t *testing.T) {
	// Kubernetes would round the one up to the other.
	got, err := kubeletcfg.Edit([]byte(kubeletcfg.Header+"systemReserved:\n  memory: \""+absurd+"\"\n"), kubeletcfg.Assignment{Key: kubeletcfg.SystemReservedMemory, Value: "1n"})
	if err != nil || strings.Contains(string(got), absurd) || !strings.Contains(string(got), "1n") {
		t.Errorf("got %s, %v", got, err)
	}
	if _, found := loadText(`systemReserved: {memory: "`+absurd+`"}`, "--system-reserved=memory=1Gi"); len(found) > 0 {
		t.Errorf("kubelet never parses a value that a flag replaces, but got %v", found)
	}
}
