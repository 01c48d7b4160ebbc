package ram

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Split says whose a machine's memory is. The agent's state stores it.
type Split struct {
	Total Bytes `json:"totalBytes"`
	// Devices is the part of Total that is no RAM, and so in no share.
	Devices Bytes `json:"deviceBytes,omitempty"`
	// Default is the ordinary memory of pods, and VM that of guests.
	Default Bytes `json:"defaultBytes"`
	VM      Bytes `json:"vmBytes"`
	// Pages are all huge pages, and KeptPages those that are not Nova's, as nodeapi.HugePages writes them.
	Pages     string `json:"pages,omitempty"`
	KeptPages string `json:"keptPages,omitempty"`
}

// Pages reads a list that the agent has printed itself.
func Pages(list string) nodeapi.HugePages {
	pages, _ := nodeapi.ParseHugePages(list)
	return pages
}

// HugePages returns the memory that all huge pages take.
func (s Split) HugePages() Bytes { return Sum(Pages(s.Pages)) }

// Ordinary returns the RAM that is not huge pages.
func (s Split) Ordinary() Bytes { return s.Total - s.Devices - s.HugePages() }

// Platform returns what stays with the host.
func (s Split) Platform() Bytes { return s.Ordinary() - s.Default - s.VM }

// NovaPages returns the guests' huge pages.
func (s Split) NovaPages() nodeapi.HugePages { return Without(Pages(s.Pages), Pages(s.KeptPages)) }

// Withheld returns what kubelet's two reservations and its eviction threshold must add up to.
// Kubelet takes all huge pages off by itself.
func (s Split) Withheld() Bytes { return s.Ordinary() + s.Devices - s.Default }

// Nova returns the settings under which Nova offers the guests' share. It counts huge
// pages as memory, so those that are not its own are in both.
func (s Split) Nova() nodeapi.NovaMemory {
	return nodeapi.NovaMemory{ReservedMB: int64(s.Total/MiB - s.VM/MiB - Sum(s.NovaPages())/MiB), ReservedPages: s.KeptPages}
}

// Under returns the guests' share on the same machine under Nova's settings. It is the reverse of Nova.
func (s Split) Under(m nodeapi.NovaMemory) Split {
	s.KeptPages = m.ReservedPages
	s.VM = s.Total.wholeMiB() - Bytes(m.ReservedMB)*MiB - Sum(s.NovaPages()).wholeMiB()
	return s
}

// Common returns the split that gives guests only what both splits of one machine do.
func (s Split) Common(other Split) Split {
	s.VM, s.KeptPages = min(s.VM, other.VM), Most(Pages(s.KeptPages), Pages(other.KeptPages)).String()
	return s
}

// Annotation returns the split as a Node carries it.
func (s Split) Annotation() nodeapi.MemorySplit {
	return nodeapi.MemorySplit{
		Total: s.Total.String(), HugePages: s.HugePages().String(), Platform: s.Platform().String(),
		Default: s.Default.String(), VM: s.VM.String(), VMHugePages: Sum(s.NovaPages()).String(),
	}
}

// Spread divides an amount among NUMA nodes in proportion to their sizes, exactly.
func Spread(amount Bytes, sizes map[int]Bytes) map[int]Bytes {
	var total Bytes
	for _, size := range sizes {
		total += size
	}
	// The largest node comes last, since it has the most room for what rounding leaves over.
	nodes := slices.SortedFunc(maps.Keys(sizes), func(a, b int) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), b-a) })
	parts, left := map[int]Bytes{}, amount
	for i, node := range nodes {
		part := left
		if i < len(nodes)-1 {
			part = Bytes(float64(amount) * float64(sizes[node]) / float64(total)).wholeMiB()
		}
		if part > 0 {
			parts[node], left = part, left-part
		}
	}
	return parts
}
