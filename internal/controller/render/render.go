// Package render applies a policy outside the cluster: to a stream of
// manifests, or as chart values.
package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/yamltree"
)

const maxInputSize = 256 << 20

// Renderer applies policies to manifests.
type Renderer struct {
	Policies policy.Set
	// Namespace is that of the objects that name none.
	Namespace string
	Snapshot  Snapshot
	// Warn receives one line for each thing that the user should know.
	Warn func(string)
}

// Render returns the manifests with the policies applied. A document that it
// does not change comes back byte for byte. It returns all or nothing, since
// a tool that prunes would delete what a partial stream lacks.
func (r Renderer) Render(in io.Reader) ([]byte, error) {
	docs, err := yamltree.Read(in, maxInputSize)
	if err != nil {
		return nil, err
	}
	if len(docs[0].Body) == 0 {
		r.Warn("the input has no manifests; check the command that should print them")
	}
	var out bytes.Buffer
	for _, doc := range docs {
		body, changed, err := r.document(doc)
		if err != nil {
			return nil, err
		}
		// Blank lines before JSON may hold tabs, which those before YAML may not.
		if changed && len(bytes.TrimSpace(doc.Head)) == 0 {
			doc.Head = bytes.ReplaceAll(doc.Head, []byte("\t"), nil)
		}
		out.Write(doc.Head)
		// Block YAML cannot start on the separator's line.
		if changed && len(doc.Head) > 0 && !bytes.HasSuffix(doc.Head, []byte("\n")) {
			out.WriteByte('\n')
		}
		out.Write(body)
	}
	return out.Bytes(), nil
}

func (r Renderer) document(doc yamltree.Document) (body []byte, changed bool, err error) {
	root, err := doc.Parse(yamltree.LastKeyWins)
	if err != nil {
		return nil, false, err
	}
	if !yamltree.IsNull(root) && root.Kind != yaml.MappingNode {
		return nil, false, fmt.Errorf("line %d: not a Kubernetes object; give manifests, such as the output of helm template", doc.Line)
	}
	for object := range yamltree.Objects(root) {
		edited, err := r.object(object)
		if err != nil {
			return nil, false, fmt.Errorf("line %d: %s %q: %w", object.Line, yamltree.Text(object, "kind"), yamltree.Text(object, "metadata", "name"), err)
		}
		changed = changed || edited
	}
	if !changed {
		return doc.Body, false, nil
	}
	if body, err = yamltree.Encode(root); err != nil {
		return nil, false, fmt.Errorf("line %d: %w", doc.Line, err)
	}
	return body, true, nil
}

func (r Renderer) object(n *yaml.Node) (changed bool, err error) {
	kind, ok := workload.KindOf(yamltree.Text(n, "apiVersion"), yamltree.Text(n, "kind"))
	if !ok {
		return false, nil
	}
	data := yamltree.JSON(n)
	if err := workload.CheckQuantities(kind, data); err != nil {
		return false, fmt.Errorf("%w; write it like 500m or 4Gi", err)
	}
	w, err := workload.Decode(kind, data)
	if err != nil {
		return false, yamltree.Explain(err)
	}
	namespace := cmp.Or(w.Meta.Namespace, r.Namespace)
	p, err := r.Policies.For(namespace)
	if err != nil {
		return false, err
	}
	if !r.Policies.ActsIn(namespace) && policy.KeyOf(string(kind), w.Template.Labels) != "" {
		r.Warn(fmt.Sprintf("%s: left as it is, since no policy is for its namespace %q", w, namespace))
	}
	result := workload.Mutate(w, p, r.Snapshot.cluster(cmp.Or(namespace, p.Namespace)))
	for _, text := range slices.Concat(result.Withheld, result.Warnings, r.offlineWarnings(p, w, result.Workload)) {
		r.Warn(fmt.Sprintf("%s: %s", w, text))
	}
	if workload.Equal(w, result.Workload) {
		return false, nil
	}
	before, err := json.Marshal(w)
	if err != nil {
		return false, err
	}
	after, err := json.Marshal(result.Workload)
	if err != nil {
		return false, err
	}
	return true, yamltree.Edit(n, before, after)
}

// offlineWarnings are about what only a running controller can see or do.
func (r Renderer) offlineWarnings(p policy.Policy, before, after workload.Workload) []string {
	var warnings []string
	if excluded := r.Snapshot.mayLose(before, after); len(excluded) > 0 {
		warnings = append(warnings, "the new node affinity excludes Nodes that may run it now: "+workload.Names(excluded)+"; add its pods to --nodes to have that checked")
	}
	if handover.IsWired(&after.Template.Spec) && !handover.IsWired(&before.Template.Spec) {
		warnings = append(warnings, "with novaCPUSets its pods start only once the controller in the cluster has given them their Node's sets")
		if p.Cloud != nil {
			warnings = append(warnings, "cloud and novaRestart change no manifest; apply the policy in the cluster too, for the controller to act on them")
		}
	}
	return warnings
}
