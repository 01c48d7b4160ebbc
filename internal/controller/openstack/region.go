package openstack

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// regionName is the first name of a region_name, which may be a list, or names with commas between.
type regionName string

func (r *regionName) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.SequenceNode && len(n.Content) > 0 {
		return n.Content[0].Decode((*string)(r))
	}
	var names string
	err := n.Decode(&names)
	first, _, _ := strings.Cut(names, ",")
	*r = regionName(first)
	return err
}

// region is an item of regions: a name, or a mapping with a name and values.
type region struct {
	Name string `yaml:"name"`
	// Values are settings that replace the entry's own in this region.
	Values yaml.Node            `yaml:"values"`
	Others map[string]yaml.Node `yaml:",inline"`
}

func parseRegion(n *yaml.Node) (region, error) {
	var r region
	if n.Decode(&r.Name) == nil && r.Name != "" {
		return r, nil
	}
	if n.Decode(&r) != nil || r.Name == "" || len(r.Others) > 0 {
		return region{}, fmt.Errorf("line %d of %s is not a region; write its name, or a mapping with only the keys name and values", n.Line, CloudsKey)
	}
	return r, nil
}

// inFirstRegion returns the entry as openstacksdk takes it when it is asked for no region.
func (e entry) inFirstRegion() (entry, error) {
	if len(e.Regions) == 0 {
		return e, nil
	}
	first, err := parseRegion(&e.Regions[0])
	if err != nil {
		return entry{}, err
	}
	// Openstacksdk would ignore region_name, which its author can hardly have meant.
	if e.Region != "" && e.Region != regionName(first.Name) {
		return entry{}, errors.New("its region_name is not the first of its regions, which is the one that OpenStack's clients use; put that region first, or remove regions")
	}
	if !first.Values.IsZero() {
		if err := first.Values.Decode(&e); err != nil {
			return entry{}, notValid(err)
		}
	}
	e.Region = regionName(first.Name)
	return e, nil
}
