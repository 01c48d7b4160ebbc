// Package cli is the command line of nova-workload-controller.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

const program = "nova-workload-controller"

// Exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// failure marks an error as a command's own. Every other error comes from
// reading the command line.
type failure struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// Main runs the command line and returns its exit code.
func Main(ctx context.Context, version string, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   program,
		Short: "Give Nova's workloads classes, tolerations and CPU sets from one policy",
		Long: `Give Nova's workloads their priority and runtime classes, tolerations, node
affinity, Job labels and CPU sets, from one policy and the Nodes' CPU pools.
The Nova chart stays unmodified.

Exit status: 0 done, 1 refused or failed, 2 wrong usage.`,
		Example:       "  " + program + " render --policy examples/nova/values.yaml < examples/nova/manifests.yaml",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a command: render, values or run")
		},
	}
	root.CompletionOptions.HiddenDefaultCmd = true
	root.AddCommand(renderCommand(), valuesCommand(), runCommand(version))
	root.SetArgs(append([]string{}, args...)) // With nil, cobra reads os.Args.
	root.SetIn(stdin)
	out := &output{to: stdout}
	root.SetOut(out)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if out.err != nil {
		err = failed(fmt.Errorf("the output is incomplete: %w; make room for it, or send it elsewhere", out.err))
	}
	if err == nil {
		return exitDone
	}
	fmt.Fprintf(stderr, "error: %v\n", err)
	if errors.As(err, &failure{}) {
		return exitFailed
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}
