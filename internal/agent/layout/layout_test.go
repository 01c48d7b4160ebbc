package layout_test

import (
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func newInput(t *testing.T) *layout.Input {
	topology, err := cpupool.ReadTopology(fakenode.R.Sysfs())
	if err != nil {
		t.Fatal(err)
	}
	s := &layout.Input{Settings: &config.Config{}, Topology: topology, KubeReserved: 1000, CallsForSplit: func() bool { return false }}
	s.Settings.Flags()
	s.Found = func() layout.Found { return layout.Find(topology, nil, layout.Survey{}, kubeletcfg.CPU{}) }
	s.Uses = func() []layout.Use { return nil }
	s.Facts = kubeletcfg.File{Path: "/facts", Data: []byte(`{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`)}
	return s
}

func TestChoose(t *testing.T) {
	profiles := []config.Profile{{Name: "small", NodeLabels: map[string]string{"size": "s"}, Pools: []cpupool.Request{{Name: "platform", Cores: 6}}}}
	for name, c := range map[string]struct {
		change func(*layout.Input)
		want   string
	}{
		"the facts":            {func(*layout.Input) {}, "6 from /facts"},
		"another default pool": {func(s *layout.Input) { s.Settings.DefaultPool = "VM" }, "8 from /facts"},
		"a guess for a person": {func(s *layout.Input) { s.Facts.Data = nil }, "14 from a guess from sysfs"},
		"none for the daemon":  {func(s *layout.Input) { s.Facts.Data, s.Unattended = nil, true }, "facts-missing"},
		"nor once there was a source": {
			func(s *layout.Input) { s.Facts.Data, s.Applied = nil, &state.Applied{Source: "/facts"} }, "source-lost"},
		"a profile needs the Node": {func(s *layout.Input) { s.Settings.Profiles = profiles }, "profile-unknown"},
		"or the memory of it": {func(s *layout.Input) {
			s.Settings.Profiles, s.Settings.Path, s.Profile = profiles, "/config", new("small")
		}, "4 from profile small of /config"},
	} {
		s := newInput(t)
		c.change(s)
		choice := layout.Choose(s)
		var got string
		if errs := choice.Findings.Errors(); len(errs) > 0 {
			got = errs[0].Code
		} else {
			got = choice.Layout.Online.Reservation.DefaultPool.String() + " from " + choice.Layout.Record.Source
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestLastFollowsTheCPUsAndKubeletsOwnReserve(t *testing.T) {
	s := newInput(t)
	if layout.Last(s, nil) != nil {
		t.Error("there is a last layout before any was applied")
	}
	s.Applied = &layout.Choose(s).Layout.Record
	s.Topology.Online = s.Topology.Online.Difference(cpuset.New(15))
	s.KubeReserved = 2000
	l := layout.Last(s, nil)
	if l.Online.Reservation.SystemReserved != 7000 || l.Pools.CPUs(cpupool.RoleVM).Size() != 8 || l.Record.Revision != s.Applied.Revision {
		t.Errorf("got %+v", l)
	}
}
