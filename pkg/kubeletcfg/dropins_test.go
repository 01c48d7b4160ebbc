package kubeletcfg_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func wantRejection(t *testing.T, name string, found finding.List, want string) {
	t.Helper()
	if want == "" && len(found) > 0 || want != "" && (len(found) != 1 || !found.Has("config-rejected") || !strings.Contains(found[0].Message+" "+found[0].Remedy, want)) {
		t.Errorf("%s: got %v, want %q", name, found, want)
	}
}

func TestCheckDropInFlag(t *testing.T) {
	for _, c := range []struct {
		version     kubeletcfg.Version
		flag        string
		hasVariable bool
		want        string
	}{
		{"v1.27.9", "--config-dir=/d", true, "has no such flag"},
		{"v1.28.0", "--config-dir=/d", false, "unless KUBELET_CONFIG_DROPIN_DIR_ALPHA is set"},
		{"v1.29.4", "--config-dir=/d", false, "unless KUBELET_CONFIG_DROPIN_DIR_ALPHA is set"},
		{"v1.29.4", "--config-dir=/d", true, ""},
		{"v1.29.4", "--config=/c", false, ""},
		{"v1.30.0", "--config-dir=/d", false, ""},
		{"", "--config-dir=/d", false, ""},
	} {
		wantRejection(t, fmt.Sprint(c), kubeletcfg.CheckDropInFlag(c.version, kubeletcfg.Args{c.flag}, c.hasVariable), c.want)
	}
}

func TestNothingIsEnforcedWithoutQOSCgroups(t *testing.T) {
	const empty, none = "enforceNodeAllocatable: []", "enforceNodeAllocatable: [none]"
	for _, c := range []struct {
		version            kubeletcfg.Version
		main, flag, dropIn string
		want               string
	}{
		{"v1.34.3", "", "", "", "/main: cgroupsPerQOS is false, and enforceNodeAllocatable has its default"},
		{"v1.34.3", "enforceNodeAllocatable: [pods]", "", "", `enforceNodeAllocatable has "pods"`},
		{"v1.34.3", empty, "", "", ""},
		{"v1.31.4", empty, "--config-dir=/d", "", ""},
		{"v1.32.0", empty, "--config-dir=/d", "", "Put enforceNodeAllocatable: [] into a drop-in"},
		{"v1.32.0", empty, "", "maxPods: 1", "Put enforceNodeAllocatable: [] into a drop-in"},
		{"v1.32.0", empty, "--config-dir=/d", empty, ""},
		{"v1.30.3", none, "", "", `enforceNodeAllocatable has "none"`},
		{"v1.31.4", none, "", "", ""},
		{"", none, "", "", ""},
	} {
		s := kubeletcfg.Sources{
			Version: c.version, Args: kubeletcfg.Args{c.flag},
			Main: &kubeletcfg.File{Path: "/main", Data: []byte(kubeletcfg.Header + "cgroupsPerQOS: false\n" + c.main)},
		}
		if c.dropIn != "" {
			s.DropIns = []kubeletcfg.File{{Path: "/d/a.conf", Data: []byte(kubeletcfg.Header + c.dropIn)}}
		}
		_, found := kubeletcfg.Load(s)
		wantRejection(t, fmt.Sprint(c), found, c.want)
	}
}
