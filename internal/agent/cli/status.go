package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// patience is how long --wait bears with a node that lacks the config or a live agent, while
// nothing else happens. A ConfigMap takes up to two minutes to reach a pod.
const patience = 5 * time.Minute

type statusCommand struct {
	*app
	local, wait, proposed, observe        bool
	node, kubeconfig, selector, namespace string
	timeout, stableFor                    time.Duration

	sightings rollout.Sightings
	// podsAreHidden says that the credential may not list the agent's pods.
	podsAreHidden bool
}

func (a *app) status() *cobra.Command {
	s := &statusCommand{app: a}
	cmd := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show the state of every node, one node in full, or this host's history",
		Example: `  kubelet-cpu-agent status
  kubelet-cpu-agent status compute-1
  kubelet-cpu-agent status --proposed --wait --config site/proposed.yaml
  kubelet-cpu-agent status --wait --config site/config.yaml
  sudo kubelet-cpu-agent status --local`,
		Args: cobra.MaximumNArgs(1),
		RunE: s.run,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVar(&s.local, "local", false, "read this host's state instead of the API server")
	f.BoolVar(&s.proposed, "proposed", false, "group the nodes by what "+config.ProposalName+" would do to them")
	f.StringVar(&s.kubeconfig, "kubeconfig", a.Getenv(config.EnvName("kubeconfig")), "kubeconfig `file` (default: as kubectl finds it)")
	f.StringVarP(&s.selector, "selector", "l", "", "label `selector` for the Nodes")
	f.StringVar(&s.namespace, "lease-namespace", cmp.Or(a.Getenv(config.EnvName("lease-namespace")), nodeapi.DefaultNamespace), "`namespace` of the Leases with which nodes take turns")
	f.BoolVar(&s.wait, "wait", false, "show progress until every agent is done, with the file of --config if that is given; exit with 1 if that cannot happen")
	f.BoolVar(&s.observe, "observe", false, "with --wait, whether the agents are to observe, where Helm or a flag says that (default: as in the file of --config, or else either)")
	f.DurationVar(&s.stableFor, "stable-for", 5*time.Second, "`time` that a result must last before --wait believes it")
	f.DurationVar(&s.timeout, "timeout", 0, "`time` after which --wait gives up (default: never)")
	cmd.MarkFlagsMutuallyExclusive("local", "wait")
	return cmd
}

func (s *statusCommand) run(cmd *cobra.Command, args []string) error {
	s.node = cmp.Or(args...)
	if len(args) > 0 && (s.node == "" || s.local || s.selector != "") {
		return errors.New("give either a Node's name, --selector or --local")
	}
	if s.local {
		ag, err := s.agent(cmd)
		if err != nil {
			return err
		}
		return s.showLocal(cmd.Context(), ag)
	}
	goal := rollout.Goal{Proposed: s.proposed}
	// The variable for --config is for the agent's own pod, and says nothing of what to wait for.
	if s.wait && cmd.Flags().Changed("config") {
		loader := &config.Loader{Host: host.Saved("/"), Path: s.configPath}
		c, err := loader.Load()
		if err == nil && c.ID == "" {
			err = loader.Lost(&config.Config{IsBlank: true})
		}
		if err != nil {
			return failure{err}
		}
		goal.Config, goal.Observe = c.ID, &c.Observe
	}
	if cmd.Flags().Changed("observe") {
		goal.Observe = &s.observe
	}
	return s.showFleet(cmd.Context(), goal)
}

// connect returns a person's way to the cluster, and to one Node if that is not "". Otherwise says what works without one.
func (a *app) connect(kubeconfig, node, otherwise string) (*kube.Client, error) {
	if a.hostRoot != "/" && kubeconfig == "" {
		return nil, errors.New("with --host-root, a command that asks the cluster needs --kubeconfig; or " + otherwise)
	}
	restConfig, err := kube.LoadUserKubeconfig(kubeconfig)
	if err != nil {
		return nil, failure{fmt.Errorf("no cluster to ask; pass --kubeconfig, or %s: %w", otherwise, err)}
	}
	client, err := kube.NewClient(restConfig, node)
	return client, asFailure(err)
}

