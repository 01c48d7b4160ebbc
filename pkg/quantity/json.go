package quantity

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
)

// CheckJSON applies Check to each value that decoding data into a T would parse as a
// quantity. It leaves all other faults to that decoding. T must not be a recursive type.
func CheckJSON[T any](data []byte) error {
	shape := cachedOutline(reflect.TypeFor[T]())
	if shape == nil {
		return nil
	}
	refusal, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, reflect.New(shape).Interface()))
	if !ok || refusal.Type != probeType {
		return nil
	}
	if refusal.Field == "" {
		return absurd(refusal.Value)
	}
	return fmt.Errorf("%s: %w", refusal.Field, absurd(refusal.Value))
}

// probe stands in for a quantity.
type probe struct{}

var probeType = reflect.TypeFor[probe]()

// UnmarshalJSON sees the text as Quantity's own method does. The decoder adds the path
// of the field to this type of error only.
func (*probe) UnmarshalJSON(data []byte) error {
	if text := strings.TrimSpace(strings.Trim(string(data), `"`)); Check(text) != nil {
		return &json.UnmarshalTypeError{Value: text, Type: probeType}
	}
	return nil
}

// outlines holds the outline of each type that CheckJSON has been called for.
var outlines sync.Map

func cachedOutline(t reflect.Type) reflect.Type {
	known, ok := outlines.Load(t)
	if !ok {
		known = outline(t)
		outlines.Store(t, known)
	}
	shape, _ := known.(reflect.Type)
	return shape
}

// outline returns a type that has a probe for each quantity of t and nothing else, or nil if
// t has none. The text alone cannot tell a quantity from a hash such as 5e71234.
func outline(t reflect.Type) reflect.Type {
	if t == reflect.TypeFor[resource.Quantity]() || t == reflect.TypeFor[resource.QuantityValue]() {
		return probeType
	}
	switch t.Kind() {
	case reflect.Pointer:
		return outline(t.Elem())
	case reflect.Slice, reflect.Array:
		if item := outline(t.Elem()); item != nil {
			return reflect.SliceOf(item)
		}
	case reflect.Map:
		if value := outline(t.Elem()); value != nil {
			return reflect.MapOf(t.Key(), value)
		}
	case reflect.Struct:
		if fields := outlineFields(t); len(fields) > 0 {
			return reflect.StructOf(fields)
		}
	}
	return nil
}

func outlineFields(t reflect.Type) []reflect.StructField {
	var fields []reflect.StructField
	for field := range t.Fields() {
		if !field.IsExported() && !field.Anonymous {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch shape := outline(field.Type); {
		case shape == nil:
		case field.Anonymous && name == "" && shape.Kind() == reflect.Struct:
			for inlined := range shape.Fields() {
				fields = append(fields, reflect.StructField{Name: inlined.Name, Type: inlined.Type, Tag: inlined.Tag})
			}
		default:
			fields = append(fields, reflect.StructField{Name: field.Name, Type: shape, Tag: field.Tag})
		}
	}
	return fields
}
