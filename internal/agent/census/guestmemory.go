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
	// Bound holds that part of Ordinary which can come from only one NUMA node. It also names the nodes
	// of bound huge pages, since what QEMU needs for itself is bound with them.
	Bound ram.ByNode
}

// Add returns the memory of both together.
func (m GuestMemory) Add(other GuestMemory) GuestMemory {
	sum := GuestMemory{m.Ordinary + other.Ordinary, m.Huge + other.Huge, nodeapi.HugePages{}, m.Bound.Plus(other.Bound)}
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
		Whole binding   `xml:"memory"`
		Cells []binding `xml:"memnode"`
	} `xml:"numatune"`
	Devices []struct {
		Model string `xml:"model,attr"`
		Size  struct {
			Amount ram.Bytes `xml:",chardata"`
			Unit   sizeUnit  `xml:"unit,attr"`
		} `xml:"target>size"`
	} `xml:"devices>memory"`
}

// binding says from which of the host's NUMA nodes some memory comes.
type binding struct {
	Cell  int     `xml:"cellid,attr"`
	Mode  string  `xml:"mode,attr"`
	Nodes cpuList `xml:"nodeset,attr"`
}

// nodeOf returns the one node to which a cell of the guest is bound.
func (d memoryDefinition) nodeOf(cell int) (node int, isBound bool) {
	if d.NUMA == nil {
		return 0, false
	}
	b := d.NUMA.Whole
	if i := slices.IndexFunc(d.NUMA.Cells, func(own binding) bool { return own.Cell == cell }); i >= 0 {
		b = d.NUMA.Cells[i]
	}
	if b.Nodes.Size() != 1 || b.Mode == "preferred" || b.Mode == "interleave" {
		return 0, false
	}
	return b.Nodes.List()[0], true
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

// total leaves out persistent memory, which libvirt counts in though it takes none of the host's RAM.
func (d memoryDefinition) total() ram.Bytes {
	total := d.Memory.Unit.times(d.Memory.Amount)
	for _, device := range d.Devices {
		if device.Model == "nvdimm" || device.Model == "virtio-pmem" {
			total -= device.Size.Unit.times(device.Size.Amount)
		}
	}
	return max(0, total)
}

func (d memoryDefinition) memory() GuestMemory {
	switch {
	case d.HugePages != nil && (len(d.Cells) == 0 || len(d.HugePages.Sizes) == 0):
		return GuestMemory{Huge: d.total()}
	case len(d.Cells) == 0:
		return d.cellMemory(0, d.total())
	}
	var m GuestMemory
	for _, cell := range d.Cells {
		m = m.Add(d.cellMemory(cell.ID, cell.Unit.times(cell.Amount)))
	}
	if d.HugePages == nil {
		// It may have more in modules that were plugged in.
		m.Ordinary = d.total()
	}
	return m
}

// pageSize returns 0 for a cell of small pages.
func (d memoryDefinition) pageSize(cell int) ram.Bytes {
	if d.HugePages == nil {
		return 0
	}
	var size ram.Bytes
	for _, page := range d.HugePages.Sizes {
		if page.Cells.Contains(cell) || page.Cells.IsEmpty() && size == 0 {
			size = page.Unit.times(page.Amount)
		}
	}
	if size <= 4*ram.KiB {
		return 0
	}
	return size
}

func (d memoryDefinition) cellMemory(cell int, amount ram.Bytes) GuestMemory {
	m, size := GuestMemory{Ordinary: amount}, d.pageSize(cell)
	if size > 0 {
		m = GuestMemory{Huge: amount}
	}
	node, isBound := d.nodeOf(cell)
	if isBound {
		m.Bound = ram.ByNode{node: m.Ordinary}
	}
	if isBound && size > 0 {
		m.Pages = nodeapi.HugePages{{Node: node, SizeKiB: int64(size / ram.KiB)}: int64(amount / size)}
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
