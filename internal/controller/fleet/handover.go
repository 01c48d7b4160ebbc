package fleet

import (
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// StepUnknown stands for a step of a newer agent, and for a handover that is out of bounds.
const StepUnknown nodeapi.HandoverStep = "Unknown"

// maxIdentifier bounds the ID, which the answer repeats, and the pod's UID.
const maxIdentifier = 256

// parseHandover keeps a handover that it cannot understand, because such a Node may
// still rely on its compute service being disabled.
func parseHandover(annotations map[string]string) nodeapi.Handover {
	h := nodeapi.ParseHandover(annotations)
	switch {
	case h == nodeapi.Handover{}:
		return h
	case len(h.ID) > maxIdentifier || len(h.RestartPod) > maxIdentifier:
		return nodeapi.Handover{Step: StepUnknown}
	case !slices.Contains(nodeapi.HandoverSteps(), h.Step):
		h.Step = StepUnknown
	}
	// The policy's status holds whole seconds, and the API server refuses other years.
	h.Since = h.Since.UTC().Truncate(time.Second)
	if year := h.Since.Year(); year < 1970 || year > 9999 {
		h.Since = time.Time{}
	}
	return h
}
