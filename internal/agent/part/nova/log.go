package nova

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// A restart puts a guest that was being built into ERROR. It keeps the CPUs that it had
// claimed, and has neither a definition nor a process. If they have left the dedicated
// set, the only sign on the host is that each resource update fails in Nova's log.
const (
	startLine  = "Starting compute node"
	unknownPin = "CPUPinningUnknown: "
)

// readComplaint returns what the running nova-compute has logged about pins outside its sets, or "".
func (o *Observed) readComplaint(ctx context.Context) string {
	for _, c := range o.computes {
		for _, log := range append(c.Logs(ctx), o.podLogs(c)...) {
			sinceStart := log[max(0, strings.LastIndex(log, startLine)):]
			if _, rest, isThere := strings.Cut(sinceStart, unknownPin); isThere {
				line, _, _ := strings.Cut(rest, "\n")
				return fmt.Sprintf("nova-compute has a guest outside its dedicated set, probably one that the restart has put into ERROR (%s%.200s)", unknownPin, line)
			}
		}
	}
	return ""
}

// podLogs returns what each container of the process's pod has written since its last start.
func (o *Observed) podLogs(c compute) []string {
	var logs []string
	for _, pod := range o.activePods() {
		if census.LocalUID(pod) != c.PodUID {
			continue
		}
		for _, status := range pod.Status.ContainerStatuses {
			logs = append(logs, o.Host.Tail(fmt.Sprintf("/var/log/pods/%s_%s_%s/%s/%d.log", pod.Namespace, pod.Name, c.PodUID, status.Name, status.RestartCount)))
		}
	}
	return logs
}

// heedComplaintStep restores the earlier sets after a restart by hand, and keeps the new ones from being offered again.
func (o *Observed) heedComplaintStep() plan.Step {
	step := o.restoreStep(o.restorable())
	restore := step.Do
	step.Do = func(ctx context.Context) error {
		if err := o.update(func(record *Record) {
			record.Failed = &Failure{Wanted: o.offered.text(), Cause: o.complaint}
		}); err != nil {
			return err
		}
		return restore(ctx)
	}
	return step
}
