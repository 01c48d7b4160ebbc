package view

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func daemonPod(i int) *corev1.Pod {
	node := fmt.Sprint("node-", i)
	pin := []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{node}}}}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("pod-", i), ResourceVersion: "1", Labels: map[string]string{"application": "libvirt"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "libvirt", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName:   node,
			Affinity:   &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: pin}}},
			Containers: []corev1.Container{{Name: "libvirt", VolumeMounts: []corev1.VolumeMount{{Name: fmt.Sprint("kube-api-access-", i)}}}},
		},
	}
}

func TestPodsOfOneTemplateShareWhatTheyCan(t *testing.T) {
	trim := newTrimmer(newPodIndex())
	a, b := trim.pod(daemonPod(1)), trim.pod(daemonPod(2))
	if a.Spec != b.Spec || &a.OwnerReferences[0] != &b.OwnerReferences[0] || reflect.ValueOf(a.Labels).Pointer() != reflect.ValueOf(b.Labels).Pointer() {
		t.Errorf("these hold two copies of something:\n%+v\n%+v", *a.Pod, *b.Pod)
	}
	other := daemonPod(3)
	other.Labels["application"], other.OwnerReferences[0].Name, other.Spec.PriorityClassName = "other", "other", "other"
	if c := trim.pod(other); c.Labels["application"] != "other" || c.OwnerReferences[0].Name != "other" || c.Spec.PriorityClassName != "other" {
		t.Errorf("this has another pod's parts: %+v", *c.Pod)
	}
}

func TestAPodThatIsListedAgainIsHeldOnce(t *testing.T) {
	index, listed := newPodIndex(), daemonPod(1)
	trim := newTrimmer(index)
	first := trim.pod(listed)
	index.update(first.Pod, true)
	if trim.pod(listed) != first {
		t.Error("the same version has a second record")
	}
	listed.ResourceVersion, listed.Status.Phase = "2", corev1.PodFailed
	if !trim.pod(listed).Finished {
		t.Error("a new version has the old record")
	}
}

// podSource serves pods as an API server does, with or without streamed lists.
type podSource struct {
	t       *testing.T
	pods    int
	streams bool
	// expiresOnce fails the first request for a second page.
	expiresOnce bool
}

func (s *podSource) list(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if s.streams || options.Limit != pageSize || options.ResourceVersion != "" {
		s.t.Errorf("unwanted list: %+v", options)
	}
	if options.Continue != "" && s.expiresOnce {
		s.expiresOnce = false
		return nil, apierrors.NewResourceExpired("the list is too old")
	}
	from, _ := strconv.Atoi(options.Continue)
	to := min(from+pageSize, s.pods)
	page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
	for i := from; i < to; i++ {
		page.Items = append(page.Items, *daemonPod(i))
	}
	if to < s.pods {
		page.Continue = strconv.Itoa(to)
	}
	return page, nil
}

func (s *podSource) watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w := watch.NewFakeWithChanSize(s.pods+1, false)
	if options.SendInitialEvents == nil {
		return w, nil
	}
	if !s.streams {
		return nil, errors.New("lists are not streamed")
	}
	for i := range s.pods {
		w.Add(daemonPod(i))
	}
	w.Action(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}})
	return w, nil
}

func TestAListIsNeverHeldWhole(t *testing.T) {
	for name, source := range map[string]*podSource{"paged": {}, "expired": {expiresOnce: true}, "streamed": {streams: true}} {
		t.Run(name, func(t *testing.T) {
			source.t, source.pods = t, 2*pageSize+1
			options := newTrimmer(newPodIndex()).cacheOptions()
			informer := options.NewInformer(&toolscache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}, &corev1.Pod{}, 0, nil)
			if err := informer.SetTransform(options.DefaultTransform); err != nil {
				t.Fatal(err)
			}
			go informer.RunWithContext(t.Context())
			toolscache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
			trimmed := 0
			for _, item := range informer.GetStore().List() {
				if _, ok := item.(cachedPod); ok {
					trimmed++
				}
			}
			if trimmed != source.pods {
				t.Errorf("the informer holds %d trimmed pods, want %d", trimmed, source.pods)
			}
		})
	}
}
