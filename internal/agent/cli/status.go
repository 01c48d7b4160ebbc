package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

type statusCommand struct {
	*app
	local, wait                     bool
	kubeconfig, selector, namespace string
	timeout, stableFor              time.Duration
	sightings                       rollout.Sightings
}

func (a *app) status() *cobra.Command {
	s := &statusCommand{app: a}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node of the cluster, or what happened on this one",
		Example: `  kubelet-cpu-agent status
  kubelet-cpu-agent status --wait --stable-for 2m
  sudo kubelet-cpu-agent status --local`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.local {
				return s.showLocal()
			}
			return s.showFleet(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVar(&s.local, "local", false, "read this host's state instead of the API server")
	f.StringVar(&s.kubeconfig, "kubeconfig", a.Getenv(config.EnvName("kubeconfig")), "kubeconfig `file` (default: as kubectl finds it)")
	f.StringVarP(&s.selector, "selector", "l", "", "label `selector` for the Nodes")
	f.StringVar(&s.namespace, "lease-namespace", cmp.Or(a.Getenv(config.EnvName("lease-namespace")), nodeapi.DefaultNamespace), "`namespace` of the Leases that coordinate restarts")
	f.BoolVar(&s.wait, "wait", false, "show progress until every agent is done; exit with 1 if the rollout halts")
	f.DurationVar(&s.stableFor, "stable-for", 5*time.Second, "`time` that all must stay done, since an edit takes a while to reach the nodes")
	f.DurationVar(&s.timeout, "timeout", 0, "`time` after which --wait gives up (default: never)")
	cmd.MarkFlagsMutuallyExclusive("local", "wait")
	return cmd
}

func (s *statusCommand) showLocal() error {
	h, err := s.host()
	if err != nil {
		return err
	}
	store, err := state.Open(h)
	if err != nil {
		return failure{err}
	}
	nova, novaErr := state.OpenNova(h)
	memory, memoryErr := state.OpenMemory(h)
	if err := cmp.Or(novaErr, memoryErr); err != nil {
		return failure{err}
	}
	local := report.NewLocal(store.State, nova.NovaRecord, memory.MemoryRecord, time.Now())
	return show(s.app, local, func(t report.Terminal) { t.Local(local) })
}

func (s *statusCommand) showFleet(ctx context.Context) error {
	if s.hostRoot != "/" && s.kubeconfig == "" {
		return errors.New("with --host-root, status needs --local or --kubeconfig")
	}
	restConfig, err := kube.LoadUserKubeconfig(s.kubeconfig)
	if err != nil {
		return failure{fmt.Errorf("no cluster to ask; pass --kubeconfig, or --local for this host: %w", err)}
	}
	client, err := kube.NewClient(restConfig, "")
	if err != nil {
		return failure{err}
	}
	status, err := s.read(ctx, client)
	if err != nil {
		return failure{err}
	}
	var unfinished error
	if s.wait {
		status, unfinished = s.await(ctx, client, status)
	}
	return cmp.Or(show(s.app, status, func(t report.Terminal) { t.Fleet(status) }), unfinished)
}

func (s *statusCommand) read(ctx context.Context, client *kube.Client) (rollout.Fleet, error) {
	nodes, err := client.Nodes(ctx, s.selector)
	if err != nil {
		return rollout.Fleet{}, fmt.Errorf("cannot list the Nodes; status --local works without the API server: %w", err)
	}
	// Without the Leases, a halt still shows in the waiting nodes' reasons.
	slots, err := client.Slots(ctx, s.namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return rollout.Fleet{}, fmt.Errorf("cannot list the Leases: %w", err)
	}
	return s.sightings.Summarize(nodes, slots), nil
}

// await outlasts an API server that is briefly away, as during its own node's turn.
func (s *statusCommand) await(ctx context.Context, client *kube.Client, status rollout.Fleet) (rollout.Fleet, error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	var err error
	for shown, since := "", time.Now(); ; {
		line := report.Summary(status)
		if err != nil {
			line = report.Escape(err.Error())
		}
		if line != shown {
			fmt.Fprintln(s.Stderr, time.Now().Format(time.TimeOnly), line)
			shown, since = line, time.Now()
		}
		// A halt must last too: the edit that ends it may be on its way.
		if stable := err == nil && time.Since(since) >= s.stableFor; stable && (status.Halted != "" || status.Summary[nodeapi.RolledBack] > 0) {
			return status, failure{errors.New("the rollout has halted")}
		} else if stable && status.Settled() {
			return status, nil
		}
		select {
		case <-ctx.Done():
			return status, failure{errors.New("gave up before every node was done")}
		case <-time.After(2 * time.Second):
		}
		var next rollout.Fleet
		if next, err = s.read(ctx, client); err == nil {
			status = next
		}
	}
}
