package novaconf_test

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestPagesAddUp(t *testing.T) {
	h := fakenode.NewLiveHost(t, fakenode.R)
	lines := func(values ...string) string {
		return "[DEFAULT]\nreserved_huge_pages = " + strings.Join(values, "\nreserved_huge_pages = ") + "\n"
	}
	h.Write("/etc/nova/nova.conf", lines("node:0,size:1GB,count:8", "count: 64, node: 1, size: 2MB", "node:1,size:2MiB,count:32", "node:0,size:big,count:1", "node:0"))
	h.Write("/etc/nova/nova.conf.d/10.conf", lines("node:0,size:1048576,count:2", "node:0,size:4,count:100"))
	h.Write("/etc/nova/nova.conf.d/copy.conf", novaconf.Header+lines("node:0,size:4,count:900"))
	c := novaconf.Load(h.Attach(nil), nil, nil, "")

	const huge = " node:0,size:1048576,count:2 node:1,size:2048,count:32"
	all, sites := c.Pages(func(string) bool { return true }), c.Pages(func(source string) bool { return !c.IsAgents(source) })
	if all.String() != "node:0,size:4,count:900"+huge || sites.String() != "node:0,size:4,count:100"+huge {
		t.Errorf("Nova keeps %s, and the site's own are %s", all, sites)
	}
}
