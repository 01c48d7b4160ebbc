// Package setup gives Nova's namespace what a chart cannot: a label on a namespace that
// is another release's, and a policy whose CRD comes with the same release.
package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
)

// pace is cheap, since a look that finds nothing to do reads only caches.
const pace = 2 * time.Second

// Keeper keeps one namespace opted in, and gives it a default policy for as long as it has no other.
type Keeper struct {
	View   *view.View
	Client client.Client
	// CloudSecret is "" if restarts of nova-compute are left to a person.
	Namespace, CloudSecret string
}

// Start implements manager.Runnable.
func (k Keeper) Start(ctx context.Context) error {
	logged := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if k.View.Ready() != nil {
			return
		}
		if err := errors.Join(k.keepLabel(ctx), k.keepPolicy(ctx)); err != nil && err.Error() != logged {
			logged = err.Error()
			log.FromContext(ctx).Error(err, "Cannot set up Nova's namespace, and will try again", "namespace", k.Namespace)
		}
	}, pace)
	return nil
}

func (k Keeper) keepLabel(ctx context.Context) error {
	if _, err := k.View.NamespaceUID(k.Namespace); !errors.Is(err, view.ErrNotEnabled) {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, v1alpha1.NamespaceLabel, v1alpha1.NamespaceEnabled)
	return k.Client.Patch(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: k.Namespace}}, client.RawPatch(types.MergePatchType, patch))
}

func (k Keeper) keepPolicy(ctx context.Context) error {
	policies, err := k.View.Policies(ctx, k.Namespace)
	if err != nil {
		return err
	}
	if len(policies) == 0 {
		return client.IgnoreAlreadyExists(k.Client.Create(ctx, policy.Default(k.Namespace, k.spec(v1alpha1.Spec{}))))
	}
	i := slices.IndexFunc(policies, policy.IsDefault)
	if i < 0 {
		return nil
	}
	own := &policies[i]
	if len(policies) > 1 {
		return client.IgnoreNotFound(k.Client.Delete(ctx, own))
	}
	wanted := k.spec(own.Spec)
	if equality.Semantic.DeepEqual(wanted, own.Spec) {
		return nil
	}
	own.Spec = wanted
	return k.Client.Update(ctx, own)
}

// spec changes no workload until an agent has published CPU sets, which none does while it observes.
// So the agents' switch is the controller's too. Until then it only tries the cloud's credential.
func (k Keeper) spec(was v1alpha1.Spec) v1alpha1.Spec {
	var spec v1alpha1.Spec
	if k.CloudSecret != "" {
		spec.Cloud = &v1alpha1.Cloud{SecretName: k.CloudSecret}
	}
	if !was.NovaCPUSets && !slices.ContainsFunc(k.View.Fleet().Nodes(), fleet.Node.HasCPUs) {
		return spec
	}
	spec.NovaCPUSets, spec.Rollout = true, v1alpha1.Immediate
	if spec.Cloud != nil {
		spec.NovaRestart = v1alpha1.RestartAuto
	}
	return spec
}
