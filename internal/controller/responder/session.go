package responder

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

const (
	// sessionLife is how long a change of the catalog can go unnoticed.
	sessionLife = 5 * time.Minute
	// refusalLife keeps a wrong password from being sent at every poll, for which Keystone
	// may lock the account.
	refusalLife = 5 * time.Minute
)

// session is the result of logging in with one version of the Secret.
type session struct {
	cloud         v1alpha1.Cloud
	secretVersion string
	expires       time.Time

	// One of these is set.
	client *openstack.Client
	err    error
}

// renew reads the Secret each time, so that a new password or a withdrawn right counts at once.
func (r *Responder) renew(ctx context.Context, old session, namespace string, cloud v1alpha1.Cloud) session {
	var secret corev1.Secret
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: cloud.SecretName}, &secret); err != nil {
		return session{cloud: cloud, err: explainSecret(cloud.SecretName, err)}
	}
	if old.cloud == cloud && old.secretVersion == secret.ResourceVersion && r.now().Before(old.expires) {
		return old
	}
	credentials, err := openstack.ParseCredentials(secret.Data, cloud.CloudName)
	if err != nil {
		return session{cloud: cloud, err: fmt.Errorf("the Secret %q cannot be used: %w", cloud.SecretName, err)}
	}
	s := session{cloud: cloud, secretVersion: secret.ResourceVersion}
	s.client, err = openstack.Connect(ctx, credentials)
	if err != nil {
		return s.failed(err, r.now())
	}
	s.expires = r.now().Add(sessionLife)
	return s
}

func (s session) failed(err error, now time.Time) session {
	s.client, s.err, s.expires = nil, err, now
	if errors.Is(err, openstack.ErrRefused) {
		s.expires = now.Add(refusalLife)
	}
	return s
}

func explainSecret(name string, err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the controller may not read the Secret %q; bind the ClusterRole nova-workload-controller-cloud in this namespace, as in examples/nova/unattended.yaml. That role covers only the Secret nova-workload-controller-cloud, so another name needs a Role of your own", name)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the Secret %q does not exist; create it in this namespace, with the key %s", name, openstack.CloudsKey)
	}
	return fmt.Errorf("reading the Secret %q failed: %w", name, err)
}
