package quantity_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{"2Gi": 2 << 30, "1e3": 1000, "1E": 1e18, "1e-99": 1, "-5": -5, "9223372036854775807": math.MaxInt64} {
		if got, err := quantity.Parse(text); err != nil || got.Value() != want {
			t.Errorf("%s: got %d, %v; want %d", text, got.Value(), err, want)
		}
	}
	for _, text := range []string{"1e-2000000000", "1E+2000000000", "1e-0100", "1e99", "-10E", "0." + strings.Repeat("1", 31)} {
		if got, err := quantity.Parse(text); !errors.Is(err, quantity.ErrAbsurd) || !got.IsZero() || quantity.Check(text) == nil {
			t.Errorf("%s: got %v, want it refused as absurd", text, err)
		}
	}
	if _, err := quantity.Parse("10%"); err == nil || quantity.Check("10%") != nil {
		t.Errorf("10%% is no quantity, and is not absurd either; got %v and %v", err, quantity.Check("10%"))
	}
}

func TestCheckJSON(t *testing.T) {
	const huge = `"1e-2000000000"`
	for pod, field := range map[string]string{
		`{"spec": {"containers": [{}, {"resources": {"limits": {"cpu": %s}}}]}}`:        "spec.containers.resources.limits",
		`{"spec": {"ephemeralContainers": [{"resources": {"requests": {"cpu": %s}}}]}}`: "spec.ephemeralContainers.resources.requests",
		`{"spec": {"volumes": [{"emptyDir": {"sizeLimit": %s}}]}}`:                      "spec.volumes.emptyDir.sizeLimit",
		`{"spec": {"containers": 1, "Overhead": {"cpu": %s, "cpu": "1"}}}`:              "spec.overhead",
		`{"metadata": {"labels": {"hash": %s}}, "spec": {"overhead": {"cpu": null}}}`:   "",
		`{"spec": {"containers": [{"env": [{"value": %s}]}], "volumes": "none"}}`:       "",
	} {
		for _, value := range []string{huge, `" 1e-2000000000 "`, "1e-2000000000"} {
			err := quantity.CheckJSON[corev1.Pod](fmt.Appendf(nil, pod, value))
			want := "<nil>"
			if field != "" {
				want = field + ": " + huge + " is " + quantity.ErrAbsurd.Error()
			}
			if fmt.Sprint(err) != want {
				t.Errorf("%s with %s:\ngot  %v\nwant %s", pod, value, err, want)
			}
		}
	}
}
