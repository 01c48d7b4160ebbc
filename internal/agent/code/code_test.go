package code_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func TestStatus(t *testing.T) {
	for codes, want := range map[string]string{
		"":                                   " ",
		"waiting-for-slot":                   "Pending waiting-for-slot: first line",
		"pods-unknown guest-pinned fight":    "Blocked guest-pinned: first line",
		"publish-failed":                     "Blocked publish-failed: first line",
		"from-a-later-release":               "Blocked from-a-later-release: first line",
		"guest-pinned paused":                "Paused paused: first line",
		"paused rollback-failed rolled-back": "RolledBack rollback-failed: first line",
	} {
		found := finding.List{finding.Warning("rolled-back", "a warning stops nothing", "")}
		for name := range strings.FieldsSeq(codes) {
			found = append(found, finding.Error(name, "first line\nsecond line", ""))
		}
		if status, stopped := code.Status(found); string(status.State)+" "+status.Reason != want || stopped != (codes != "") {
			t.Errorf("%s: got %+v", codes, status)
		}
	}
}

// Configs name these, so a release may add to them but drops none.
func TestReleasedOverridesStay(t *testing.T) {
	for name := range strings.FieldsSeq(`address-missing binary-replaced cgroup-change config-rejected fight flags-changed guard-failed
		guess-lowers-reservation guest-pinned kubelet-unhealthy nova-holds-cpus pinned-pods pod-selector-stale pods-do-not-fit pods-unknown
		reserved-cpu-offline restart-limit strict-fences-pool strict-fences-task strict-needs-unit`) {
		if !slices.Contains(code.Overridable(), name) {
			t.Errorf("%s can no longer be overridden", name)
		}
	}
}
