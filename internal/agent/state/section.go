package state

import (
	"encoding/json"
	"maps"
	"reflect"
)

// sections are the members of one JSON object. Each is decoded apart, so one that is
// damaged spoils no other. Those that are damaged or unknown are written back as they were.
type sections struct {
	stored map[string]json.RawMessage
	// values holds a pointer to each section that was decoded.
	values map[string]any
}

func parseSections(data []byte) (sections, error) {
	s := sections{values: map[string]any{}}
	if data == nil {
		return s, nil
	}
	err := json.Unmarshal(data, &s.stored)
	return s, err
}

// decode reads a section into the value that a pointer leads to, which is left zero beside an error.
func (s sections) decode(name string, pointer any) error {
	if data := s.stored[name]; data != nil {
		if err := json.Unmarshal(data, pointer); err != nil {
			reflect.ValueOf(pointer).Elem().SetZero()
			return err
		}
	}
	delete(s.stored, name)
	s.values[name] = pointer
	return nil
}

// encode leaves out the sections that are empty. It is no MarshalJSON, whose result the encoder would scan once more.
func (s sections) encode() (map[string]json.RawMessage, error) {
	all := map[string]json.RawMessage{}
	maps.Copy(all, s.stored)
	for name, value := range s.values {
		data, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		if string(data) != "null" && string(data) != "{}" {
			all[name] = data
		}
	}
	return all, nil
}
