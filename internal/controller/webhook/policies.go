package webhook

import (
	"context"
	"encoding/json"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// CheckPolicy refuses an invalid policy in the same words as render does.
func CheckPolicy(_ context.Context, req admission.Request) admission.Response {
	var resource v1alpha1.NovaWorkloadPolicy
	// The CRD's schema has the better message for a value of the wrong type,
	// and a policy on its way out must be able to lose its finalizers.
	if json.Unmarshal(req.Object.Raw, &resource) != nil || resource.DeletionTimestamp != nil {
		return admission.Allowed("")
	}
	if _, err := policy.FromResource(&resource); err != nil {
		return admission.Denied(err.Error())
	}
	return admission.Allowed("")
}
