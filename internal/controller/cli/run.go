package cli

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/manager"
)

// gcPercent is half of Go's default. The heap is mostly a cache that grows with the cluster, and
// the controller is mostly idle, so collecting twice as often saves more than it costs.
const gcPercent = 50

func runCommand(version string) *cobra.Command {
	var (
		options        = manager.Options{Version: version}
		rules          = clientcmd.NewDefaultClientConfigLoadingRules()
		webhookAddress string
	)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the admission webhook and the reconciler",
		Long: `Apply each namespace's NovaWorkloadPolicy in a cluster, and report in its
status. This is what the Deployment in deploy/controller runs, and it needs the
other objects from there.`,
		Example: `  kubectl apply -k deploy/controller
  nova-workload-controller run --kubeconfig ~/.kube/config --webhook-address 127.0.0.1:9443`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			host, portText, err := net.SplitHostPort(webhookAddress)
			port, portErr := strconv.ParseUint(portText, 10, 16)
			if err != nil || portErr != nil || port == 0 {
				return fmt.Errorf("--webhook-address %q is not HOST:PORT, such as :9443", webhookAddress)
			}
			options.WebhookHost, options.WebhookPort = host, int(port)
			debug.SetGCPercent(gcPercent)

			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
			if err != nil {
				return failed(fmt.Errorf("no cluster to talk to: %w; run in a pod, or give --kubeconfig", err))
			}
			logger := logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			log.SetLogger(logger)
			klog.SetLogger(logger)
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return failed(manager.Run(ctx, config, options))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "kubeconfig `FILE` (default: as kubectl, else the pod's service account)")
	flags.StringVar(&options.Namespace, "namespace", "kubelet-cpu-agent", "`NAME` of the namespace with the controller's Secret and Lease")
	flags.StringVar(&options.NovaNamespace, "nova-namespace", "", "`NAME` of a namespace to opt in, and to give a default policy while it has none")
	flags.StringVar(&options.CloudSecret, "cloud-secret", "", "`NAME` of the Secret there with which the default policy makes handovers unattended")
	flags.StringVar(&webhookAddress, "webhook-address", ":9443", "`HOST:PORT` to serve the webhook on")
	flags.StringVar(&options.MetricsAddress, "metrics-address", ":8080", "`HOST:PORT` to serve /metrics on; 0 turns it off")
	flags.StringVar(&options.HealthAddress, "health-address", ":8081", "`HOST:PORT` to serve /healthz and /readyz on; 0 turns them off")
	return cmd
}
