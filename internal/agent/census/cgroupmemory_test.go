package census_test

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestPodsUnder(t *testing.T) {
	for root, want := range map[string]string{
		"":            "/kubepods.slice /kubepods",
		"/kubelet":    "/kubelet.slice/kubelet-kubepods.slice /kubelet/kubepods",
		"/my-site/a/": "/my_site.slice/my_site-a.slice/my_site-a-kubepods.slice /my-site/a/kubepods",
	} {
		if got := strings.Join(census.PodCgroupsUnder(root), " "); got != want {
			t.Errorf("under %q pods are in %s, want %s", root, got, want)
		}
	}
}

func TestVersion1ShowsUseToo(t *testing.T) {
	h := fakenode.NewLiveHost(t, fakenode.R)
	h.Write("/sys/fs/cgroup/memory/kubepods/memory.usage_in_bytes", "1000\n")
	h.Write("/sys/fs/cgroup/memory/kubepods/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n")
	h.Write("/sys/fs/cgroup/hugetlb/kubepods/hugetlb.2MB.usage_in_bytes", "4194304\n")
	if used, isKnown := census.WorkingSet(h.Attach(nil), census.PodCgroupsUnder("/")...); used != 700 || !isKnown {
		t.Errorf("the working set is %d, known: %t", used, isKnown)
	}
	if used, err := census.HugePages(h.Attach(nil), 2*ram.MiB, census.PodCgroupsUnder("/")...); used != 4*ram.MiB || err != nil {
		t.Errorf("huge pages take %s", used)
	}
}
