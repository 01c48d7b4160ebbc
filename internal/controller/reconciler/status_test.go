package reconciler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

func TestALongStatusKeepsItsCountsAndWhatIsPending(t *testing.T) {
	var p pass
	for i := range 2 * maxListed {
		p.report(workload.Job, fmt.Sprint("job-", i), v1alpha1.InEffect)
	}
	p.report(workload.StatefulSet, "last", v1alpha1.Pending, strings.Repeat("x", 2*maxMessage))

	s := shorten(p.status)
	if first := s.Workloads[0]; len(s.Workloads) != maxListed || first.Name != "last" || len(first.Message) != maxMessage {
		t.Errorf("%d workloads, starting with %s and %d bytes", len(s.Workloads), first.Name, len(first.Message))
	}
	if s.InEffect != 2*maxListed || s.Pending != 1 || summary(s, p.cloud, v1alpha1.Spec{}).Reason != "Pending" {
		t.Errorf("%d in effect, %d pending, reason %s", s.InEffect, s.Pending, summary(s, p.cloud, v1alpha1.Spec{}).Reason)
	}
}
