package policy

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	kjson "sigs.k8s.io/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/yamltree"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

const (
	maxFileSize = 4 << 20

	accepted = "give a NovaWorkloadPolicy, an OpenStack resource, or chart values with pod.priorityClassName or pod.runtimeClassName"
)

// Load reads a policy file: NovaWorkloadPolicy resources, OpenStack resources
// or Nova chart values. It passes over other Kubernetes objects, so that one
// file can also serve kubectl apply.
func Load(r io.Reader) (Set, error) {
	docs, err := yamltree.Read(r, maxFileSize)
	if err != nil {
		return nil, err
	}
	var set Set
	for _, doc := range docs {
		root, err := doc.Parse(yamltree.RefuseDuplicates)
		if err != nil {
			return nil, err
		}
		for object := range yamltree.Objects(root) {
			found, err := loadObject(object)
			if err != nil {
				return nil, err
			}
			set = append(set, found...)
		}
	}
	if len(set) == 0 {
		return nil, errors.New("holds no policy; " + accepted)
	}
	return set, nil
}

func loadObject(n *yaml.Node) (Set, error) {
	kind, apiVersion := yamltree.Text(n, "kind"), yamltree.Text(n, "apiVersion")
	switch {
	case kind == v1alpha1.Kind && apiVersion == v1alpha1.APIVersion:
		return loadResource(n)
	case kind == v1alpha1.Kind || apiVersion == v1alpha1.APIVersion:
		return nil, fmt.Errorf("line %d: found kind %.80q and apiVersion %.80q; write %s and %s", n.Line, kind, apiVersion, v1alpha1.Kind, v1alpha1.APIVersion)
	case kind == "OpenStack":
		return loadOpenStack(n)
	case strings.HasPrefix(apiVersion, "operator.openstack.org/"):
		return nil, fmt.Errorf("line %d: found kind %.80q; write OpenStack", n.Line, kind)
	case kind == "" && yamltree.Get(n, "spec") != nil:
		return nil, fmt.Errorf("line %d: has a spec but no kind; %s", n.Line, accepted)
	case kind == "" && yamltree.Get(n, "pod") != nil:
		return loadValues(yamltree.Get(n, "pod"))
	}
	return nil, nil
}

func loadResource(n *yaml.Node) (Set, error) {
	// A saved resource may have the status of a newer controller.
	yamltree.Delete(n, "status")
	var r v1alpha1.NovaWorkloadPolicy
	if err := decodeStrict(yamltree.JSON(n), &r); err != nil {
		return nil, err
	}
	p, err := FromResource(&r)
	return Set{p}, err
}

func loadOpenStack(n *yaml.Node) (Set, error) {
	const field = "operatorOverrides"
	spec := yamltree.Get(n, "spec")
	if err := refuseLookalikes("spec", spec, field); err != nil {
		return nil, err
	}
	for _, override := range yamltree.Items(spec, field) {
		// These are valid there, and the OpenStack operator's own business.
		yamltree.Delete(override, "replicas")
		yamltree.Delete(yamltree.Get(override, "controllerManager"), "env")
	}
	var r v1alpha1.NovaWorkloadPolicy
	if err := decodeStrict(fmt.Appendf(nil, `{"spec":{%q:%s}}`, field, yamltree.JSON(yamltree.Get(spec, field))), &r); err != nil {
		return nil, err
	}
	return Set{{Spec: r.Spec, Namespace: yamltree.Text(n, "metadata", "namespace"), Operators: true}}, validate(r.Spec)
}

func loadValues(pod *yaml.Node) (Set, error) {
	const priority, runtime = "priorityClassName", "runtimeClassName"
	if err := refuseLookalikes("pod", pod, priority, runtime); err != nil {
		return nil, err
	}
	var f faults
	classes := func(field string) (classes v1alpha1.Classes) {
		n := yamltree.Get(pod, field)
		// Values files carry this key, and the chart ignores it.
		yamltree.Delete(n, "bootstrap")
		if err := decodeStrict(yamltree.JSON(n), &classes); err != nil {
			f.addf("pod."+field, "%v", err)
		}
		f.classes("pod."+field, classes)
		return classes
	}
	spec := v1alpha1.Spec{PriorityClassName: classes(priority), RuntimeClassName: classes(runtime)}
	return Set{{Spec: spec}}, errors.Join(f...)
}

// refuseLookalikes finds misspelt fields in a mapping that also has fields
// that are none of our concern.
func refuseLookalikes(path string, n *yaml.Node, fields ...string) error {
	for key := range yamltree.Fields(n) {
		if field, ok := nearest(key.Value, fields); ok && field != key.Value {
			return fmt.Errorf("line %d: %s: unknown field %q; did you mean %q?", key.Line, path, key.Value, field)
		}
	}
	return nil
}

func decodeStrict[T any](data []byte, into *T) error {
	if err := quantity.CheckJSON[T](data); err != nil {
		return fmt.Errorf("%w; write it like 500m or 4Gi", err)
	}
	unknown, err := kjson.UnmarshalStrict(data, into, kjson.DisallowUnknownFields)
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) {
		return errors.New("spec.operatorOverrides: a value under resources is not a quantity; write it like 500m or 4Gi")
	} else if err != nil {
		return yamltree.Explain(err)
	}
	var f faults
	for _, err := range unknown {
		var field kjson.FieldError
		if !errors.As(err, &field) {
			return err
		}
		path := strings.Split(field.FieldPath(), ".")
		f.addf(fmt.Sprintf("unknown field %.200q", field.FieldPath()), "%s", suggest(path[len(path)-1], siblings(reflect.TypeFor[T](), path)))
	}
	return errors.Join(f...)
}
