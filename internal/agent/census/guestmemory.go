package census

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// GuestMemory is the memory that a guest has, whether or not it has touched it.
type GuestMemory struct {
	Ordinary, Huge ram.Bytes
	// Pages holds that part of Huge of which the size and the NUMA node are known.
	Pages nodeapi.HugePages
}

// Add returns the memory of both together.
func (m GuestMemory) Add(other GuestMemory) GuestMemory {
	sum := GuestMemory{m.Ordinary + other.Ordinary, m.Huge + other.Huge, nodeapi.HugePages{}}
	maps.Copy(sum.Pages, m.Pages)
	for pool, count := range other.Pages {
		sum.Pages[pool] += count
	}
	return sum
}

// memoryDefinition is the part of libvirt's domain XML that says which memory a guest has.
type memoryDefinition struct {
	Memory struct {
		Amount ram.Bytes `xml:",chardata"`
		Unit   sizeUnit  `xml:"unit,attr"`
	} `xml:"memory"`
	HugePages *struct {
		Sizes []struct {
			Amount ram.Bytes `xml:"size,attr"`
			Unit   sizeUnit  `xml:"unit,attr"`
			// Cells are none if the size is for all of them.
			Cells cpuList `xml:"nodeset,attr"`
		} `xml:"page"`
	} `xml:"memoryBacking>hugepages"`
	Cells []struct {
		ID     int       `xml:"id,attr"`
		Amount ram.Bytes `xml:"memory,attr"`
		Unit   sizeUnit  `xml:"unit,attr"`
	} `xml:"cpu>numa>cell"`
	NUMA *struct {
		Bindings []struct {
			Cell  int     `xml:"cellid,attr"`
			Nodes cpuList `xml:"nodeset,attr"`
		} `xml:"memnode"`
	} `xml:"numatune"`
}

// sizeUnit is zero for libvirt's default, which is KiB.
type sizeUnit ram.Bytes

func (u *sizeUnit) UnmarshalText(text []byte) error {
	name := strings.ToLower(string(text))
	if name == "b" || name == "bytes" {
		*u = 1
		return nil
	}
	if len(name) == 1 {
		// To libvirt, M alone is MiB.
		name += "i"
	}
	size, err := ram.ParseSize("1" + name)
	*u = sizeUnit(size)
	return err
}

func (u sizeUnit) times(amount ram.Bytes) ram.Bytes { return amount * cmp.Or(ram.Bytes(u), ram.KiB) }

func (d memoryDefinition) memory() GuestMemory {
	total := d.Memory.Unit.times(d.Memory.Amount)
	switch {
	case d.HugePages == nil:
		return GuestMemory{Ordinary: total}
	case len(d.Cells) == 0 || len(d.HugePages.Sizes) == 0:
		return GuestMemory{Huge: total}
	}
	var m GuestMemory
	for _, cell := range d.Cells {
		m = m.Add(d.cellMemory(cell.ID, cell.Unit.times(cell.Amount)))
	}
	return m
}

func (d memoryDefinition) cellMemory(cell int, amount ram.Bytes) GuestMemory {
	var size ram.Bytes
	for _, page := range d.HugePages.Sizes {
		if page.Cells.Contains(cell) || page.Cells.IsEmpty() && size == 0 {
			size = page.Unit.times(page.Amount)
		}
	}
	if size <= 4*ram.KiB {
		return GuestMemory{Ordinary: amount}
	}
	m := GuestMemory{Huge: amount}
	if d.NUMA == nil {
		return m
	}
	for _, binding := range d.NUMA.Bindings {
		if binding.Cell == cell && binding.Nodes.Size() == 1 {
			m.Pages = nodeapi.HugePages{{Node: binding.Nodes.List()[0], SizeKiB: int64(size / ram.KiB)}: int64(amount / size)}
		}
	}
	return m
}

// memoryOption matches the value of QEMU's -m, as in 2048, 2G and size=2097152k,slots=16.
var memoryOption = regexp.MustCompile(`^(?:size=)?(\d+)([kKmMgGtT]?)`)

// memoryOfProcess returns what QEMU's arguments show.
func memoryOfProcess(argv []string) GuestMemory {
	parts := memoryOption.FindStringSubmatch(after(argv, "-m"))
	if parts == nil {
		return GuestMemory{}
	}
	// QEMU would not have started with a size that is beyond the limit.
	total, _ := ram.ParseSize(parts[1] + cmp.Or(parts[2], "M") + "i")
	namesPages := func(arg string) bool {
		return strings.Contains(arg, "/hugepages") || strings.Contains(arg, `"hugetlb":true`) || strings.Contains(arg, "hugetlb=on")
	}
	if slices.ContainsFunc(argv, namesPages) {
		return GuestMemory{Huge: total}
	}
	return GuestMemory{Ordinary: total}
}
