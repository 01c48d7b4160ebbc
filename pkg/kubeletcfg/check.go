package kubeletcfg

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"k8s.io/kubelet/config/v1beta1"
	sigsjson "sigs.k8s.io/json"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

const (
	apiVersion = "kubelet.config.k8s.io/v1beta1"
	kind       = "KubeletConfiguration"
)

// loadFile returns an empty object for a file that cannot be read.
func loadFile(file File, dropIn bool) (*tree, finding.List) {
	code, remedy := "config-invalid", "Correct the file: kubelet would not start with it."
	if dropIn {
		code, remedy = "drop-in-invalid", "Correct the file, or take .conf off its name: one bad drop-in stops kubelet."
	}
	t, err := parseTree(file.Data, file.Path)
	if err != nil {
		return newObject(), finding.List{finding.Error(code, file.Path+": "+err.Error(), remedy)}
	}
	var found finding.List
	for _, key := range t.keys() {
		right := fieldName(key)
		switch {
		case right == "" || right == key:
		case dropIn && right != "kind" && right != "apiVersion":
			// Kubelet matches a drop-in's keys without regard to case.
			t = t.with([]string{right}, t.at(right).merged(t.at(key), nil)).with([]string{key}, nil)
		default:
			found = append(found, finding.Warning("ignored-key",
				fmt.Sprintf("%s: kubelet ignores the key %q because of its spelling", file.Path, key),
				fmt.Sprintf("Spell it %s, or remove it.", right)))
		}
	}
	for _, err := range []error{checkHeader(t), checkSyntax(file.Data, dropIn), checkTypes(t)} {
		if err != nil {
			found = append(found, finding.Error(code, file.Path+": "+err.Error(), remedy))
		}
	}
	return t, found
}

// fieldName returns kubelet's spelling of a top-level key, or "".
func fieldName(key string) string {
	return fieldNames()[strings.ToLower(strings.TrimSpace(key))]
}

var fieldNames = sync.OnceValue(func() map[string]string {
	names := map[string]string{"apiversion": "apiVersion", "kind": "kind"}
	for field := range reflect.TypeFor[v1beta1.KubeletConfiguration]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names[strings.ToLower(name)] = name
	}
	return names
})

func checkHeader(t *tree) error {
	if v, k := t.at("apiVersion").text(), t.at("kind").text(); v != apiVersion || k != kind {
		return fmt.Errorf("it needs apiVersion: %s and kind: %s, but has %.60q and %.60q", apiVersion, kind, v, k)
	}
	return nil
}

// checkSyntax covers what is YAML or JSON and yet does not get past kubelet,
// which picks its parser by the first byte and refuses a repeated key in a drop-in.
func checkSyntax(data []byte, dropIn bool) error {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return checkAsJSON(data, dropIn)
	}
	convert := sigsyaml.YAMLToJSON
	if dropIn {
		convert = sigsyaml.YAMLToJSONStrict
	}
	_, err := convert(data)
	if err == nil {
		return nil
	}
	cause := strings.Join(strings.Fields(err.Error()), " ")
	if json.Valid(yamldoc.ToUTF8(data)) {
		return fmt.Errorf("kubelet reads JSON after a byte order mark as YAML, so save it as UTF-8 without one: %s", cause)
	}
	return errors.New(cause)
}

func checkAsJSON(data []byte, dropIn bool) error {
	if err := json.Unmarshal(data, &struct{}{}); err != nil {
		return fmt.Errorf("kubelet reads a file that starts with { as JSON: %w", err)
	}
	if !dropIn {
		return nil
	}
	// Only a target of no fixed shape makes the decoder look at every key.
	repeated, err := sigsjson.UnmarshalStrict(data, new(any), sigsjson.DisallowDuplicateFields)
	if len(repeated) > 0 {
		return fmt.Errorf("%w; give it once", repeated[0])
	}
	return err
}

// checkTypes decodes key by key, to name each one that is wrong.
func checkTypes(t *tree) error {
	var faults []string
	if decode(t) == nil {
		return nil
	}
	for _, key := range t.keys() {
		if err := decode(newObject().with([]string{key}, t.at(key))); err != nil {
			faults = append(faults, fmt.Sprintf("%s is %.80s: %s", key, t.at(key).json(), typeHint(err)))
		}
	}
	return errors.New(strings.Join(faults, "; "))
}

func decode(t *tree) error {
	data := []byte(t.json())
	if err := quantity.CheckJSON[v1beta1.KubeletConfiguration](data); err != nil {
		return err
	}
	return sigsjson.UnmarshalCaseSensitivePreserveInts(data, &v1beta1.KubeletConfiguration{})
}

func typeHint(err error) string {
	switch text := err.Error(); {
	case strings.HasSuffix(text, "of type string") && (strings.Contains(text, "unmarshal number") || strings.Contains(text, "unmarshal bool")):
		return "kubelet wants the value as a string, in quotes"
	case strings.Contains(text, "unmarshal string") && (strings.Contains(text, "of type int") || strings.HasSuffix(text, "of type bool")):
		return "kubelet wants a number or a boolean there, without quotes"
	default:
		return strings.TrimPrefix(text, "json: ")
	}
}
