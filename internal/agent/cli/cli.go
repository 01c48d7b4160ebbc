// Package cli is the agent's command line.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
)

// Process is what a command gets from its caller.
type Process struct {
	Version        string
	Args           []string
	Getenv         func(string) string
	Stdout, Stderr io.Writer
}

// exit is a status that needs no further words.
type exit int

const (
	exitFailed  exit = 1
	exitUsage   exit = 2
	exitPending exit = 3
)

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// failure marks an error as not being one of usage, which all of cobra's are.
type failure struct{ error }

// app is one invocation.
type app struct {
	Process
	configPath, hostRoot, podsFile, output string
	log                                    *slog.Logger
}

// Main runs a command and returns its exit status.
func Main(ctx context.Context, p Process) int {
	a := &app{Process: p, log: slog.New(slog.NewTextHandler(p.Stderr, nil))}
	// Cobra drops the error of writing its help, but a buffer keeps it.
	help := bufio.NewWriter(p.Stdout)
	root := a.root(help)
	root.SetArgs(append([]string{}, p.Args...))
	cmd, err := root.ExecuteContextC(ctx)
	err = cmp.Or(asFailure(help.Flush()), err)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exit](err); ok {
		return int(status)
	}
	for line := range strings.Lines(strings.TrimSpace("kubelet-cpu-agent: " + err.Error())) {
		fmt.Fprintln(p.Stderr, report.Escape(strings.TrimSuffix(line, "\n")))
	}
	if _, ok := errors.AsType[failure](err); ok {
		return int(exitFailed)
	}
	fmt.Fprintf(p.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	return int(exitUsage)
}

// Commands returns the tree of commands, for the man pages.
func Commands() *cobra.Command {
	return (&app{Process: Process{Getenv: func(string) string { return "" }}}).root(io.Discard)
}

func (a *app) root(out io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubelet-cpu-agent",
		Short: "Share a node's CPUs and memory between pods and Nova's guests",
		Long: `You split a node's CPUs into pools, such as one for pods and one for Nova's guests.
The agent has kubelet offer only the default pool to pods, and reserve the rest:

  system-reserved = total − kube-reserved − default pool

Start with plan, which changes nothing. Each setting can be a key of the config
file, a KUBELET_CPU_AGENT_* variable or a flag, and the later of these wins.

The exit status is 0 if the command is done, 1 if it refused or failed, 2 for wrong
usage, and 3 if plan --exit-code has found changes to make.`,
		Example:       "  kubelet-cpu-agent plan\n  sudo kubelet-cpu-agent apply",
		Version:       a.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.configPath, "config", a.Getenv(config.EnvName("config")), "the agent's settings `file` (default "+config.DefaultPath+" of the host, if there)")
	flags.StringVar(&a.hostRoot, "host-root", cmp.Or(a.Getenv(config.EnvName("host-root")), "/"), "`directory` under which every path of the host resolves")
	flags.StringVarP(&a.output, "output", "o", "text", "`format` of the result: text or json")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if a.output != "text" && a.output != "json" {
			return fmt.Errorf("the output format is text or json, not %q", a.output)
		}
		return nil
	}
	root.AddCommand(a.plan(), a.apply(), a.run(), a.render(), a.validate(), a.allow(), a.pause(), a.resume(), a.revert(), a.status(), a.explain(), a.audit(), a.importPools(), a.top(), a.guard())
	root.SetOut(out)
	root.SetErr(a.Stderr)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(kubelet-cpu-agent completion bash)"
	}
	return root
}

// withSettings gives a command the settings as flags, and makes its agent. Each command takes them
// all, so that one command line serves for plan and for run, but shows only those that bear on it.
func (a *app) withSettings(cmd *cobra.Command, run func(context.Context, *agent.Agent) error) *cobra.Command {
	settings := new(config.Config).Flags()
	settings.VisitAll(func(f *pflag.Flag) { f.Hidden = !slices.Contains(shownFlags[cmd.Name()], f.Name) })
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(settings)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ag, err := a.agent(cmd)
		if err != nil {
			return err
		}
		return run(cmd.Context(), ag)
	}
	return cmd
}

// selfContained are the commands that never take the settings of the host's daemon.
var selfContained = []string{"run", "validate", rollout.GuardCommand}

func (a *app) agent(cmd *cobra.Command) (*agent.Agent, error) {
	given, err := config.Given(cmd.Flags(), a.Getenv)
	if err != nil {
		return nil, err
	}
	h, err := a.host()
	if err != nil {
		return nil, err
	}
	klog.SetSlogLogger(a.log)
	settings := &config.Loader{Host: h, Path: a.configPath, Given: given}
	if !slices.Contains(selfContained, cmd.Name()) {
		if err := agent.AdoptDaemonSettings(settings); err != nil {
			a.log.Warn("going on without the daemon's settings", "error", err)
		}
	}
	ag := agent.New(settings, a.log)
	ag.PodsFile, ag.Version = a.podsFile, a.Version
	return ag, nil
}

func (a *app) host() (*host.Host, error) {
	if a.hostRoot == "" {
		return nil, errors.New("--host-root is empty")
	}
	h, err := host.New(a.hostRoot, a.Getenv("KUBERNETES_SERVICE_HOST") != "")
	if err != nil {
		return nil, failure{fmt.Errorf("--host-root: %w", err)}
	}
	return h, nil
}

func (a *app) isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && a.Getenv("TERM") != "dumb"
}

func (a *app) terminal(out io.Writer) report.Terminal {
	return report.Terminal{Out: out, Colour: a.isTerminal(out) && a.Getenv("NO_COLOR") == ""}
}

// show prints a value as JSON, or else calls text.
func show[T any](a *app, value T, text func(report.Terminal)) error {
	if a.output == "json" {
		return asFailure(report.JSON(a.Stdout, value))
	}
	// A buffered writer keeps the first error, so that output which was lost is a failure.
	terminal, out := a.terminal(a.Stdout), bufio.NewWriter(a.Stdout)
	terminal.Out = out
	text(terminal)
	return asFailure(out.Flush())
}

func asFailure(err error) error {
	if err != nil {
		return failure{err}
	}
	return nil
}

func failIf(failed bool, err error) error {
	if err == nil && failed {
		return exitFailed
	}
	return err
}
