package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func (a *app) allow() *cobra.Command {
	var node, kubeconfig string
	cmd := &cobra.Command{
		Use:   "allow CODE --node NODE",
		Short: "Let the change that a finding holds up on one node go ahead",
		Long: "Let the change that a finding now holds up on one node go ahead despite it. That\n" +
			"covers no other node and no later change. status NODE shows what you accept.",
		Example:   "  kubelet-cpu-agent allow pending-edits --node compute-1",
		Args:      cobra.ExactArgs(1),
		ValidArgs: code.Overridable(),
	}
	cmd.Flags().StringVar(&node, "node", "", "`name` of the Node")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", a.Getenv(config.EnvName("kubeconfig")), "kubeconfig `file` (default: as kubectl finds it)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if node == "" {
			return errors.New("name the Node with --node")
		}
		c, err := codeNamed(args[0])
		if err != nil {
			return err
		}
		if !c.Overridable {
			return failure{fmt.Errorf("%s cannot be allowed; explain %[1]s says what to do", c.Name)}
		}
		client, err := a.connect(kubeconfig, node, "run apply --override "+c.Name+" on the node")
		if err != nil {
			return err
		}
		allowed, err := allowOn(cmd.Context(), client, node, c)
		if err != nil {
			return failure{err}
		}
		return show(a, allowed, func(t report.Terminal) { t.Allowed(allowed) })
	}
	return cmd
}

func allowOn(ctx context.Context, client *kube.Client, name string, c code.Code) (report.Allowed, error) {
	link, allowed := kube.Link{API: client}, report.Allowed{Node: name}
	err := link.Edit(ctx, func(patch *kube.Patch) {
		shown := nodeapi.ParseReport(link.Node.Annotations)
		allowed.Revision = shown.Revision
		allowed.Findings = slices.DeleteFunc(shown.Obstacles, func(r nodeapi.Remark) bool { return r.Code != c.Name })
		if len(allowed.Findings) > 0 {
			patch.IfUnchanged()
			patch.Annotate(nodeapi.AllowAnnotation, nodeapi.Encode(extendAllowance(link.Node, shown.Revision, c)))
		}
	})
	switch {
	case apierrors.IsNotFound(err):
		return allowed, fmt.Errorf("the cluster has no Node %.260q; status lists them all", name)
	case err != nil:
		return allowed, fmt.Errorf("cannot annotate the Node: %w", err)
	case len(allowed.Findings) == 0:
		return allowed, fmt.Errorf("%s holds nothing up on %s; status %[2]s shows what does", c.Name, name)
	}
	return allowed, nil
}

// extendAllowance keeps what was allowed before for the same change.
func extendAllowance(node *corev1.Node, revision string, c code.Code) nodeapi.Allowance {
	allowance := nodeapi.ParseAllowance(node.Annotations[nodeapi.AllowAnnotation])
	if allowance.Revision != revision {
		allowance = nodeapi.Allowance{Revision: revision}
	}
	if !slices.Contains(allowance.Codes, c.Name) {
		allowance.Codes = append(allowance.Codes, c.Name)
	}
	return allowance
}
