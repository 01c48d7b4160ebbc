package state

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// PodsVersion is the format of the file at PodsPath.
const PodsVersion = 1

// Pods are those that ran before a restart of kubelet, and must outlive it. They are
// saved before the journal, so that the rollback guard can verify them too.
type Pods struct {
	Version int `json:"version"`
	// Change ties the file to one journal, because an older agent leaves it lying.
	Change  string `json:"change"`
	Running []Pod  `json:"running"`
}

// Format implements Record.
func (p Pods) Format() int { return p.Version }

// Pod is what a pod's status said before the restart.
type Pod struct {
	UID  types.UID `json:"uid"`
	Name string    `json:"name"`
	// Scheduled is the time of its PodScheduled condition.
	Scheduled time.Time `json:"scheduled,omitzero"`
	// HadContainers says that the status listed its containers.
	HadContainers bool `json:"hadContainers,omitempty"`
	// Lost says that the new kubelet has failed it, and Why is kubelet's reason, if it gave one.
	// They are kept because a controller soon deletes such a pod.
	Lost bool   `json:"lost,omitempty"`
	Why  string `json:"why,omitempty"`
}
