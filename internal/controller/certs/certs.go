// Package certs makes and renews the webhook's certificate.
//
// A Secret holds the current certificate and the one before it. The webhook
// configuration trusts both, so replicas can switch at their own pace and need
// no leader: the API server's optimistic locking settles who renews.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// renewBefore is a third of the year that client-go gives a certificate.
	renewBefore = 120 * 24 * time.Hour
	// interval bounds how long a replaced webhook configuration lacks its bundle.
	interval = 30 * time.Second
	retry    = time.Second
	timeout  = 10 * time.Second

	previousKey = "previous.crt"
)

// Keeper serves a certificate that the API server trusts.
type Keeper struct {
	// Client must read from the API server: it may not list or watch Secrets.
	Client client.Client
	// Secret and Configuration name the Secret and the
	// MutatingWebhookConfiguration. Both are installed with the controller,
	// so that it needs no right to create either.
	Secret        client.ObjectKey
	Configuration string
	// Serving is told when the certificate in use expires.
	Serving func(notAfter time.Time)

	current atomic.Pointer[tls.Certificate]
}

// NeedLeaderElection makes the manager start the keeper on every replica.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start keeps the certificate fresh until ctx ends.
func (k *Keeper) Start(ctx context.Context) error {
	for {
		wait := interval
		if err := k.Sync(ctx); err != nil {
			wait = retry
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Cannot update the webhook's certificate")
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// GetCertificate is for tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c := k.current.Load(); c != nil {
		return c, nil
	}
	return nil, errors.New("the webhook has no certificate yet")
}

// Sync renews the certificate if that is due, and serves it once it is trusted.
func (k *Keeper) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// In this order, a replica with an outdated Secret also has an outdated
	// configuration, and its write of an old bundle conflicts.
	var (
		config admissionv1.MutatingWebhookConfiguration
		secret corev1.Secret
	)
	if err := errors.Join(k.Client.Get(ctx, client.ObjectKey{Name: k.Configuration}, &config), k.Client.Get(ctx, k.Secret, &secret)); err != nil {
		return fmt.Errorf("%w; apply deploy/controller again", err)
	}
	hosts := hostsOf(&config)
	if len(hosts) == 0 {
		return fmt.Errorf("MutatingWebhookConfiguration %s has no webhook; apply deploy/controller again", k.Configuration)
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !k.serves(pair, hosts) {
		if pair, err = k.renew(ctx, &secret, hosts); err != nil {
			return err
		}
	}
	if err := k.trust(ctx, &config, slices.Concat(secret.Data[corev1.TLSCertKey], secret.Data[previousKey])); err != nil {
		return err
	}
	k.current.Store(&pair)
	k.Serving(pair.Leaf.NotAfter)
	return nil
}

func (k *Keeper) serves(pair tls.Certificate, hosts []string) bool {
	now := time.Now()
	return now.After(pair.Leaf.NotBefore) && pair.Leaf.NotAfter.Sub(now) > renewBefore &&
		!slices.ContainsFunc(hosts, func(host string) bool { return pair.Leaf.VerifyHostname(host) != nil })
}

func (k *Keeper) renew(ctx context.Context, secret *corev1.Secret, hosts []string) (tls.Certificate, error) {
	// The chain ends in an authority whose key is thrown away.
	chain, key, err := cert.GenerateSelfSignedCertKey(hosts[0], nil, hosts[1:])
	if err != nil {
		return tls.Certificate{}, err
	}
	previous := secret.Data[corev1.TLSCertKey]
	secret.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}
	if _, err := cert.ParseCertsPEM(previous); err == nil {
		secret.Data[previousKey] = previous
	}
	if err := k.Client.Update(ctx, secret); err != nil {
		return tls.Certificate{}, err
	}
	log.FromContext(ctx).Info("Made a webhook certificate", "hosts", hosts)
	return tls.X509KeyPair(chain, key)
}

func (k *Keeper) trust(ctx context.Context, config *admissionv1.MutatingWebhookConfiguration, bundle []byte) error {
	if !slices.ContainsFunc(config.Webhooks, func(w admissionv1.MutatingWebhook) bool { return !bytes.Equal(w.ClientConfig.CABundle, bundle) }) {
		return nil
	}
	patch := client.StrategicMergeFrom(config.DeepCopy(), client.MergeFromWithOptimisticLock{})
	for i := range config.Webhooks {
		config.Webhooks[i].ClientConfig.CABundle = bundle
	}
	if err := k.Client.Patch(ctx, config, patch); err != nil {
		return err
	}
	// The API server takes up the bundle through a cache of its own.
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retry):
		return nil
	}
}

// hostsOf returns the names that the API server will check the certificate for.
func hostsOf(config *admissionv1.MutatingWebhookConfiguration) []string {
	var hosts []string
	for _, w := range config.Webhooks {
		if s := w.ClientConfig.Service; s != nil {
			hosts = append(hosts, s.Name+"."+s.Namespace+".svc")
		} else if w.ClientConfig.URL != nil {
			if u, err := url.Parse(*w.ClientConfig.URL); err == nil {
				hosts = append(hosts, u.Hostname())
			}
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
