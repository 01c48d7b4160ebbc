package cli

import (
	"context"
	"encoding/json"
	"fmt"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
)

func (a *app) podsFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.podsFile, "pods", a.Getenv(config.EnvName("pods")), "`file` from kubectl get pods -o json, instead of the API server's list")
}

func (a *app) showResult(r *outcome.Outcome, closing func(report.Terminal, *outcome.Outcome)) error {
	return failIf(r.Failed(), show(a, report.NewDocument(r), func(t report.Terminal) {
		t.Plan(r)
		closing(t, r)
	}))
}

func (a *app) plan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show the pools, the formula and what would change",
		Long:  "Show the pools, the formula and what would change. It only reads, and needs no\nconfig, root, kubelet or cluster.",
		Example: `  kubelet-cpu-agent plan
  kubelet-cpu-agent plan --host-root examples/host --reserve cpuset -o json`,
	}
	exitCode := cmd.Flags().Bool("exit-code", false, "exit with 3 if changes are pending")
	a.podsFlag(cmd)
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		r := ag.Plan(ctx)
		err := a.showResult(r, report.Terminal.Intent)
		if err == nil && *exitCode && (r.Before.Due || len(r.Steps) > 0) {
			return exitPending
		}
		return err
	})
}

func (a *app) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make the changes that plan shows, once",
		Long:  "Bring kubelet, the fences and Nova's settings to the pools. Restart kubelet if it\nruns with other values, verify it, and roll back if that fails.",
		Example: `  sudo kubelet-cpu-agent apply
  sudo kubelet-cpu-agent apply --kube-reserved 500m --restart never`,
	}
	retry := cmd.Flags().Bool("retry", false, "try a change again that was rolled back")
	a.podsFlag(cmd)
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		return a.showResult(ag.Apply(ctx, *retry), report.Terminal.Outcome)
	})
}

func (a *app) revert() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revert",
		Short: "Undo everything that the agent has changed on this node",
		Long: "Give the agent's keys their earlier values, keep others' later edits, restart\n" +
			"kubelet if need be, and remove the agent's files, annotations and labels.\n" +
			"If a daemon runs on the node, revert does not wait for other nodes, and it leaves\n" +
			"the node paused.",
		Example: "  sudo kubelet-cpu-agent revert\n  sudo kubelet-cpu-agent revert --override pods-unknown",
	}
	a.podsFlag(cmd)
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		return a.showResult(ag.Revert(ctx), report.Terminal.Outcome)
	})
}

func (a *app) render() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Print the settings that the agent would give kubelet",
		Example: `  kubelet-cpu-agent render --host-root examples/host
  kubelet-cpu-agent render --host-root examples/host --config examples/whole-file.yaml --role worker`,
	}
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		data, found := ag.Render(ctx)
		a.terminal(a.Stderr).Findings(found)
		if code.Stops(found...) {
			return exitFailed
		}
		if a.output != "json" {
			_, err := a.Stdout.Write(data)
			return asFailure(err)
		}
		var err error
		if !json.Valid(data) {
			data, err = sigsyaml.YAMLToJSON(data)
		}
		if err == nil {
			err = report.JSON(a.Stdout, json.RawMessage(data))
		}
		return asFailure(err)
	})
}

func (a *app) audit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Check that no CPU is shared by those who should each have their own",
		Long: "Show what may run on each pool's CPUs, and check Nova's sets, guests, poll threads,\n" +
			"pods, services and interrupts against the pools and each other. Without pools, it\n" +
			"takes those that the node runs with. Exit with 1 on a breach, or if something could\n" +
			"not be read.",
		Example: "  sudo kubelet-cpu-agent audit\n  sudo kubelet-cpu-agent audit --cpu 12\n  sudo kubelet-cpu-agent audit -o json",
	}
	cpu := cmd.Flags().Int("cpu", 0, "list all that may run on the CPU with this `NUMBER`")
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		topology, l, faults := ag.Layout(ctx)
		if l == nil {
			a.terminal(a.Stderr).Findings(faults)
			return exitFailed
		}
		isForOneCPU := cmd.Flags().Changed("cpu")
		if isForOneCPU && !topology.Present.Contains(*cpu) {
			return fmt.Errorf("--cpu is %d, and the node has CPUs %s", *cpu, topology.Present)
		}
		found := ag.Audit(ctx, topology, l)
		if l.Record.Guessed && !found.IsAsFound {
			a.terminal(a.Stderr).Findings(faults)
		}
		if isForOneCPU {
			found.Occupants = found.On(*cpu)
		}
		return failIf(!found.Passes(), show(a, found, func(t report.Terminal) {
			if isForOneCPU {
				t.Occupants(found.Occupants)
			} else {
				t.AuditedPools(found)
			}
			t.Verdict(found)
		}))
	})
}

func (a *app) guard() *cobra.Command {
	cmd := &cobra.Command{
		Use:     rollout.GuardCommand,
		Short:   "Finish or undo a change whose agent has died; the agent has systemd run this",
		Example: "  sudo kubelet-cpu-agent " + rollout.GuardCommand,
		Hidden:  true,
	}
	atBoot := cmd.Flags().Bool("boot", false, "kubelet has not started yet, so put the files back first, and then tell systemd")
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		if *atBoot {
			// Whatever is left, kubelet may start now: the rest needs it, or the network.
			if err := ag.Guard(ctx, true); err != nil {
				a.log.Warn("the change is still open", "error", err)
			}
			notify(systemd.SdNotifyReady)
		}
		return asFailure(ag.Guard(ctx, false))
	})
}
