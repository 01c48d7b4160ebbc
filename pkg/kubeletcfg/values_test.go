package kubeletcfg_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func loadText(text string, flags ...string) (*kubeletcfg.Config, finding.List) {
	return kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Path: "/main", Data: []byte(kubeletcfg.Header + text)}, Args: flags})
}

func TestSettingsThatNeedAnother(t *testing.T) {
	const (
		options  = "cpuManagerPolicyOptions: {full-pcpus-only: \"false\"}\n"
		enforced = "enforceNodeAllocatable: [pods, system-reserved]\n"
		reserved = "reservedSystemCPUs: \"0\"\n"
	)
	for _, c := range []struct{ config, flag, code, ending string }{
		{options, "", "config-rejected", "which sets that policy."},
		{options + reserved, "--cpu-manager-policy=static", "", ""},
		{options + "cpuManagerPolicy: Static", "", "config-rejected", "Use static, in lower case, as cpuManagerPolicyOptions needs."},
		{options, "--cpu-manager-policy-options=", "", ""},
		{enforced, "", "config-rejected", "or set systemReservedCgroup."},
		{enforced + reserved, "", "config-rejected", "Take it out of that list."},
		{enforced + reserved + "systemReservedCgroup: /s", "", "reserved-cgroup", "and take system-reserved out of enforceNodeAllocatable."},
		{enforced, "--system-reserved-cgroup=/s", "", ""},
		{enforced, "--enforce-node-allocatable=", "", ""},
		{"", "--enforce-node-allocatable=pods,kube-reserved-compressible", "config-rejected", "or set kubeReservedCgroup."},
	} {
		_, found := loadText(c.config, c.flag)
		if c.code == "" && len(found) > 0 || c.code != "" && (len(found) != 1 || !found.Has(c.code) || !strings.HasSuffix(found[0].Remedy, c.ending)) {
			t.Errorf("%q %s: got %v, want %q ending in %q", c.config, c.flag, found, c.code, c.ending)
		}
	}
}

// Nodes store the digest, so a flag that an earlier release did not read must leave it alone.
func TestAdmissionFlagsKeepTheDigest(t *testing.T) {
	flags := kubeletcfg.Args{"--max-pods=7", "--pods-per-core=1", "--topology-manager-policy=restricted", "--topology-manager-scope=pod",
		"--memory-manager-policy=Static", "--eviction-hard=memory.available<1Gi", "--enforce-node-allocatable=pods"}
	without, _ := loadText("maxPods: 50")
	with, _ := loadText("maxPods: 50", flags...)
	if with.Digest() != without.Digest() || with.Get("maxPods").Value != "7" {
		t.Errorf("the digest went from %s to %s, and maxPods is %v", without.Digest(), with.Digest(), with.Get("maxPods"))
	}
	if differ := flags.Differences(nil); len(differ) != len(flags) || !slices.Contains(differ, "--max-pods") {
		t.Errorf("only %v count as changed", differ)
	}
}
