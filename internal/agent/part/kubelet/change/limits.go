package change

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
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

type limitsRecord struct {
	Version int `json:"version"`
	// Change ties it to one journal.
	Change string  `json:"change"`
	Limits []Limit `json:"limits"`
}

// Format implements state.Record.
func (l limitsRecord) Format() int { return l.Version }

// ExpectLimits saves the limits for a rollback to measure against. It comes before Apply.
func (r *Runner) ExpectLimits(j *state.Journal, limits []Limit) error {
	r.forgetLimits(j)
	if j.Restart == nil || len(limits) == 0 {
		return nil
	}
	record := limitsRecord{Version: 1}
	file, err := state.OpenVersioned(r.Host, state.LimitsPath, &record)
	if err == nil {
		record.Change, record.Limits = changeID(j), limits
		err = file.Save()
	}
	if err != nil {
		return state.WriteFailed(err)
	}
	return nil
}

// forgetLimits may fail, since the next restart replaces the file.
func (r *Runner) forgetLimits(j *state.Journal) {
	if j.Restart != nil && r.Host.Exists(state.LimitsPath) {
		_ = r.Host.Remove(state.LimitsPath)
	}
}

func (r *Runner) limits(j *state.Journal) ([]Limit, error) {
	record := limitsRecord{Version: 1}
	if _, err := state.OpenVersioned(r.Host, state.LimitsPath, &record); err != nil || record.Change != changeID(j) {
		return nil, err
	}
	return record.Limits, nil
}

// checkLimits keeps a rollback from killing what has grown into the memory that the change gave it.
func (r *Runner) checkLimits(j *state.Journal) error {
	limits, err := r.limits(j)
	if err != nil {
		return fmt.Errorf("%w, because the agent cannot read the old config's limits on memory: %w", errRestartHarms, err)
	}
	for _, limit := range limits {
		switch used, isKnown := cgroup.WorkingSet(r.Host, limit.Cgroups...); {
		case !isKnown:
			return fmt.Errorf("%w: the old config limits %s to %s of memory, and their cgroup does not show how much they use", errRestartHarms, limit.Who, limit.Share)
		case used.WithMargin() > limit.Share:
			return fmt.Errorf("%w: %s use, with a margin, more memory than the %s that the old config limits them to", errRestartHarms, limit.Who, limit.Share)
		}
	}
	return nil
}

// describeKills returns what a failure's cause must add if kubelet starts on the old config now, or "".
func (r *Runner) describeKills(j *state.Journal) string {
	// This is only for the report, so a record that cannot be read stops nothing.
	limits, _ := r.limits(j)
	text := ""
	for _, limit := range limits {
		if used, _ := cgroup.WorkingSet(r.Host, limit.Cgroups...); used > limit.Hard {
			text += fmt.Sprintf("; and %s used %s of memory when the old config limited them to %s again, so the kernel may have killed some of them",
				limit.Who, used, limit.Hard)
		}
	}
	return text
}
