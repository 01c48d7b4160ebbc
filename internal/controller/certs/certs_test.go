package certs

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

// The bubble's clock makes the months pass at once.
func TestTwoReplicasStayTrustedThroughRenewalAndDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "name"}}
		config := &admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "name"},
			Webhooks:   []admissionv1.MutatingWebhook{{Name: "a", ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "ns", Name: "name"}}}},
		}
		api := fake.NewClientBuilder().WithObjects(secret, config).Build()
		replica := func() *Keeper {
			return &Keeper{Client: api, Secret: client.ObjectKeyFromObject(secret), Configuration: "name", Serving: func(time.Time) {}}
		}
		// trusted checks what a replica serves, as the API server would.
		trusted := func(k *Keeper) *x509.Certificate {
			t.Helper()
			must(api.Get(t.Context(), client.ObjectKeyFromObject(config), config))
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(config.Webhooks[0].ClientConfig.CABundle)
			pair, err := k.GetCertificate(nil)
			must(err)
			_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "name.ns.svc"})
			must(err)
			return pair.Leaf
		}

		a, b := replica(), replica()
		must(a.Sync(t.Context()))
		must(b.Sync(t.Context()))
		first := trusted(a)
		if !first.Equal(trusted(b)) {
			t.Error("the second replica made a certificate of its own")
		}

		time.Sleep(time.Until(first.NotAfter) - renewBefore + time.Hour)
		must(a.Sync(t.Context()))
		if trusted(a).Equal(first) || !trusted(b).Equal(first) {
			t.Error("want one replica on the new certificate and one still on the old")
		}

		must(api.Get(t.Context(), a.Secret, secret))
		secret.Data[corev1.TLSCertKey] = []byte("damaged")
		must(api.Update(t.Context(), secret))
		must(b.Sync(t.Context()))
		repaired := trusted(b)

		config.Webhooks[0].ClientConfig.CABundle = nil
		must(api.Update(t.Context(), config))
		must(a.Sync(t.Context()))
		if !trusted(a).Equal(repaired) {
			t.Error("a lost bundle cost a new certificate")
		}
	})
}
