package cpupool

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/utils/cpuset"
)

// maxCPUs is the largest NR_CPUS that Linux can be built with.
const maxCPUs = 8192

var spacedOperator = regexp.MustCompile(`[\s\x{a0}]*-[\s\x{a0}]*|\^[\s\x{a0}]+`)

// ParseList reads a CPU list such as "0-3, 8, ^2". Items are parted by commas
// or spaces. An item that starts with ^ is left out wherever it stands, as in
// Nova. CPU ids run from 0 to 8191.
func ParseList(list string) (cpuset.CPUSet, error) {
	// The kernel's own lists, of which a node has thousands, are spared the search.
	if strings.ContainsFunc(list, unicode.IsSpace) {
		list = spacedOperator.ReplaceAllStringFunc(list, strings.TrimSpace)
	}
	items := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == 0 || unicode.IsSpace(r) })
	var taken, excluded []span
	for _, item := range items {
		text, exclude := strings.CutPrefix(item, "^")
		s, err := parseSpan(text)
		switch {
		case err != nil:
			return cpuset.New(), err
		case exclude:
			excluded = append(excluded, s)
		default:
			taken = append(taken, s)
		}
	}
	if len(excluded) == 0 {
		return expand(taken), nil
	}
	return expand(taken).Difference(expand(excluded)), nil
}

// ParsePlainList is ParseList for a program that takes only ids and ranges between
// commas, as kubelet does. Unlike cpuset.Parse, it does bounded work for any input.
func ParsePlainList(list string) (cpuset.CPUSet, error) {
	if list == "" {
		return cpuset.New(), nil
	}
	var spans []span
	for item := range strings.SplitSeq(list, ",") {
		s, err := parseSpan(item)
		if err != nil {
			return cpuset.New(), fmt.Errorf("%.40q is not a plain CPU list such as 0-1,8: %w", list, err)
		}
		spans = append(spans, s)
	}
	return expand(spans), nil
}

type span struct{ first, last int }

func parseSpan(text string) (span, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	if !isDigits(from) || !isDigits(to) {
		return span{}, fmt.Errorf("%.40q is not a CPU id or a range such as 2-7", text)
	}
	// On overflow Atoi gives the largest int, which the limit catches.
	first, _ := strconv.Atoi(from)
	last, _ := strconv.Atoi(to)
	switch {
	case max(first, last) >= maxCPUs:
		return span{}, fmt.Errorf("%.40q is past the limit: the highest CPU id is %d", text, maxCPUs-1)
	case first > last:
		return span{}, fmt.Errorf("the range %.40q runs backwards", text)
	}
	return span{first, last}, nil
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// expand visits each id once, however many spans repeat it.
func expand(spans []span) cpuset.CPUSet {
	slices.SortFunc(spans, func(a, b span) int { return a.first - b.first })
	var ids []int
	next := 0
	for _, s := range spans {
		for next = max(next, s.first); next <= s.last; next++ {
			ids = append(ids, next)
		}
	}
	return cpuset.New(ids...)
}

// ParseMask reads the kernel's hexadecimal form, such as "00000000,0000ff0f".
func ParseMask(mask string) (cpuset.CPUSet, error) {
	digits := strings.TrimLeft(strings.ReplaceAll(mask, ",", ""), "0")
	if len(digits)*4 > maxCPUs {
		return cpuset.New(), fmt.Errorf("the mask is past the limit: the highest CPU id is %d", maxCPUs-1)
	}
	var ids []int
	for i := range len(digits) {
		nibble, err := strconv.ParseUint(digits[i:i+1], 16, 8)
		if err != nil {
			return cpuset.New(), fmt.Errorf("%.40q is not a hexadecimal CPU mask", mask)
		}
		for bit := range 4 {
			if nibble>>bit&1 == 1 {
				ids = append(ids, (len(digits)-1-i)*4+bit)
			}
		}
	}
	return cpuset.New(ids...), nil
}

// FormatMask returns CPUs in the form that ParseMask reads.
func FormatMask(cpus cpuset.CPUSet) string {
	groups := []uint32{0}
	for _, cpu := range cpus.List() {
		for len(groups) <= cpu/32 {
			groups = append(groups, 0)
		}
		groups[cpu/32] |= 1 << (cpu % 32)
	}
	mask := fmt.Sprintf("%x", groups[len(groups)-1])
	for _, group := range slices.Backward(groups[:len(groups)-1]) {
		mask += fmt.Sprintf(",%08x", group)
	}
	return mask
}
