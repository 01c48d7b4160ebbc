//go:build integration

package agent

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/loader"
)

func TestKubeletsReadOurDropInAfterOneWithoutANumber(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version string, _ int) {
		if version == loader.Oldest {
			t.Skip("it has no drop-ins")
		}
		h := newHost(t, kubeletcfg.Header)
		h.Write(dropInDir+"/kubelet-resource-sizing.conf", kubeletcfg.Header+"systemReserved: {cpu: 110m, memory: 1Gi}\n")
		mustApply(t, h, "--kubelet-version", version, "--kubelet-config-dir", dropInDir)
		if got := mustLoad(t, version, h).SystemReserved; got["cpu"] != "10" || got["memory"] != "1Gi" {
			t.Errorf("systemReserved is %v", got)
		}
	})
}

// MicroK8s gives kubelet only flags, and such a kubelet has other defaults than one with a config file.
func TestADropInDirectoryAloneKeepsTheDefaultsOfFlags(t *testing.T) {
	defaults := regexp.MustCompile(`(?i)"?(readOnlyPort|anonymous)"?:[\s{]*("?enabled"?:\s*)?\w+`)
	eachKubelet(t, func(t *testing.T, version string, minor int) {
		if minor < 30 {
			t.Skip("the agent advises a drop-in directory only from 1.30")
		}
		before := loader.Load(t, version, loader.Input{})
		after := loader.Load(t, version, loader.Input{DropIns: map[string][]byte{"90.conf": []byte(kubeletcfg.Header + "systemReserved: {cpu: \"1\"}\n")}})
		if !after.Accepted || after.SystemReserved["cpu"] != "1" {
			t.Fatalf("kubelet does not take the drop-in:\n%s", after.Log)
		}
		want := defaults.FindAllString(before.Log, -1)
		if diff := cmp.Diff(want, defaults.FindAllString(after.Log, -1)); diff != "" || !strings.Contains(strings.Join(want, " "), "10255") {
			t.Errorf("the defaults were %q; with the drop-in:\n%s", want, diff)
		}
	})
}

func TestSameVerdictOnTheDropInFlag(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version string, _ int) {
		for _, environment := range []string{"", "Environment=KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n"} {
			h := newHost(t, kubeletcfg.Header)
			h.Write(dropInDir+"/10-site.conf", kubeletcfg.Header)
			h.Write("/etc/systemd/system/kubelet.service",
				"[Service]\n"+environment+"ExecStart=/usr/bin/kubelet --config="+fakenode.KubeletConfig+" --config-dir="+dropInDir+"\n")
			refusals := command(t, h, "apply", "--kubelet-version", version).Findings.Errors()
			in := inputOf(h)
			in.NoAlphaVariable = environment == ""
			if got := loader.Load(t, version, in); got.Accepted != (len(refusals) == 0) {
				t.Errorf("with %q the agent says %v, and kubelet accepts: %t\n%.500s", environment, refusals, got.Accepted, got.Log)
			}
		}
	})
}

func TestApplyKnowsThatADropInDirectoryUndoesAnEmptyList(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version string, minor int) {
		if version == loader.Oldest {
			t.Skip("it has no drop-ins")
		}
		h := newHost(t, kubeletcfg.Header+"cgroupsPerQOS: false\nenforceNodeAllocatable: []\n")
		h.Write(dropInDir+"/10-site.conf", kubeletcfg.Header)
		wantSameVerdict(t, version, "an empty list", h, "--kubelet-config-dir", dropInDir)
		if got := load(t, version, h); got.Accepted != (minor < 32) {
			t.Errorf("kubelet accepts: %t\n%.500s", got.Accepted, got.Log)
		}
	})
}

func TestSameVerdictWithoutQOSCgroups(t *testing.T) {
	const off, empty = "cgroupsPerQOS: false\n", "enforceNodeAllocatable: []\n"
	// No drop-in is given for "-", and an empty directory for "".
	cases := []struct{ main, dropIn, flag string }{
		{off, "-", "--v=5"},
		{off, "-", "--enforce-node-allocatable="},
		{"", "-", "--cgroups-per-qos=false"},
		{off + empty, "-", "--v=5"},
		{off + "enforceNodeAllocatable: [none]", "-", "--v=5"},
		{off + "enforceNodeAllocatable: [none]", "", "--v=5"},
		{off + "enforceNodeAllocatable: [kube-reserved]\nkubeReservedCgroup: /k", "-", "--v=5"},
		{off + empty, "", "--v=5"},
		{off + empty, empty, "--v=5"},
		{off + empty, "enforceNodeAllocatable: null", "--v=5"},
		{off + empty, "", "--enforce-node-allocatable="},
		{empty, off, "--v=5"},
		{empty, "", "--v=5"},
		{"", off + empty, "--v=5"},
	}
	eachKubelet(t, func(t *testing.T, version string, _ int) {
		for _, c := range cases {
			if version == loader.Oldest && c.dropIn != "-" {
				continue
			}
			in := loader.Input{Config: []byte(kubeletcfg.Header + c.main), Flags: []string{c.flag}}
			s := kubeletcfg.Sources{Version: kubeletcfg.Version("v" + version), Main: &kubeletcfg.File{Path: "/main", Data: in.Config}, Args: []string{c.flag}}
			if c.dropIn != "-" {
				in.DropIns, s.Args = map[string][]byte{}, append(s.Args, "--config-dir=/d")
			}
			if c.dropIn != "-" && c.dropIn != "" {
				in.DropIns["a.conf"] = []byte(kubeletcfg.Header + c.dropIn)
				s.DropIns = []kubeletcfg.File{{Path: "/d/a.conf", Data: in.DropIns["a.conf"]}}
			}
			_, found := kubeletcfg.Load(s)
			if got := loader.Load(t, version, in); got.Accepted != (len(found) == 0) {
				t.Errorf("%q: the agent says %v, and kubelet accepts: %t\n%.500s", c, found, got.Accepted, got.Log)
			}
		}
	})
}
