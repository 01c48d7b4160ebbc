package fleet

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func TestAHandoverIsBoundedAndSurvivesTrim(t *testing.T) {
	since := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]nodeapi.Handover{
		`{"id":"a","step":"RestartingNova","restartPod":"p","since":"2030-01-01T01:00:00.5+01:00"}`: {ID: "a", Step: nodeapi.StepRestart, RestartPod: "p", Since: since},
		`{"step":"AwaitingGuests","since":"9999-12-31T23:59:59-01:00"}`:                             {Step: nodeapi.StepAwaitGuests},
		`{"id":"a","step":"\u001b[2J"}`:                                                             {ID: "a", Step: StepUnknown},
		`{"id":"` + strings.Repeat("a", 300) + `","step":"DisablingService"}`:                       {Step: StepUnknown},
		`{}`: {},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{nodeapi.StatusAnnotation: `{"handover":` + text + "}"}}}
		if got := Parse(node).Handover; got != want {
			t.Errorf("%.80s: got %+v, want %+v", text, got, want)
		}
	}
}
