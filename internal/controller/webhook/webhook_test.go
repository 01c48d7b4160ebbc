package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/metrics"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

type fixedView struct {
	notReady error
	class    string
}

func (v fixedView) Ready() error { return v.notReady }

func (v fixedView) Policies(context.Context, string) ([]v1alpha1.NovaWorkloadPolicy, error) {
	return []v1alpha1.NovaWorkloadPolicy{{Spec: v1alpha1.Spec{PriorityClassName: v1alpha1.Classes{"default": v.class}}}}, nil
}

func (fixedView) Cluster(context.Context, string) (workload.Cluster, error) {
	return workload.Cluster{}, nil
}

func (fixedView) Job(context.Context, string, string) (*batchv1.Job, error) {
	return nil, errors.New("no Jobs here")
}

func TestEveryRequestIsAllowed(t *testing.T) {
	const (
		shape = `{"metadata":{"annotations":{%s}},"spec":{"future":1,"template":{"metadata":{"labels":{"application":"nova","component":"compute"}},"spec":{%s"future":2}}}}`
		class = "add /spec/template/spec/priorityClassName"
	)
	original := fmt.Sprintf(shape, "", "")
	stored := fmt.Sprintf(shape, `"kubelet-cpu-agent.io/applied":"{\"version\":1,\"priorityClassName\":{\"set\":\"a\"}}"`, `"priorityClassName":"a",`)
	both := []string{"add /metadata/annotations", class}
	for name, c := range map[string]struct {
		view        View
		old, object string
		patches     []string
		warning     string
	}{
		"unknown fields stay":        {fixedView{class: "a"}, "", original, both, ""},
		"pending change":             {fixedView{class: "b"}, stored, stored, nil, "priorityClassName waits"},
		"not ready":                  {fixedView{notReady: errors.New("still reading")}, "", original, nil, "not applied: still reading"},
		"invalid policy holds still": {fixedView{class: "A!"}, stored, original, both, "kept as it was"},
		"garbage":                    {fixedView{}, "", "[", nil, "not applied"},
		"panic":                      {nil, "", original, nil, "see its log"},
	} {
		t.Run(name, func(t *testing.T) {
			req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
				Kind: metav1.GroupVersionKind{Group: "apps", Version: "v1", Kind: "DaemonSet"}, Operation: admissionv1.Create,
			}}
			if req.Object.Raw, req.OldObject.Raw = []byte(c.object), []byte(c.old); c.old != "" {
				req.Operation = admissionv1.Update
			}
			response := FailOpen(Workloads{View: c.view, Metrics: metrics.New(prometheus.NewRegistry(), "test")}).Handle(t.Context(), req)
			var patches []string
			for _, p := range response.Patches {
				patches = append(patches, p.Operation+" "+p.Path)
			}
			slices.Sort(patches)
			if !response.Allowed || !slices.Equal(patches, c.patches) || !strings.Contains(strings.Join(response.Warnings, ""), c.warning) {
				t.Errorf("allowed %v, patches %q, warnings %q", response.Allowed, patches, response.Warnings)
			}
		})
	}
}
