package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func (a *app) importPools() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Print a config that says what the node runs with today",
		Long: "Print the pools that Nova's sets, the poll threads and kubelet's reservation show, in\n" +
			"counts wherever those keep the same CPUs. It only reads. Exit with 1 if two sources\n" +
			"disagree.",
		Example: `  sudo kubelet-cpu-agent import
  kubelet-cpu-agent import --host-root sosreport-compute-1
  kubelet-cpu-agent import --fleet >config.yaml`,
	}
	fleet := cmd.Flags().Bool("fleet", false, "make one config from what all observing agents report, with a profile for each layout")
	selector := cmd.Flags().StringP("selector", "l", "", "with --fleet, a label `selector` for the Nodes")
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		switch {
		case *fleet:
			return a.importFleet(ctx, &statusCommand{app: a, kubeconfig: ag.Settings.Given["kubeconfig"], selector: *selector, namespace: nodeapi.DefaultNamespace})
		case *selector != "":
			return errors.New("--selector goes with --fleet")
		}
		found, faults := ag.Find(ctx)
		if found == nil {
			a.terminal(a.Stderr).Findings(faults)
			return exitFailed
		}
		own := found.Import()
		text, err := report.NodeConfig(own.Pools)
		return a.showImport(report.Imports{{Pools: own.Pools}}, text, report.Doubts("", own), err)
	})
}

func (a *app) importFleet(ctx context.Context, s *statusCommand) error {
	client, err := a.connect(s.kubeconfig, "", "run import without --fleet for this host")
	if err != nil {
		return err
	}
	fleet, err := s.read(ctx, client)
	if err != nil {
		return failure{err}
	}
	var all report.Imports
	var doubts finding.List
	var silent []string
	for _, node := range fleet.Nodes {
		if node.Found != nil && node.State != rollout.Stale {
			all.Add(node.Name, node.Found.Pools)
			doubts = append(doubts, report.Doubts(node.Name+": ", *node.Found)...)
		} else if node.State != rollout.NoAgent {
			silent = append(silent, node.Name)
		}
	}
	switch {
	case len(all) == 0:
		return failure{errors.New("no agent reports what its node runs with; install the agents with observe on, and wait until status shows them")}
	case len(all) > config.MaxProfiles:
		return failure{fmt.Errorf("the nodes have %d layouts, and a config takes %d profiles; import fewer with --selector", len(all), config.MaxProfiles)}
	case len(silent) > 0:
		fmt.Fprintln(a.Stderr, report.Escape("These nodes have no profile, because their agents do not observe or have stopped: "+code.Enumerate(silent)))
	}
	text, err := report.FleetConfig(all)
	return a.showImport(all, text, doubts, err)
}

// showImport keeps the doubts out of the config, which is often sent to a file.
func (a *app) showImport(all report.Imports, text []byte, doubts finding.List, err error) error {
	if err != nil {
		return failure{err}
	}
	a.terminal(a.Stderr).Findings(doubts)
	return failIf(code.Stops(doubts...), show(a, all, func(t report.Terminal) { _, _ = t.Out.Write(text) }))
}
