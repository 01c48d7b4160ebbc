package cgroup_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

func TestOf(t *testing.T) {
	for seen, want := range map[string]string{
		"/system.slice/a.service":                                 "/system.slice/a.service",
		"/../../../../system.slice/a.service":                     "/system.slice/a.service",
		"/../../../../init.scope":                                 "/init.scope",
		"/../../kubepods-burstable-pod1.slice/c.scope":            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice/c.scope",
		"/../../../kubepods-besteffort.slice/kubepods-besteffort": "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort",
		"/../../../..": "",
	} {
		if got := cgroup.Of(host.Process{Cgroup: seen}); got != want {
			t.Errorf("%s is taken for %s, want %s", seen, got, want)
		}
	}
}
