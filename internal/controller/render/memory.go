package render

import (
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// defaultSection is a Node's memory settings as the chart's values.
type defaultSection struct {
	// ReservedMB is text, since Helm prints a number from a million upward with an exponent.
	ReservedMB    string      `json:"reserved_host_memory_mb"`
	ReservedPages multiString `json:"reserved_huge_pages,omitzero"`
	Ratio         string      `json:"ram_allocation_ratio,omitempty"`
}

// multiString is how the chart takes an option that has a line for each value.
type multiString struct {
	Type   string   `json:"type"`
	Values []string `json:"values"`
}

func defaultSectionOf(m nodeapi.NovaMemory) defaultSection {
	section := defaultSection{ReservedMB: strconv.FormatInt(m.ReservedMB, 10)}
	if values := m.PageValues(); len(values) > 0 {
		section.ReservedPages = multiString{Type: "multistring", Values: values}
	}
	if m.CapsRatio {
		section.Ratio = "1.0"
	}
	return section
}
