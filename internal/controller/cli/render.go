package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/render"
)

const policyHelp = `A policy file is a NovaWorkloadPolicy, a Nova chart values file, or an
OpenStack resource with operatorOverrides. A later file beats an earlier one.`

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render --policy FILE [--nodes FILE]",
		Short: "Apply a policy to manifests, from stdin to stdout",
		Long: `Apply a policy to the manifests on stdin, and print them. Documents that the
policy does not change pass through as they are. It works as a Helm
post-renderer, and needs no cluster.

` + policyHelp,
		Example: `  nova-workload-controller render --policy examples/nova/policy.yaml \
    --nodes examples/nova/nodes.yaml < examples/nova/manifests.yaml

  helm upgrade --install nova ./nova --post-renderer nova-workload-controller \
    --post-renderer-args render --post-renderer-args --policy=policy.yaml`,
	}
	return offline(cmd, func(r render.Renderer) ([]byte, error) {
		if f, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(f.Fd())) {
			return nil, errors.New("stdin is a terminal; pipe the manifests in, or redirect a file with <")
		}
		out, err := r.Render(cmd.InOrStdin())
		return out, inFile("stdin", err)
	})
}

func valuesCommand() *cobra.Command {
	var withCPUSets bool
	cmd := offline(&cobra.Command{
		Use:   "values --policy FILE [--nodes FILE] [--cpu-sets]",
		Short: "Print a policy's classes, and the hosts' CPU sets, as values for the Nova chart",
		Long: `Print the policy's priority and runtime classes as values for the Nova chart.
Values also reach the hooks that Helm 3 hides from a post-renderer.

With --cpu-sets, also print each Node's cpu_dedicated_set and cpu_shared_set as
the chart's per-host overrides, so that Nova can run without the controller.
They have the memory settings too, if the policy delivers those.
The chart replaces every nova-compute pod when its list of hosts changes.

` + policyHelp,
		Example: `  nova-workload-controller values --policy examples/nova/policy.yaml \
    --nodes examples/nova/nodes.yaml > classes.yaml
  helm upgrade --install nova ./nova --values classes.yaml`,
	}, func(r render.Renderer) ([]byte, error) { return r.Values(withCPUSets) })
	cmd.Flags().BoolVar(&withCPUSets, "cpu-sets", false, "also print each host's CPU sets; needs --nodes")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if withCPUSets && !cmd.Flags().Changed("nodes") {
			return errors.New("--cpu-sets needs the Nodes; save 'kubectl get nodes -o yaml' and pass it with --nodes")
		}
		return nil
	}
	return cmd
}

// offline completes a command that reads policy files and prints a result.
func offline(cmd *cobra.Command, produce func(render.Renderer) ([]byte, error)) *cobra.Command {
	var (
		policyFiles []string
		nodesFile   string
		r           render.Renderer
	)
	cmd.Args, cmd.DisableFlagsInUseLine = cobra.NoArgs, true
	cmd.Flags().StringArrayVar(&policyFiles, "policy", nil, "policy `FILE`; may be repeated")
	cmd.Flags().StringVar(&nodesFile, "nodes", "", "`FILE` with the output of 'kubectl get nodes -o yaml'; pool rules need it")
	cmd.Flags().StringVarP(&r.Namespace, "namespace", "n", "", "`NAME` of the namespace of objects that name none (default: the policy's)")
	cmd.RunE = func(*cobra.Command, []string) error {
		if len(policyFiles) == 0 {
			return errors.New("--policy FILE is required")
		}
		r.Warn = func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", text) }
		if err := load(&r, policyFiles, nodesFile); err != nil {
			return failed(err)
		}
		out, err := produce(r)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(out)
		}
		return failed(err)
	}
	return cmd
}

func load(r *render.Renderer, policyFiles []string, nodesFile string) (err error) {
	for _, path := range policyFiles {
		set, err := readFile(path, policy.Load)
		if err != nil {
			return err
		}
		// With idle rules, the output would silently lose its tolerations.
		if nodesFile == "" && slices.ContainsFunc(set, func(p policy.Policy) bool { return len(p.Pools) > 0 }) {
			return inFile(path, errors.New("its pool rules need the Nodes; save 'kubectl get nodes -o yaml' and pass it with --nodes"))
		}
		r.Policies = append(r.Policies, set...)
	}
	if nodesFile == "" {
		return nil
	}
	r.Snapshot, err = readFile(nodesFile, render.ReadSnapshot)
	for _, node := range r.Snapshot.Fleet.Nodes() {
		if node.Problem != "" {
			r.Warn(fmt.Sprintf("%s: Node %q: %s", nodesFile, node.Name, node.Problem))
		}
	}
	return err
}

func readFile[T policy.Set | render.Snapshot](path string, read func(io.Reader) (T, error)) (value T, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		value, err = read(f)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%w; give the path of a file that you can read", pathErr.Err)
	}
	return value, inFile(path, err)
}

// inFile names the file on every line of an error.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(path + ": " + strings.ReplaceAll(err.Error(), "\n", "\nerror: "+path+": "))
}
