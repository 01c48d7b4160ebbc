package ram

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Request is the split that the settings ask for.
type Request struct {
	Platform, Default, VM Share
	// Pages are the huge pages that are not Nova's.
	Pages []PageRequest
}

// Share is a part of the ordinary memory. The zero value is one that is not given.
type Share struct {
	IsGiven bool
	Size    Bytes
	Percent float64
	IsRest  bool
}

// PageRequest is some huge pages on each NUMA node.
type PageRequest struct {
	Size    Bytes
	PerNode int64
}

var percentSyntax = regexp.MustCompile(`^(\d{1,3}(?:\.\d{1,6})?) ?%$`)

// ParseShare reads a size, a percentage or the word rest.
func ParseShare(text string) (Share, error) {
	if strings.EqualFold(text, "rest") {
		return Share{IsGiven: true, IsRest: true}, nil
	}
	if parts := percentSyntax.FindStringSubmatch(text); parts != nil {
		percent, err := strconv.ParseFloat(parts[1], 64)
		if err != nil || percent > 100 {
			return Share{}, errors.New("want a percentage from 0% to 100%")
		}
		return Share{IsGiven: true, Percent: percent}, nil
	}
	if !sizeSyntax.MatchString(text) {
		return Share{}, errors.New("want a size such as 24Gi, a percentage such as 10%, or rest")
	}
	size, err := ParseSize(text)
	if err == nil && 0 < size && size < MiB {
		err = errors.New("it is less than 1Mi; check its unit")
	}
	return Share{IsGiven: true, Size: size}, err
}

// Check finds what is wrong with the form of a request.
func (r Request) Check() error {
	rests := 0
	for _, share := range []Share{r.Platform, r.Default, r.VM} {
		if share.IsRest {
			rests++
		}
	}
	switch {
	case !r.Platform.IsGiven || !r.Default.IsGiven:
		return errors.New("it needs platform, for the host, and default, for pods")
	case rests > 1:
		return errors.New("only one of platform, default and vm can be rest")
	}
	return nil
}

func (s Share) of(ordinary Bytes) Bytes {
	return (s.Size + Bytes(float64(ordinary)*s.Percent/100)).wholeMiB()
}

// Resolve splits a machine's memory. NUMA nodes are those that have CPUs, and hasNova says that the
// pools give Nova some. Beside an error, the split is only for showing.
func (r Request) Resolve(m Machine, numaNodes []int, hasNova bool) (Split, finding.List) {
	s, found := Undivided(m, numaNodes, r.Pages)
	ordinary := s.Ordinary()
	platform := r.Platform.of(ordinary)
	s.Default, s.VM = r.Default.of(ordinary), r.VM.of(ordinary)

	left := ordinary - platform - s.Default - s.VM
	whole := fmt.Sprintf("the machine has %s (%s less %s of huge pages)", ordinary, s.Total, s.HugePages())
	if s.Devices > 0 {
		whole += fmt.Sprintf(", without the %s of NUMA nodes that have no CPU", s.Devices)
	}
	shares := fmt.Sprintf("platform %s + default %s + vm %s = %s", platform, s.Default, s.VM, ordinary-left)
	switch {
	case left < 0:
		return s, append(found, Refusal(fmt.Sprintf("the memory split asks for %s, and %s", shares, whole),
			fmt.Sprintf("Take %s from the shares, or let one of them be rest.", (-left).roundedUp())))
	case r.Default.IsRest:
		s.Default = left
	case r.VM.IsRest:
		s.VM = left.wholeMiB()
	case !r.Platform.IsRest && left >= GiB:
		found = append(found, code.MemoryUnassigned.Warning(fmt.Sprintf("the memory split gives out %s, and %s, so the host keeps %s more", shares, whole, left),
			"Set one of the shares to rest."))
	}
	if s.Default < MiB {
		found = append(found, Refusal(fmt.Sprintf("the memory split leaves pods nothing: it asks for %s, and %s", shares, whole), "Give memory.default a share."))
	}
	if hasNova && (!r.VM.IsGiven || s.VM+Sum(s.NovaPages()) < MiB) {
		found = append(found, nothingForGuests())
	}
	return s, found
}

func nothingForGuests() finding.Finding {
	return Refusal("the pools give Nova CPUs, and the memory split gives its guests nothing",
		"Give memory.vm a share. If guests are to have only huge pages, set it to 0.")
}

func keptPages(m Machine, numaNodes []int, pages []PageRequest) (nodeapi.HugePages, finding.List) {
	kept := nodeapi.HugePages{}
	for _, node := range numaNodes {
		for _, p := range pages {
			if m.Nodes[node] > 0 {
				kept[nodeapi.PagePool{Node: node, SizeKiB: int64(p.Size / KiB)}] += p.PerNode
			}
		}
	}
	var found finding.List
	for _, pool := range Without(kept, m.Pages).Pools() {
		found = append(found, Refusal(fmt.Sprintf("hugePages asks for %d pages of %s on NUMA node %d, which has %d", kept[pool], PageSize(pool), pool.Node, m.Pages[pool]),
			"Allocate the pages first, best with the kernel's hugepages parameter, or ask for fewer. The agent allocates none."))
	}
	// The site's own lines may name more pages than there are.
	return Most(kept, Without(m.Claimed, Without(m.Claimed, m.Pages))), found
}

// Refusal describes a split that does not add up.
func Refusal(message, remedy string) finding.Finding {
	return code.MemorySplit.Error(message, remedy)
}
