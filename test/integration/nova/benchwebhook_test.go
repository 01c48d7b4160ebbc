//go:build integration

package nova_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

// BenchmarkWebhook tells the controller's own time from what any webhook costs the API server.
func BenchmarkWebhook(b *testing.B) {
	s := install(b, controlplane.Options{Durable: true})
	r := s.startController(b)
	n := s.newSpace(b)
	n.setPolicy(b, "priorityClassName: {default: platform}, tolerations: {default: []}")
	var deployment appsv1.Deployment
	for document := range strings.SplitSeq(string(novaManifests(b)), "\n---\n") {
		if strings.Contains(document, "kind: Deployment") && strings.Contains(document, "component: os-api") {
			check(b, yaml.Unmarshal([]byte(document), &deployment))
		}
	}
	deployment.Name, deployment.GenerateName = "", "nova-api-"
	var created []*appsv1.Deployment
	// Without this, the reconciler's passes over hundreds of copies would compete for the CPUs.
	deleteAll := func() {
		for _, d := range created {
			check(b, s.client.Delete(b.Context(), d))
		}
		created = nil
	}
	classIn := func(namespace string) string {
		d := deployment.DeepCopy()
		d.Namespace = namespace
		check(b, s.client.Create(b.Context(), d))
		created = append(created, d)
		return d.Spec.Template.Spec.PriorityClassName
	}
	create := func(namespace, wantClass string) func() {
		return func() { equal(b, "the class in "+namespace, wantClass, classIn(namespace)) }
	}
	peer := n.startIdleWebhook(b, r)
	eventually(b, "the class from the idle webhook", "platform", func() string { return classIn(peer) })

	for b.Loop() {
		times := bench.Medians(501, create("default", ""), create(n.namespace, "platform"), create(peer, "platform"), deleteAll)
		without, ours, idle := times[0], times[1], times[2]
		ratio := bench.Ratio(ours, idle)
		const handling = `controller_runtime_webhook_latency_seconds_%s{webhook="/workloads"}`
		b.Logf("the controller's handler took %.2f ms on average", 1000*r.metric(b, fmt.Sprintf(handling, "sum"))/r.metric(b, fmt.Sprintf(handling, "count")))
		bench.Row(b, "creating a Deployment through the webhook", fmt.Sprintf("%s, %.2f×", bench.Millis(ours), ratio),
			fmt.Sprintf("a webhook that only returns that patch: %s; none: %s", bench.Millis(idle), bench.Millis(without)), "at most 1.15×", ratio <= 1.15)
	}
}

// startIdleWebhook returns a namespace whose webhook has the controller's settings, and does no work.
// It asks the replica about the first request, and repeats that answer from then on.
func (n *space) startIdleWebhook(b *testing.B, r replica) (namespace string) {
	namespace = "idle-webhook"
	check(b, n.client.Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	var secret corev1.Secret
	check(b, n.client.Get(b.Context(), client.ObjectKey{Namespace: home, Name: name}, &secret))
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	check(b, err)

	var once sync.Once
	var answer admissionv1.AdmissionReview
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // A body that is cut short gives an answer that the API server refuses.
		once.Do(func() { answer = r.review(b, bytes.ReplaceAll(body, []byte(namespace), []byte(n.namespace))) })
		// The request's own UID comes first, and finding it spares decoding the rest.
		_, rest, _ := bytes.Cut(body, []byte(`"uid":"`))
		uid, _, _ := bytes.Cut(rest, []byte(`"`))
		response := *answer.Response
		response.UID = types.UID(uid)
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: answer.TypeMeta, Response: &response})
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	b.Cleanup(server.Close)

	var shipped registrationv1.MutatingWebhookConfiguration
	var service corev1.Service
	check(b, n.client.Get(b.Context(), client.ObjectKey{Name: name}, &shipped))
	check(b, n.client.Get(b.Context(), client.ObjectKey{Namespace: home, Name: name}, &service))
	hook := shipped.Webhooks[0]
	hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	// A second port of the same Service keeps the certificate valid, and the way there as long.
	const port = 8443
	hook.ClientConfig.Service.Port = new(int32(port))
	service.Spec.Ports[0].Name = "controller"
	service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: "idle", Port: port})
	check(b, n.client.Update(b.Context(), &service))
	n.Route(fmt.Sprint(service.Spec.ClusterIP, ":", port), server.Listener.Addr().String())
	check(b, n.client.Create(b.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace}, Webhooks: []registrationv1.MutatingWebhook{hook},
	}))
	return namespace
}

// review returns the replica's answer to an admission request. It may be called from any goroutine.
func (r replica) review(b *testing.B, body []byte) admissionv1.AdmissionReview {
	answer := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{}}
	// The replica is this benchmark's own process, on loopback.
	direct := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := direct.Post("https://"+r.webhook+"/workloads", "application/json", bytes.NewReader(body))
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&answer)
	}
	if err != nil {
		b.Error(err)
	}
	return answer
}
