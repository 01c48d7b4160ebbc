package census_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestACgroupSeenFromANamespace(t *testing.T) {
	for seen, want := range map[string]string{
		"/system.slice/a.service":                                 "/system.slice/a.service",
		"/../../../../system.slice/a.service":                     "/system.slice/a.service",
		"/../../../../init.scope":                                 "/init.scope",
		"/../../kubepods-burstable-pod1.slice/c.scope":            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice/c.scope",
		"/../../../kubepods-besteffort.slice/kubepods-besteffort": "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort",
		"/../../../..": "",
	} {
		h := fakenode.NewLiveHost(t, fakenode.R)
		h.Spawn(fakenode.Process{PID: 7, Cgroup: seen, Argv: []string{"a"}})
		if got := must(t, census.New(h.Attach(nil), nil).Process(7)).Group; got != want {
			t.Errorf("%s is taken for %s, want %s", seen, got, want)
		}
	}
}
