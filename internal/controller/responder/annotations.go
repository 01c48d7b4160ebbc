package responder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// NoteAnnotation is on a DaemonSet, outside its template, while the compute service of one
// of its pods may have our disable. It repeats spec.cloud, so that the disable can still be
// lifted once that field or the policy is gone.
const NoteAnnotation = nodeapi.Domain + "/disabled-through"

// writePlainAnswers serves the Nodes that do not ask, and reports whether that worked.
func (r *Responder) writePlainAnswers(ctx context.Context, s snapshot) bool {
	ok := true
	for name := range s.pods {
		node, _ := s.fleet.Node(name)
		if s.asks(node) {
			continue
		}
		text := ""
		if answer, due := s.offer.FirstAnswer(node.Handover); due {
			text = nodeapi.Encode(answer)
		}
		ok = r.writeAnswer(ctx, s, name, text) && ok
	}
	return ok
}

func (r *Responder) writeAnswers(ctx context.Context, s snapshot, byNode map[string]nodeapi.Answer) bool {
	ok := true
	for node, answer := range byNode {
		ok = r.writeAnswer(ctx, s, node, nodeapi.Encode(answer)) && ok
	}
	return ok
}

func (r *Responder) writeAnswer(ctx context.Context, s snapshot, node, text string) bool {
	ok := true
	for _, pod := range s.pods[node] {
		if err := r.annotate(ctx, pod.Stub(), nodeapi.AnswerAnnotation, text); err != nil && !apierrors.IsNotFound(err) {
			log.FromContext(ctx).Error(err, "Cannot answer the Node", "namespace", s.namespace, "node", node)
			ok = false
		}
	}
	return ok
}

// note comes before a disable.
func (r *Responder) note(ctx context.Context, s snapshot, node string) error {
	text, _ := json.Marshal(s.offer.Cloud) // Strings always encode.
	for _, pod := range s.pods[node] {
		ds := s.ownerOf(pod)
		if ds == nil {
			continue
		}
		if err := r.annotate(ctx, ds, NoteAnnotation, string(text)); err != nil {
			return fmt.Errorf("the compute service is not disabled until DaemonSet %s can be annotated: %w", ds.Name, err)
		}
		return nil
	}
	return errors.New("the Node's nova-compute pod belongs to no DaemonSet; run nova-compute as one, or remove spec.cloud")
}

func (r *Responder) dropNotes(ctx context.Context, s snapshot) error {
	for i := range s.daemonSets {
		ds := &s.daemonSets[i]
		if err := r.annotate(ctx, ds, NoteAnnotation, ""); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing the annotation %s from DaemonSet %s failed: %w", NoteAnnotation, ds.Name, err)
		}
	}
	return nil
}

func (s snapshot) notedCloud() (v1alpha1.Cloud, bool) {
	for _, ds := range s.daemonSets {
		var cloud v1alpha1.Cloud
		if json.Unmarshal([]byte(ds.Annotations[NoteAnnotation]), &cloud) == nil && cloud.SecretName != "" {
			return cloud, true
		}
	}
	return v1alpha1.Cloud{}, false
}

// annotate sets one annotation of a cached object, or with "" removes it.
func (r *Responder) annotate(ctx context.Context, cached client.Object, key, value string) error {
	if cached.GetAnnotations()[key] == value {
		return nil
	}
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations = map[string]*string{key: nil}
	if value != "" {
		patch.Metadata.Annotations[key] = &value
	}
	data, _ := json.Marshal(patch) // Strings always encode.
	return r.client.Patch(ctx, cached.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, data))
}
