//go:build integration

package agent

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// This file takes the fleet of TestRollout through an edit as docs/change.md describes it.

const (
	smaller    = "facts: off\npools: {platform: '0,8', default: '1-2,9-10', vm: '3-7,11-15'}\n"
	canaryNode = "node-042"
	withCanary = "canary: {nodeLabels: {canary: 'true'}, soak: 5s}\n"
	// manySlots shortens the rollout of the good config.
	manySlots = 25
)

var proposalFile = path.Join(path.Dir(config.DefaultPath), config.ProposalName)

// waitFor returns the arguments that wait for a file which all the nodes have been given.
func (r *fleet) waitFor(file string) []string {
	return []string{"--wait", "--config", r.hosts[0].Path(file), "--stable-for", "2s", "--timeout", "5m"}
}

func (r *fleet) wantIn(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// kubeletConfigs counts the nodes that have each content of kubelet's file.
func (r *fleet) kubeletConfigs() map[string]int {
	counts := map[string]int{}
	for _, h := range r.hosts {
		counts[h.Read(fakenode.KubeletConfig)]++
	}
	return counts
}

func (r *fleet) testPreview() {
	r.t.Log("every node answers a proposed config, and none changes")
	r.Kubectl(r.t, "", "label", "node", canaryNode, "canary=true")
	r.Kubectl(r.t, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "large"}, "spec": {"nodeName": "node-007",
		"containers": [{"name": "c", "image": "c", "resources": {"requests": {"cpu": "5"}}}]}}`, "create", "-f-")
	before := r.kubeletConfigs()
	for _, h := range r.hosts {
		h.Write(proposalFile, configWith(manySlots, smaller+withCanary))
	}
	preview := append(r.waitFor(proposalFile), "--proposed")
	out, said, err := r.ask(preview...)
	r.t.Logf("%s%s", said, out)
	r.wantIn(fmt.Sprint(err, said), "exit status 1", "node-007 would refuse it: pods-do-not-fit")
	one, _, _ := r.ask("node-007")
	r.wantIn(string(one), "node-007  Applied", "default=1-3,9-11", config.DefaultFacts)
	_, said, err = r.ask("node-700")
	r.wantIn(fmt.Sprint(err, said), "exit status 1", `no Node "node-700"`)
	r.wantIn(string(out), "199 nodes would restart kubelet", "allocatable CPU from 6 to 4", "1 node would refuse", "default/large")

	r.Kubectl(r.t, "", "delete", "pod", "large", "--force")
	eventually(r.t, func() string {
		if out, said, err := r.ask(preview...); err != nil || !strings.Contains(string(out), "200 nodes would restart kubelet") {
			return fmt.Sprintf("%v: %s%s", err, said, out)
		}
		return ""
	})
	status, _ := r.status()
	if _, reached := r.counts(); reached > 0 || !maps.Equal(r.kubeletConfigs(), before) || status.Summary[nodeapi.Applied] != fleetSize {
		r.t.Fatalf("the proposal restarted %d nodes, and left %v", reached, status.Summary)
	}
	for _, h := range r.hosts {
		h.Remove(proposalFile)
	}
}

func (r *fleet) testBadConfig() {
	r.t.Log("a bad config stops at the canary")
	before := r.kubeletConfigs()
	r.configure(manySlots, smaller+withCanary+"kubeReserved: "+fakenode.FatalKubeReserved)
	_, err := r.status(r.waitFor(config.DefaultPath)...)
	r.t.Log(err)
	r.wantIn(fmt.Sprint(err), "exit status 1", "the rollout has halted", canaryNode)

	// The canary alone holds the rest back, even when someone lifts the halt.
	r.Kubectl(r.t, "", "delete", "leases", "--all", "--namespace", nodeapi.DefaultNamespace)
	r.await(fleetSize-1, "Pending canary-failed: this node does not start on its change, because the canary "+canaryNode+" is RolledBack")
	status, _ := r.status()
	isRolledBack := func(n rollout.NodeStatus) bool { return n.Name == canaryNode && n.State == nodeapi.RolledBack }
	hasMoved := func(n rollout.NodeStatus) bool { return n.Allocatable != "6" }
	if !slices.ContainsFunc(status.Nodes, isRolledBack) || slices.ContainsFunc(status.Nodes, hasMoved) {
		r.t.Fatalf("the fleet is %v", status.Summary)
	}
	if _, reached := r.counts(); reached != 1 || !maps.Equal(r.kubeletConfigs(), before) {
		r.t.Fatalf("%d nodes were restarted, and kubelet's files are %v", reached, r.kubeletConfigs())
	}
}

func (r *fleet) testGoodConfig() {
	r.t.Log("a good one reaches every node, the canary first")
	r.configure(manySlots, smaller+withCanary)
	out, said, err := r.ask(r.waitFor(config.DefaultPath)...)
	if r.t.Log(said); err != nil {
		r.t.Fatalf("%v\n%s", err, out)
	}
	r.wantIn(said, " 1 done, 0 changing, 199 waiting, 0 blocked", " 200 done, 0 changing, 0 waiting, 0 blocked")
	r.wantIn(string(out), "200 nodes: 200 Applied", "Group 1 has 200 nodes", "and agent v9", "pools: default=1-2,9-10 ")
	if rows := regexp.MustCompile(`node-\d+ +Applied +4 +1 `).FindAll(out, -1); len(rows) != fleetSize {
		r.t.Fatalf("%d rows are right in:\n%s", len(rows), out)
	}
	if _, reached := r.counts(); reached != fleetSize {
		r.t.Fatalf("%d nodes were restarted", reached)
	}
}
