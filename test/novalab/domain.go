package novalab

import (
	"context"
	"encoding/xml"
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// domain is a guest as libvirt knows it.
type domain struct {
	definition
	text string
	// id is new at each start, and 0 while the guest is shut off.
	id int
}

// definition is the part of a domain's XML that shows in its process.
type definition struct {
	Name      string `xml:"name"`
	UUID      string `xml:"uuid"`
	MemoryKiB int    `xml:"memory"`
	VCPU      struct {
		Count int     `xml:",chardata"`
		CPUs  cpuList `xml:"cpuset,attr"`
	} `xml:"vcpu"`
	VCPUPins []struct {
		VCPU int     `xml:"vcpu,attr"`
		CPUs cpuList `xml:"cpuset,attr"`
	} `xml:"cputune>vcpupin"`
	EmulatorPin struct {
		CPUs cpuList `xml:"cpuset,attr"`
	} `xml:"cputune>emulatorpin"`
	System []struct {
		Name  string `xml:"name,attr"`
		Value string `xml:",chardata"`
	} `xml:"sysinfo>system>entry"`
}

type cpuList struct{ cpuset.CPUSet }

func (l *cpuList) UnmarshalText(text []byte) (err error) {
	l.CPUSet, err = cpupool.ParseList(string(text))
	return err
}

// Affinity says where the threads of a guest may run.
type Affinity struct {
	VCPUs    []cpuset.CPUSet
	Emulator cpuset.CPUSet
}

// affinity follows libvirt: a thread's own pin comes first, then vcpu/@cpuset,
// and without either the thread runs anywhere.
func (d definition) affinity(online cpuset.CPUSet) Affinity {
	unpinned := online
	if !d.VCPU.CPUs.IsEmpty() {
		unpinned = d.VCPU.CPUs.CPUSet
	}
	a := Affinity{Emulator: unpinned}
	if !d.EmulatorPin.CPUs.IsEmpty() {
		a.Emulator = d.EmulatorPin.CPUs.CPUSet
	}
	for range d.VCPU.Count {
		a.VCPUs = append(a.VCPUs, unpinned)
	}
	for _, pin := range d.VCPUPins {
		a.VCPUs[pin.VCPU] = pin.CPUs.CPUSet
	}
	return a
}

// domains returns the host's guests by UUID.
func (h *Host) domains(ctx context.Context) (map[string]domain, error) {
	type report struct {
		XML string
		ID  int
	}
	reports, err := ask[[]report](ctx, h.cloud.driver, "domains", arguments{Host: h.name})
	if err != nil {
		return nil, fmt.Errorf("list the domains of %s: %w", h.name, err)
	}
	domains := map[string]domain{}
	for _, r := range reports {
		d := domain{text: r.XML, id: r.ID}
		if err := xml.Unmarshal([]byte(r.XML), &d.definition); err != nil {
			return nil, fmt.Errorf("read a domain of %s: %w", h.name, err)
		}
		domains[d.UUID] = d
	}
	return domains, nil
}