func (s *statusCommand) showFleet(ctx context.Context, goal rollout.Goal) error {
	client, err := s.connect(s.kubeconfig, "", "run status --local for this host")
	if err != nil {
		return err
	}
	fleet, err := s.read(ctx, client)
	if err != nil {
		return failure{err}
	}
	var unfinished error
	if s.wait {
		fleet, unfinished = s.await(ctx, client, fleet, goal)
	}
	if s.proposed {
		preview := report.NewPreview(fleet)
		return cmp.Or(show(s.app, preview, func(t report.Terminal) { t.Preview(preview) }), unfinished)
	}
	if s.node != "" {
		return cmp.Or(show(s.app, fleet.Nodes[0], func(t report.Terminal) { t.Node(fleet.Nodes[0]) }), unfinished)
	}
	return cmp.Or(show(s.app, fleet, func(t report.Terminal) { t.Fleet(fleet) }), unfinished)
}

func (s *statusCommand) read(ctx context.Context, client *kube.Client) (rollout.Fleet, error) {
	nodes, err := s.readNodes(ctx, client)
	if err != nil {
		return rollout.Fleet{}, err
	}
	// Without the Leases, a halt still shows in the waiting nodes' reasons.
	slots, err := client.Slots(ctx, s.namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return rollout.Fleet{}, fmt.Errorf("cannot list the Leases: %w", err)
	}
	agents, err := client.AgentPods(ctx)
	switch {
	case apierrors.IsForbidden(err) && !s.podsAreHidden:
		s.podsAreHidden = true
		fmt.Fprintln(s.Stderr, "You may not list pods, so an agent whose pod has died may not be shown as Stale.")
	case err != nil && !apierrors.IsForbidden(err):
		return rollout.Fleet{}, fmt.Errorf("cannot list the agent's pods: %w", err)
	}
	holders, err := readOtherHolders(ctx, client, slots, nodes)
	return s.sightings.Summarize(nodes, slots, agents, holders...), err
}

func (s *statusCommand) readNodes(ctx context.Context, client *kube.Client) ([]corev1.Node, error) {
	const offline = "status --local works without the API server"
	if s.node == "" {
		nodes, err := client.Nodes(ctx, s.selector)
		if err != nil {
			return nil, fmt.Errorf("cannot list the Nodes; %s: %w", offline, err)
		}
		return nodes, nil
	}
	switch node, err := client.NodeNamed(ctx, s.node); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the cluster has no Node %.260q; status without a name lists them all", s.node)
	case err != nil:
		return nil, fmt.Errorf("cannot read the Node; %s: %w", offline, err)
	default:
		return []corev1.Node{*node}, nil
	}
}

// readOtherHolders returns the Nodes that hold a slot and were not asked for. Their turns bear on the others.
func readOtherHolders(ctx context.Context, client *kube.Client, slots []coordinationv1.Lease, listed []corev1.Node) ([]corev1.Node, error) {
	var holders []corev1.Node
	for i := range slots {
		name := rollout.Holder(&slots[i])
		if name == "" || slices.ContainsFunc(listed, func(node corev1.Node) bool { return node.Name == name }) {
			continue
		}
		if node, err := client.NodeNamed(ctx, name); err == nil {
			holders = append(holders, *node)
		} else if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("cannot read the Node %s, which holds a slot: %w", name, err)
		}
	}
	return holders, nil
}

// await outlasts an API server that is briefly away, as during its own node's turn.
func (s *statusCommand) await(ctx context.Context, client *kube.Client, fleet rollout.Fleet, goal rollout.Goal) (rollout.Fleet, error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	watch := rollout.Watch{StableFor: s.stableFor, Patience: patience}
	var err error
	for shown := ""; ; {
		progress := fleet.Progress(goal)
		line := report.Progress(progress)
		if err != nil {
			line = report.Escape(err.Error())
			watch.Interrupt()
		}
		if line != shown {
			fmt.Fprintln(s.Stderr, time.Now().Format(time.TimeOnly), line)
			shown = line
		}
		if err == nil {
			if isOver, cause := watch.See(progress, time.Now()); isOver {
				return fleet, asFailure(cause)
			}
		}
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
			return fleet, failure{errors.New(strings.TrimSuffix("gave up before every node was done: "+cmp.Or(progress.Failure, progress.Doubt, progress.Wait), ": "))}
		}
		var next rollout.Fleet
		if next, err = s.read(ctx, client); err == nil {
			fleet = next
		}
	}
}
