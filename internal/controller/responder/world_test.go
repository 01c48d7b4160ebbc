package responder

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	namespace = "openstack"
	ours      = "kubelet-cpu-agent[here]: test"
)

var sets = nodeapi.NovaCPUs{Dedicated: "4-7", Shared: "2-3"}

// world is a namespace with an unattended policy, one Node, its pod and its service. It is
// also the View.
type world struct {
	t         *testing.T
	cloud     *fakeCloud
	client    client.Client
	responder *Responder
	now       time.Time

	nodes    []fleet.Node
	spec     v1alpha1.Spec
	optedOut bool
	// deletes has the options of each deletion that was no dry run.
	deletes []client.DeleteOptions
}

func newWorld(t *testing.T, step nodeapi.HandoverStep) *world {
	w := &world{t: t, cloud: startCloud(t), now: time.Now()}
	w.cloud.services = []openstack.Service{{ID: "1", Host: "a", Status: "enabled", State: "up"}}
	w.nodes = []fleet.Node{{Name: "a", CPUs: sets}}
	w.step(step)
	w.spec = v1alpha1.Spec{NovaCPUSets: true, NovaRestart: v1alpha1.RestartAuto, Cloud: &v1alpha1.Cloud{SecretName: "cloud"}}

	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}
	}
	ds := &appsv1.DaemonSet{ObjectMeta: meta("compute")}
	ds.Spec.Template.Spec.Containers = []corev1.Container{{Name: podinfo.ComputeContainer}}
	w.check(handover.Wire(&ds.Spec.Template.Spec))
	saved, err := json.Marshal(ds)
	w.check(err)
	pod := &corev1.Pod{ObjectMeta: meta("pod"), Spec: ds.Spec.Template.Spec}
	pod.Spec.NodeName, pod.Annotations = "a", handover.Annotate(podinfo.Of(pod), handover.Settings{NovaCPUs: sets})
	pod.Labels = map[string]string{"application": "nova", "component": "compute", appsv1.DefaultDaemonSetUniqueLabelKey: "hash"}
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(ds, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	clouds := "clouds: {c: {auth: {auth_url: '" + w.cloud.url + "', username: u, password: p, project_id: p}}}"

	w.client = fake.NewClientBuilder().WithObjects(ds, pod,
		&appsv1.ControllerRevision{ObjectMeta: meta("compute-hash"), Data: runtime.RawExtension{Raw: saved}},
		&corev1.Secret{ObjectMeta: meta("cloud"), Data: map[string][]byte{openstack.CloudsKey: []byte(clouds)}},
	).WithInterceptorFuncs(interceptor.Funcs{Delete: w.delete}).Build()
	w.restartController()
	return w
}

func (w *world) delete(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
	if all := new(client.DeleteOptions).ApplyOptions(options); len(all.DryRun) == 0 {
		w.deletes = append(w.deletes, *all)
	}
	return c.Delete(ctx, object, options...)
}

func (w *world) restartController() {
	w.responder = New(w, w.client)
	w.responder.now = func() time.Time { return w.now }
}

func (w *world) Ready() error       { return nil }
func (w *world) Fleet() fleet.Fleet { return fleet.New(w.nodes) }
func (w *world) Notify(string)      {}

func (w *world) NamespaceUID(string) (types.UID, error) {
	if w.optedOut {
		return "", view.ErrNotEnabled
	}
	return "here", nil
}

func (w *world) Policies(context.Context, string) ([]v1alpha1.NovaWorkloadPolicy, error) {
	return []v1alpha1.NovaWorkloadPolicy{{Spec: w.spec}}, nil
}

func (w *world) Pods(ctx context.Context, _ string) (pods []*podinfo.Pod, err error) {
	var list corev1.PodList
	err = w.client.List(ctx, &list)
	for _, pod := range list.Items {
		pods = append(pods, podinfo.Of(&pod))
	}
	return pods, err
}

func (w *world) DaemonSets(ctx context.Context, _ string) ([]appsv1.DaemonSet, error) {
	var list appsv1.DaemonSetList
	err := w.client.List(ctx, &list)
	return list.Items, err
}

// step moves the Node's handover, in which "" is its end.
func (w *world) step(step nodeapi.HandoverStep) {
	w.nodes[0].Handover = nodeapi.Handover{}
	if step != "" {
		w.nodes[0].Handover = nodeapi.Handover{ID: "turn", Step: step, RestartPod: "pod"}
	}
}

// pass returns when the next pass is due.
func (w *world) pass() time.Duration {
	w.t.Helper()
	result, err := w.responder.Reconcile(w.t.Context(), namespace)
	w.check(err)
	return result.RequeueAfter
}

func (w *world) settle() {
	w.t.Helper()
	w.pass()
	w.pass()
}

func (w *world) service() *openstack.Service { return &w.cloud.services[0] }

func (w *world) pod() *corev1.Pod {
	w.t.Helper()
	var pod corev1.Pod
	w.check(w.client.Get(w.t.Context(), client.ObjectKey{Namespace: namespace, Name: "pod"}, &pod))
	return &pod
}

func (w *world) editPod(edit func(*corev1.Pod)) {
	w.t.Helper()
	pod := w.pod()
	edit(pod)
	w.check(w.client.Update(w.t.Context(), pod))
}

func (w *world) remove(object client.Object, name string) {
	w.t.Helper()
	object.SetNamespace(namespace)
	object.SetName(name)
	w.check(w.client.Delete(w.t.Context(), object))
	w.deletes = nil
}

func (w *world) wantAnswer(state nodeapi.ServiceState, part string) {
	w.t.Helper()
	got, _ := nodeapi.ParseAnswer(w.pod().Annotations)
	if got.ID != "turn" || got.Service != state || !strings.Contains(got.Message, part) || strings.Contains(got.Message, "private") {
		w.t.Errorf("the answer is %+v, want %s with %q", got, state, part)
	}
}

func (w *world) wantDisabled(want bool) {
	w.t.Helper()
	if w.service().Disabled() != want {
		w.t.Errorf("the service is %+v, want disabled: %t", *w.service(), want)
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// noteRestarts has the controller remember that it replaced some pods of the first Node.
func (w *world) noteRestarts(count int, ago time.Duration) {
	for i := range count {
		w.responder.limit.note(w.nodes[0].Name, types.UID(strconv.Itoa(i)), w.responder.now().Add(-ago))
	}
}
