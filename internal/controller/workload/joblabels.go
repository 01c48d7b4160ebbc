package workload

import (
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// labelJob gives a Job its pods' labels. Kubernetes does that only for a Job
// with no label at all, and Helm always adds one.
func (m *mutation) labelJob() {
	meta := m.Workload.jobMeta()
	if meta == nil || !m.policy.JobLabels {
		return
	}
	m.Asked = true
	for key, value := range m.Workload.Template.Labels {
		if _, taken := meta.Labels[key]; taken || generatedLabel(key) {
			continue
		}
		metav1.SetMetaDataLabel(meta, key, value)
		if m.record.JobLabels == nil {
			m.record.JobLabels = map[string]string{}
		}
		m.record.JobLabels[key] = value
	}
}

// generatedLabel reports whether the API server puts the label on a Job's
// template after admission. Copying it would cost every Job a second write.
func generatedLabel(key string) bool {
	key = strings.TrimPrefix(key, "batch.kubernetes.io/")
	return key == "controller-uid" || key == "job-name"
}

func undoJobLabels(w *Workload, added map[string]string) {
	if meta := w.jobMeta(); meta != nil {
		maps.DeleteFunc(meta.Labels, func(key, value string) bool {
			set, ok := added[key]
			return ok && set == value
		})
	}
}
