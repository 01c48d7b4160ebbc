//go:build integration && e2e

package nova_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// tunedHost is one that was set up by hand, and has been in use since.
type tunedHost struct {
	name string
	// isWide says that it has two NUMA nodes, no siblings, and a poll thread on CPU 1.
	isWide            bool
	dedicated, shared string
	// free are the dedicated CPUs that no guest is pinned to.
	free string

	*agentNode
	guests []*novalab.Guest
	// kubeletConfig is the one that it had before the agent.
	kubeletConfig string
}

// TestAdoption takes five hosts over by the guide, moves cores by their count, and uninstalls.
func TestAdoption(t *testing.T) {
	hosts := []*tunedHost{
		{name: "narrow-1", dedicated: "4-11", shared: "12-13", free: "6-7,10-11"},
		{name: "narrow-2", dedicated: "2-5,8-9,12-13", shared: "10-11", free: "4-5,12-13"},
		{name: "narrow-full", dedicated: "4-11", shared: "12-13"},
		{name: "wide-1", isWide: true, dedicated: "2-4,9-11", shared: "5,12", free: "3,11"},
		{name: "wide-2", isWide: true, dedicated: "2-4,9-11", shared: "5,12", free: "4,9"},
	}
	r := newReader(t, "helm4")
	for _, h := range hosts {
		h.setUp(t, r)
	}
	guests := describeGuests(t, hosts)
	r.adopt(t, hosts)
	r.lowerCounts(t, hosts)
	r.leave(t, hosts)
	equal(t, "the guests", guests, describeGuests(t, hosts))
}

func (h *tunedHost) setUp(t *testing.T, r *reader) {
	// Kubelet's reservation was worked out by hand too. It leaves pods what the others and the host do not have.
	filler, reserved := pinned, 12
	if h.isWide {
		h.agentNode = r.fleet.addMachine(t, novalab.TwoNodes(), novalab.HostOptions{Name: h.name, HasTwoNodes: true}, false)
		h.files.Spawn(fakenode.Process{PID: 800, Cgroup: "/osh-openvswitch", Argv: []string{"ovs-vswitchd"}, CPUs: "0", Threads: map[string]string{"pmd-c01/id:9": "1"}})
		filler.VCPUs, reserved = 1, 11
	} else {
		h.agentNode = r.fleet.addAgentNode(t, h.name, false)
	}
	r.addHost(t, h.agentNode)
	h.kubeletConfig = fmt.Sprintf("%ssystemReserved: {cpu: '%d'}\n", kubeletcfg.Header, reserved)
	h.files.Write(fakenode.KubeletConfig, h.kubeletConfig)
	h.systemd.StartKubelet()
	h.writeSets(t)
	h.awaitRunning(t, h.sets())

	// Nova chooses the CPUs, so all are taken, and some given back.
	var fillers []*novalab.Guest
	for range layout.CPUs(h.dedicated).Size() / filler.VCPUs {
		fillers = append(fillers, h.boot(t, filler))
	}
	for _, g := range fillers {
		affinity, err := g.Affinity(t.Context())
		check(t, err)
		if affinity.Emulator.Intersection(layout.CPUs(h.free)).IsEmpty() {
			h.guests = append(h.guests, g)
		} else {
			check(t, g.Delete(t.Context()))
		}
	}
	check(t, h.guests[0].Stop(t.Context()))
	h.guests = append(h.guests, h.boot(t, novalab.Flavor{VCPUs: 2}))
}

func (h *tunedHost) sets() nodeapi.NovaCPUs {
	return nodeapi.NovaCPUs{Dedicated: h.dedicated, Shared: h.shared}
}

func (h *tunedHost) writeSets(t *testing.T) {
	h.space.apply(t, hostsDaemonSet(h.name, fmt.Sprintf("[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", h.dedicated, h.shared)))
}

func describeGuests(t *testing.T, hosts []*tunedHost) string {
	var lines []string
	for _, h := range hosts {
		for _, g := range h.guests {
			affinity, err := g.Affinity(t.Context())
			check(t, err)
			state, err := g.State(t.Context())
			check(t, err)
			lines = append(lines, fmt.Sprint(g.UUID, state, affinity))
		}
	}
	return strings.Join(lines, "\n")
}

// watchSets calls a function with the sets of each nova-compute that runs, again and again until it is stopped.
func watchSets(t *testing.T, hosts []*tunedHost, isRight func(*tunedHost, novalab.Sets) bool) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	for _, h := range hosts {
		watching.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(kubeletPace / 2) {
				if sets, isUp := h.Sets(); isUp && !isRight(h, sets) {
					t.Errorf("nova-compute on %s runs with %v, and pods on %s", h.name, sets, h.podsReach())
					return
				}
			}
		})
	}
	return func() { cancel(); watching.Wait() }
}

