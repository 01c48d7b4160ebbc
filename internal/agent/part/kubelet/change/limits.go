package change

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// Limit is one that the old config puts on memory, and that the change raises.
type Limit struct {
	// Who names the processes for a message, and Cgroups are where they may be.
	Who     string   `json:"who"`
	Cgroups []string `json:"cgroups"`
	// Share is what they may use. Kubelet evicts pods that use more, and above Hard the kernel kills.
	Share ram.Bytes `json:"shareBytes"`
	Hard  ram.Bytes `json:"hardBytes"`
}

// checkLimits keeps a rollback from killing what has grown into the memory that the change gave it.
func (r *Runner) checkLimits(j *Journal) error {
	for _, limit := range j.Limits {
		switch used, isKnown := census.WorkingSet(r.Host, limit.Cgroups...); {
		case !isKnown:
			return fmt.Errorf("%w: the old config limits %s to %s of memory, and their cgroup does not show how much they use", errRestartHarms, limit.Who, limit.Share)
		case used.WithMargin() > limit.Share:
			return fmt.Errorf("%w: %s use, with a margin, more memory than the %s that the old config limits them to", errRestartHarms, limit.Who, limit.Share)
		}
	}
	return nil
}

// describeKills returns what a failure's cause must add if kubelet starts on the old config now, or "".
func (r *Runner) describeKills(j *Journal) string {
	text := ""
	for _, limit := range j.Limits {
		if used, _ := census.WorkingSet(r.Host, limit.Cgroups...); used > limit.Hard {
			text += fmt.Sprintf("; and %s used %s of memory when the old config limited them to %s again, so the kernel may have killed some of them",
				limit.Who, used, limit.Hard)
		}
	}
	return text
}
