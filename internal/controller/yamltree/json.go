package yamltree

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// JSON returns what a parsed tree means to Kubernetes.
func JSON(n *yaml.Node) []byte { return appendJSON(nil, n) }

func appendJSON(b []byte, n *yaml.Node) []byte {
	if IsNull(n) {
		return append(b, "null"...)
	}
	if n.Kind == yaml.ScalarNode {
		return appendScalar(b, n)
	}
	brackets := "[]"
	if n.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if i > 0 && (isKey || n.Kind == yaml.SequenceNode) {
			b = append(b, ',')
		}
		if isKey {
			b = append(appendString(b, child.Value), ':')
		} else {
			b = appendJSON(b, child)
		}
	}
	return append(b, brackets[1])
}

func appendScalar(b []byte, n *yaml.Node) []byte {
	tag := n.ShortTag()
	if value, ok := boolean(n.Value); ok && (n.Style == 0 || tag == "!!bool") {
		return strconv.AppendBool(b, value)
	}
	var (
		integer int64
		float   float64
	)
	switch {
	case tag == "!!int" && n.Decode(&integer) == nil:
		return strconv.AppendInt(b, integer, 10)
	case (tag == "!!int" || tag == "!!float") && n.Decode(&float) == nil:
		if number, err := json.Marshal(float); err == nil {
			return append(b, number...)
		}
	}
	return appendString(b, n.Value)
}

// boolean follows YAML 1.1, as Kubernetes and Helm do. It has more booleans than 1.2.
func boolean(text string) (value, ok bool) {
	switch text {
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // Every string has a JSON form.
	return append(b, quoted...)
}

// Explain rewords a JSON decoder's complaint about a type for someone who
// wrote YAML. It returns other errors as they are.
func Explain(err error) error {
	var mismatch *json.UnmarshalTypeError
	if !errors.As(err, &mismatch) {
		return err
	}
	got := mismatch.Value
	switch got {
	case "object":
		got = "mapping"
	case "array":
		got = "list"
	}
	remedy := "write a whole number, with no quotes"
	switch kind := mismatch.Type.Kind(); {
	case kind == reflect.String && (got == "bool" || got == "number"):
		remedy = "it takes text, so put it in quotes"
	case kind == reflect.String:
		remedy = "write one piece of text"
	case kind == reflect.Bool:
		remedy = "write true or false, with no quotes"
	case kind == reflect.Slice:
		remedy = "write a list"
	case kind == reflect.Map || kind == reflect.Struct:
		remedy = "write a mapping of keys to values"
	}
	if mismatch.Field == "" {
		return fmt.Errorf("found a %s; %s", got, remedy)
	}
	return fmt.Errorf("%s: found a %s; %s", mismatch.Field, got, remedy)
}