func (r *reader) adopt(t *testing.T, hosts []*tunedHost) {
	defer watchSets(t, hosts, func(h *tunedHost, sets novalab.Sets) bool {
		return sets.Dedicated.String() == h.dedicated && sets.Shared.String() == h.shared
	})()
	commands := tools.Commands(t, "docs/install.md", "Adopt a running fleet", 2)
	helmInstall, observe, _ := strings.Cut(commands[0], "\nkubelet-cpu-agent ")
	r.run(t, helmInstall)
	r.playKubelet(t)
	for _, h := range hosts {
		h.startAgent()
	}
	contains(t, r.run(t, "kubelet-cpu-agent "+observe), "5 Observing")

	config := r.run(t, "sed 's/ #.*//' config.yaml")
	equal(t, "profiles", 2, strings.Count(config, "nodes:"))
	for _, pool := range regexp.MustCompile(`(?m)^      [\w-]+: .*`).FindAllString(config, -1) {
		if !strings.Contains(pool, "{cores: ") && !strings.HasSuffix(pool, "rest") {
			t.Errorf("this pool is no count: %s", pool)
		}
	}
	equal(t, "nodes that run with the config today", 5, len(regexp.MustCompile(`(?m)Observing .* equal `).FindAllString(r.run(t, commands[1]), -1)))
	contains(t, r.run(t, tools.Commands(t, novaGuide, "Install beside Nova", 3)[1]), "5 Applied")
	for _, h := range hosts {
		h.awaitRunning(t, h.sets())
	}
}

func (r *reader) lowerCounts(t *testing.T, hosts []*tunedHost) {
	r.makeUnattended(t)
	table := r.run(t, "kubelet-cpu-agent status")
	for name, spare := range map[string]string{"narrow-1": "2", "narrow-2": "2", "narrow-full": "0", "wide-1": "1+1", "wide-2": "1+1"} {
		contains(t, regexp.MustCompile(`(?m)^ *`+name+` .*`).FindString(table), "vm "+spare+" ")
	}
	before := map[*tunedHost]string{}
	for _, h := range hosts {
		before[h] = h.podsReach()
	}
	defer watchSets(t, hosts, func(h *tunedHost, sets novalab.Sets) bool {
		return sets.Dedicated.Union(sets.Shared).Intersection(layout.CPUs(h.podsReach())).IsEmpty()
	})()

	// That is two cores less on the narrow hosts, and one less on each NUMA node of the wide ones.
	r.run(t, "sed -i 's/ vm: {cores: [34]}/ vm: {cores: 2}/' config.yaml\n"+shipConfig)
	r.fleet.follow(t, nil, func(nodes []corev1.Node) bool {
		done := 0
		for _, node := range nodes {
			status := nodeapi.ParseStatus(node.Annotations)
			hasGrown := node.Status.Allocatable.Cpu().Value() > 3
			if status.State == nodeapi.Applied && hasGrown && nodeapi.ParseHandover(node.Annotations).Step == "" || status.Code == "guest-pinned" {
				done++
			}
		}
		return done == len(hosts)
	})
	for _, h := range hosts {
		left := layout.CPUs(h.dedicated).Difference(layout.CPUs(h.free))
		h.awaitRunning(t, nodeapi.NovaCPUs{Dedicated: left.String(), Shared: h.shared})
		equal(t, "the pods' CPUs on "+h.name, layout.CPUs(before[h]).Union(layout.CPUs(h.free)).String(), h.podsReach())
		equal(t, "totals of "+h.name, novalab.Totals{PCPU: left.Size(), VCPU: 2}, h.totals(t))
		equal(t, h.name+" disabled", false, h.service(t).IsDisabled)
		check(t, h.UpdateResources(t.Context()))
	}
	contains(t, r.run(t, "kubelet-cpu-agent status narrow-full || true"), "Blocked", "guest-pinned", "shelve")
}

// leave has Nova keep the sets that it has now, in DaemonSets that stay.
func (r *reader) leave(t *testing.T, hosts []*tunedHost) {
	overrides := r.saveSets(t)
	for _, h := range hosts {
		h.dedicated = layout.CPUs(h.dedicated).Difference(layout.CPUs(h.free)).String()
		contains(t, overrides, "cpu_dedicated_set: "+h.dedicated+"\n")
		h.writeSets(t)
	}
	r.run(t, "kubectl -n openstack annotate daemonset --all kubelet-cpu-agent.io/own-cpu-sets=true\nkubectl -n openstack rollout restart daemonset\n")
	r.awaitUnwired(t)
	r.removeRelease(t)
	for _, h := range hosts {
		h.awaitRunning(t, h.sets())
		check(t, h.UpdateResources(t.Context()))
		equal(t, "kubelet's config on "+h.name, h.kubeletConfig, h.files.Read(fakenode.KubeletConfig))
	}
}
