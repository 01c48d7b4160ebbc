package webhook

import (
	"context"
	"encoding/json"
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

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/metrics"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

type fixedView struct {
	notReady error
	class    string
	cloud    *v1alpha1.Cloud
}

func (v fixedView) Ready() error { return v.notReady }

func (v fixedView) Policies(context.Context, string) ([]v1alpha1.NovaWorkloadPolicy, error) {
	return []v1alpha1.NovaWorkloadPolicy{{Spec: v1alpha1.Spec{PriorityClassName: v1alpha1.Classes{"default": v.class}, Cloud: v.cloud}}}, nil
}

func (fixedView) Cluster(context.Context, string) (workload.Cluster, error) {
	turn := nodeapi.Handover{ID: "turn", Step: nodeapi.StepRestart}
	return workload.Cluster{Fleet: fleet.New([]fleet.Node{{Name: "idle"}, {Name: "busy", Handover: turn}})}, nil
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
			req.Object.Raw, req.OldObject.Raw = []byte(c.object), []byte(c.old)
			if c.old != "" {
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

func TestANewComputePodHasItsAnswer(t *testing.T) {
	cloud := &v1alpha1.Cloud{SecretName: "cloud"}
	for name, c := range map[string]struct {
		view       fixedView
		node, want string
	}{
		"nothing to say": {fixedView{}, "idle", ""},
		"declined":       {fixedView{}, "busy", `{"version":1,"id":"turn"}`},
		"offered":        {fixedView{cloud: cloud}, "idle", `{"version":1,"cloud":true}`},
		"invalid policy": {fixedView{cloud: cloud, class: "A!"}, "idle", `{"version":1,"cloud":true}`},
		"in a handover":  {fixedView{cloud: cloud}, "busy", `{"version":1,"cloud":true,"id":"turn","service":"Waiting","message":"the controller has not asked OpenStack yet"}`},
	} {
		req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Operation: admissionv1.Create}}
		req.Object.Raw = fmt.Appendf(nil, `{"metadata":{},"spec":{"nodeName":%q,"initContainers":[{"name":"nova-cpu-sets"}]}}`, c.node)
		var annotations map[string]string
		for _, patch := range (Workloads{View: c.view, Metrics: metrics.New(prometheus.NewRegistry(), "test")}).Handle(t.Context(), req).Patches {
			value, _ := json.Marshal(patch.Value)
			if err := json.Unmarshal(value, &annotations); err != nil || patch.Path != "/metadata/annotations" {
				t.Errorf("%s: patch %v", name, patch)
			}
		}
		if got := annotations[nodeapi.AnswerAnnotation]; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
