package report

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"

// Allowed is the output of allow.
type Allowed struct {
	Node     string           `json:"node"`
	Revision string           `json:"revision"`
	Findings []nodeapi.Remark `json:"findings"`
}

// Allowed prints what a person has just accepted.
func (t Terminal) Allowed(a Allowed) {
	t.line(bold, a.Node+" may go ahead with this one change despite:")
	for _, f := range a.Findings {
		t.paragraph(plain, "  ", f.Code+": "+f.Message)
	}
}
