package agent_test

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

var proposalFile = path.Join(path.Dir(config.DefaultPath), config.ProposalName)

func TestProposal(t *testing.T) {
	const smaller = ownPools + "{platform: '0,8', default: '1,9', vm: '2-7,10-15'}\n"
	for text, want := range map[string]string{
		"{}":                             "NoChange [] []",
		ownPools + poolsWider:            "Restart [allocatable CPU from 6 to 8 pool default from 1-3,9-11 to 1-4,9-12 pool vm from 4-7,12-15 to 5-7,13-15] []",
		"observe: true\nkubeReserved: 2": "Restart [kubeReserved from none to 2] []",
		ownPools + "{platform: '1,9', default: '0,2-3,8,10-11', vm: '4-7,12-15'}": "LiveChange [pool default from 1-3,9-11 to 0,2-3,8,10-11 pool platform",
		smaller:                          "Refuse [allocatable CPU from 6 to 2 *[{pods-do-not-fit *ns/web",
		"reserve: most":                  "Refuse [] [{settings-invalid " + proposalFile + `: line 1: "reserve"`,
		"":                               "Refuse [] [{settings-invalid " + proposalFile + " is empty",
		"kubeReserved: 2\n" + withCanary: "Refuse [kubeReserved from none to 2] [{canary-missing",
	} {
		run(t, text, func(t *testing.T, r *rig) {
			r.addPod("web", "4")
			r.configure("{}")
			r.runDaemon(r.agent())
			pass(aRound)
			files, status := r.Files("/var/lib/kubelet", state.Path), r.report().Status
			r.Write(proposalFile, text)
			pass(aRound)

			p := r.report().Proposal
			got := fmt.Sprint(p.Effect, " ", p.Changes, p.Obstacles)
			for part := range strings.SplitSeq(want, "*") {
				if !strings.Contains(got, part) {
					t.Errorf("got %s, want %s", got, want)
				}
			}
			if r.wantStarts(1); r.report().Status != status || !cmp.Equal(files, r.Files("/var/lib/kubelet", state.Path)) {
				t.Errorf("the proposal has changed the node: %+v", r.report().Status)
			}
			r.Remove(proposalFile)
			if pass(aRound); r.report().Proposal.Effect != "" {
				t.Errorf("the answer outlives the file: %+v", r.report().Proposal)
			}
		})
	}
	run(t, "the config stays enforced, and the answer follows the pods", func(t *testing.T, r *rig) {
		r.addPod("web", "4")
		r.Write(proposalFile, smaller)
		r.runDaemon(r.agent())
		pass(aRound)
		r.wantRunning("6")
		r.Write(mainFile, original)
		r.cluster.PodList = nil
		pass(aRound)
		r.wantFile(mainFile, applied)
		if p := r.report().Proposal; p.Effect != nodeapi.WouldRestart || p.Config != r.configure(smaller) {
			t.Errorf("got %+v", p)
		}
	})
	run(t, "a paused observer answers too", func(t *testing.T, r *rig) {
		r.Write(config.PauseFile, "")
		r.Write(proposalFile, smaller)
		r.runDaemon(r.agent("observe=true"))
		if pass(aRound); r.report().Proposal.Effect != nodeapi.WouldRestart || len(r.Files(state.Dir)) > 0 {
			t.Errorf("got %+v, and the files %v", r.report().Proposal, r.Files(state.Dir))
		}
	})
}

func TestAProposalNamesItsRestarts(t *testing.T) {
	for f, want := range map[form]string{unitByHand: "Restart [nova-compute (left to you) kubelet] []", podAuto: "Restart [nova-compute kubelet] []"} {
		runNova(t, "a core goes to pods", []form{f}, func(t *testing.T, n *novaRig) {
			n.Write(proposalFile, ownPools+poolsLessDedicated)
			p := n.agent(n.settings...).Propose(t.Context(), nil)
			if got := fmt.Sprint(p.Effect, " ", p.Restarts, p.Obstacles); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
