package workload

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"path"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// libvirtHome is where one installation of libvirt keeps its guests, shut-off ones too.
type libvirtHome struct{ definitions, saved string }

var libvirtHomes = []libvirtHome{
	{"/etc/libvirt/qemu", "/var/lib/libvirt/qemu/save"},
	// Kolla's volumes, under Docker and under Podman.
	{"/var/lib/docker/volumes/nova_libvirt_qemu/_data", "/var/lib/docker/volumes/libvirtd/_data/qemu/save"},
	{"/var/lib/containers/storage/volumes/nova_libvirt_qemu/_data", "/var/lib/containers/storage/volumes/libvirtd/_data/qemu/save"},
}

// DefinitionDirs returns the directories that may hold libvirt's definitions of guests.
func DefinitionDirs() []string {
	var dirs []string
	for _, home := range libvirtHomes {
		dirs = append(dirs, home.definitions)
	}
	return dirs
}

// definition is the part of libvirt's domain XML that says where a guest runs, and with which memory.
type definition struct {
	Name string    `xml:"name"`
	UUID string    `xml:"uuid"`
	Nova *struct{} `xml:"metadata>instance"`
	VCPU struct {
		Count int `xml:",chardata"`
		pin
	} `xml:"vcpu"`
	VCPUPins    []pin `xml:"cputune>vcpupin"`
	EmulatorPin pin   `xml:"cputune>emulatorpin"`
	IOPins      []pin `xml:"cputune>iothreadpin"`
	memoryDefinition
}

type pin struct {
	CPUs cpuList `xml:"cpuset,attr"`
}

type cpuList struct{ cpuset.CPUSet }

func (l *cpuList) UnmarshalText(text []byte) (err error) {
	l.CPUSet, err = cpupool.ParseList(string(text))
	return err
}

func (d definition) guest() Guest {
	// The CPUs of the vcpu element hold for each thread that has no pin.
	unpinned := d.VCPU.CPUs.CPUSet
	g := Guest{
		Name: d.Name, UUID: d.UUID, IsNovas: d.Nova != nil || strings.HasPrefix(d.Name, novaPrefix),
		HasNUMA: d.NUMA != nil, Memory: d.memory(),
	}
	// Nova gives every pinned guest a NUMA topology.
	g.IsUnpinned = g.IsNovas && !g.HasNUMA && (!unpinned.IsEmpty() || len(d.VCPUPins) == 0)
	for _, p := range d.VCPUPins {
		g.VCPUs = addOnce(g.VCPUs, p.CPUs.CPUSet)
	}
	if len(d.VCPUPins) < d.VCPU.Count {
		g.VCPUs = addOnce(g.VCPUs, unpinned)
	}
	for _, p := range append(d.IOPins, d.EmulatorPin) {
		g.Helpers = addOnce(g.Helpers, p.CPUs.CPUSet)
	}
	if d.EmulatorPin.CPUs.IsEmpty() {
		g.Helpers = addOnce(g.Helpers, unpinned)
	}
	return g
}

// readDefinitions goes on past a file that it cannot read, and returns the first error.
func readDefinitions(h *host.Host) (guests []Guest, first error) {
	for _, home := range libvirtHomes {
		entries, err := h.List(home.definitions)
		// Anyone may plan, and a host that runs containers need not have Kolla.
		if err != nil && (home == libvirtHomes[0] || h.Exists(home.definitions)) {
			first = cmp.Or(first, err)
		}
		for _, entry := range entries {
			if path.Ext(entry.Name()) != ".xml" {
				continue
			}
			d, err := readDefinition(h, path.Join(home.definitions, entry.Name()))
			first = cmp.Or(first, err)
			if d != nil {
				g := d.guest()
				g.IsSuspended = h.Exists(path.Join(home.saved, g.Name+".save"))
				guests = append(guests, g)
			}
		}
	}
	return guests, first
}

// readDefinition returns nil for a guest that was undefined a moment ago.
func readDefinition(h *host.Host, name string) (*definition, error) {
	data, err := h.Read(name)
	if data == nil {
		return nil, err
	}
	var d definition
	if err := xml.Unmarshal(data, &d); err != nil {
		return nil, fmt.Errorf("%s is not a libvirt definition: %w", name, err)
	}
	return &d, nil
}
