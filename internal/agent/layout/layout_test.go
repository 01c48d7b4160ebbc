package layout_test

import (
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func newSnapshot(t *testing.T) *snapshot.Snapshot {
	topology, err := cpupool.ReadTopology(fakenode.R.Sysfs())
	if err != nil {
		t.Fatal(err)
	}
	s := &snapshot.Snapshot{Settings: &config.Config{}, Topology: topology}
	s.Settings.Flags()
	s.Facts = kubeletcfg.File{Path: "/facts", Data: []byte(`{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`)}
	return s
}

func TestChoose(t *testing.T) {
	profiles := []config.Profile{{Name: "small", NodeLabels: map[string]string{"size": "s"}, Pools: []cpupool.Request{{Name: "platform", Cores: 6}}}}
	for name, c := range map[string]struct {
		change func(*snapshot.Snapshot)
		want   string
	}{
		"the facts":            {func(*snapshot.Snapshot) {}, "6 from /facts"},
		"another default pool": {func(s *snapshot.Snapshot) { s.Settings.DefaultPool = "VM" }, "8 from /facts"},
		"a guess for a person": {func(s *snapshot.Snapshot) { s.Facts.Data = nil }, "14 from a guess from sysfs"},
		"none for the daemon":  {func(s *snapshot.Snapshot) { s.Facts.Data, s.Unattended = nil, true }, "facts-missing"},
		"nor once there was a source": {
			func(s *snapshot.Snapshot) { s.Facts.Data, s.State.Applied = nil, &state.Applied{Source: "/facts"} }, "source-lost"},
		"a profile needs the Node": {func(s *snapshot.Snapshot) { s.Settings.Profiles = profiles }, "profile-unknown"},
		"or the memory of it": {func(s *snapshot.Snapshot) {
			s.Settings.Profiles, s.Settings.Path, s.State.Node = profiles, "/config", &state.Node{Profile: new("small")}
		}, "4 from profile small of /config"},
	} {
		s := newSnapshot(t)
		c.change(s)
		choice := layout.Choose(s, 1000)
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
	s := newSnapshot(t)
	if layout.Last(s, 0) != nil {
		t.Error("there is a last layout before any was applied")
	}
	s.State.Applied = &layout.Choose(s, 1000).Layout.Record
	s.Topology.Online = s.Topology.Online.Difference(cpuset.New(15))
	l := layout.Last(s, 2000)
	if l.Online.Reservation.SystemReserved != 7000 || l.Pools.CPUs(cpupool.RoleVM).Size() != 8 || l.Record.Revision != s.State.Applied.Revision {
		t.Errorf("got %+v", l)
	}
}
