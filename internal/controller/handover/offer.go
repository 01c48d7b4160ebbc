package handover

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Offer is what a namespace's policy has the controller do for a handover.
type Offer struct {
	// Cloud is nil if the controller takes no part.
	Cloud    *v1alpha1.Cloud
	Restarts bool
}

// OfferOf reads the acting policy without validating it. A mistake in another of its
// fields must not tell the agents to go on without the controller.
func OfferOf(oldestFirst []v1alpha1.NovaWorkloadPolicy) Offer {
	if len(oldestFirst) == 0 {
		return Offer{}
	}
	spec := oldestFirst[0].Spec
	return Offer{Cloud: spec.Cloud, Restarts: spec.NovaRestart.IsAuto() && spec.Cloud != nil && spec.NovaCPUSets}
}

// FirstAnswer returns what can be said to a Node without asking OpenStack, and whether
// its pod is to have an answer at all.
func (o Offer) FirstAnswer(h nodeapi.Handover) (answer nodeapi.Answer, due bool) {
	answer = nodeapi.Answer{Version: nodeapi.AnswerVersion, Cloud: o.Cloud != nil, Restarts: o.Restarts, ID: h.ID}
	if answer.Cloud && h.ID != "" {
		answer.Service, answer.Message = nodeapi.ServiceWaiting, "the controller has not asked OpenStack yet"
	}
	return answer, answer.Cloud || h.ID != ""
}
