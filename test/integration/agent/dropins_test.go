//go:build integration

package agent

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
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
