package census

import (
	"encoding/xml"
	"fmt"
	"path"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// definition is the part of libvirt's domain XML that says where a guest runs, and with which memory.
type definition struct {
	Name string        `xml:"name"`
	UUID string        `xml:"uuid"`
	Nova *novaMetadata `xml:"metadata>instance"`
	VCPU struct {
		Count int `xml:",chardata"`
		pin
	} `xml:"vcpu"`
	VCPUPins    []pin `xml:"cputune>vcpupin"`
	EmulatorPin pin   `xml:"cputune>emulatorpin"`
	IOPins      []pin `xml:"cputune>iothreadpin"`
	memoryDefinition
}

type novaMetadata struct {
	Name    string `xml:"name"`
	Project string `xml:"owner>project"`
}

// title is cut short, since a tenant chooses the name.
func (m *novaMetadata) title() string {
	if m == nil || m.Name == "" {
		return ""
	}
	return strings.TrimPrefix(fmt.Sprintf("%.40s/%.40s", m.Project, m.Name), "/")
}

type pin struct {
	List string `xml:"cpuset,attr"`
}

type cpuList struct{ cpuset.CPUSet }

func (l *cpuList) UnmarshalText(text []byte) (err error) {
	l.CPUSet, err = cpupool.ParseList(string(text))
	return err
}

func (d definition) guest(lists host.CPULists) (*Guest, error) {
	var faults host.Faults
	cpusOf := func(p pin) host.CPUList {
		cpus, err := lists.Parse(p.List)
		faults.Add(err)
		return cpus
	}
	// The CPUs of the vcpu element hold for each thread that has no pin.
	unpinned, emulator := cpusOf(d.VCPU.pin), cpusOf(d.EmulatorPin)
	g := &Guest{
		Name: d.Name, UUID: d.UUID, Title: d.Nova.title(), IsNovas: d.Nova != nil || strings.HasPrefix(d.Name, novaPrefix),
		VCPUCount: d.VCPU.Count, HasNUMA: d.NUMA != nil, Memory: d.memory(),
	}
	// Nova gives every pinned guest a NUMA topology.
	g.IsUnpinned = g.IsNovas && !g.HasNUMA && (unpinned.List != "" || len(d.VCPUPins) == 0)
	for _, p := range d.VCPUPins {
		g.place(cpusOf(p), true)
	}
	if len(d.VCPUPins) < d.VCPU.Count {
		g.place(unpinned, true)
	}
	for _, p := range d.IOPins {
		g.place(cpusOf(p), false)
	}
	if emulator.List == "" {
		emulator = unpinned
	}
	g.place(emulator, false)
	return g, faults.Err()
}

// readDefined returns the guests that libvirt has a definition of. Beside an error, it returns those that could be read.
func readDefined(homes []Home, lists host.CPULists) ([]Guest, error) {
	var guests []Guest
	var faults host.Faults
	for _, home := range homes {
		entries, err := home.files.List(home.definitions)
		faults.Add(err)
		for _, entry := range entries {
			if path.Ext(entry.Name()) != ".xml" {
				continue
			}
			g, err := readDefinition(home.files, path.Join(home.definitions, entry.Name()), lists)
			faults.Add(err)
			if g != nil {
				g.IsSuspended = home.files.Exists(path.Join(home.saved, g.Name+".save"))
				guests = append(guests, *g)
			}
		}
	}
	return guests, faults.Err()
}

// readDefinition returns nil for a guest that was undefined a moment ago.
func readDefinition(h *host.Host, name string, lists host.CPULists) (*Guest, error) {
	data, err := h.Read(name)
	if data == nil {
		return nil, err
	}
	var d definition
	var g *Guest
	if err = xml.Unmarshal(data, &d); err == nil {
		g, err = d.guest(lists)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a libvirt definition: %w", name, err)
	}
	return g, nil
}
