// Package manager wires the view, the webhook, the reconciler and the
// certificates into one process.
package manager

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/source"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/certs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/metrics"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/reconciler"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/setup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/webhook"
)

const (
	// name is that of the Secret, the Lease and the webhook configuration.
	name = "nova-workload-controller"
	// settle turns a burst of events, such as a fleet coming up, into one pass.
	settle = 500 * time.Millisecond
	// drain keeps the webhook answering until the Service has dropped a pod
	// that is stopping. A request that found it closed would go unchanged.
	drain = 3 * time.Second
	// clouds is how many namespaces can wait for their OpenStack at a time.
	clouds = 8
)

// Options configures Run.
type Options struct {
	Version string
	// Namespace holds the controller's Secret and Lease.
	Namespace string
	// NovaNamespace, if it is not "", is opted in and gets a default policy, with CloudSecret if that is not "".
	NovaNamespace, CloudSecret string

	WebhookHost                   string
	WebhookPort                   int
	MetricsAddress, HealthAddress string
}

// Run runs the controller until ctx ends or it loses the leadership.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	// The API server's own fairness protects it, and the only warnings would
	// be the webhook's, which the status already has.
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	direct, err := client.New(config, client.Options{Scheme: scheme, FieldOwner: name})
	if err != nil {
		return err
	}
	m := metrics.New(ctrlmetrics.Registry, o.Version)
	keeper := &certs.Keeper{
		Client: direct, Secret: client.ObjectKey{Namespace: o.Namespace, Name: name}, Configuration: name,
		Serving: m.SetCertificateExpiry,
	}
	mgr, err := ctrl.New(config, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         view.CacheOptions(),
		Metrics:                       metricsserver.Options{BindAddress: o.MetricsAddress},
		HealthProbeBindAddress:        o.HealthAddress,
		LeaderElection:                true,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       o.Namespace,
		LeaderElectionReleaseOnCancel: true,
		WebhookServer: ctrlwebhook.NewServer(ctrlwebhook.Options{
			Host: o.WebhookHost, Port: o.WebhookPort,
			TLSOpts: []func(*tls.Config){func(c *tls.Config) { c.GetCertificate = keeper.GetCertificate }},
		}),
	})
	if err != nil {
		return fmt.Errorf("%w; check that the API server at %s is up, and that the addresses to listen on are free", err, config.Host)
	}

	v := view.New(mgr)
	answers := responder.New(v, direct)
	server := mgr.GetWebhookServer()
	server.Register("/workloads", &admission.Webhook{Handler: webhook.FailOpen(webhook.Workloads{View: v, Metrics: m})})
	server.Register("/policies", &admission.Webhook{Handler: webhook.FailOpen(admission.HandlerFunc(webhook.CheckPolicy))})
	err = errors.Join(
		mgr.Add(keeper),
		mgr.Add(v),
		addQueue(mgr, v, "nova-workloads", controller.TypedOptions[string]{Reconciler: reconciler.Reconciler{View: v, Responder: answers, Client: direct, Metrics: m}}),
		addQueue(mgr, v, "nova-handovers", controller.TypedOptions[string]{Reconciler: answers, MaxConcurrentReconciles: clouds}),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("view", func(*http.Request) error { return v.Ready() }),
		mgr.AddReadyzCheck("webhook", server.StartedChecker()),
	)
	if err == nil && o.NovaNamespace != "" {
		err = mgr.Add(setup.Keeper{View: v, Client: direct, Namespace: o.NovaNamespace, CloudSecret: o.CloudSecret})
	}
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(drain, stop) })
	return mgr.Start(running)
}

// addQueue gives a reconciler its own queue of the namespaces that have changed.
func addQueue(mgr ctrl.Manager, v *view.View, queueName string, options controller.TypedOptions[string]) error {
	c, err := controller.NewTyped(queueName, mgr, options)
	if err != nil {
		return err
	}
	return c.Watch(source.TypedFunc[string](func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string]) error {
		return v.Subscribe(ctx, func(namespace string) { queue.AddAfter(namespace, settle) })
	}))
}
