package webhook

import (
	"context"
	"fmt"
	"runtime/debug"

	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// FailOpen admits the request if h panics. controller-runtime would answer
// with a refusal, which failurePolicy: Ignore does not cover.
func FailOpen(h admission.Handler) admission.Handler {
	return admission.HandlerFunc(func(ctx context.Context, req admission.Request) (response admission.Response) {
		defer func() {
			if cause := recover(); cause != nil {
				log.FromContext(ctx).Error(fmt.Errorf("panic: %v", cause), "Admitting unchanged", "stack", string(debug.Stack()))
				response = admission.Allowed("").WithWarnings("nova-workload-controller failed on this object; see its log")
			}
		}()
		return h.Handle(ctx, req)
	})
}
