package novaconf

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Pages returns what reserved_huge_pages keeps from guests, by those files or that variable which pass a test.
// Nova joins the lines of all files, and takes the last for each NUMA node and size.
func (c Config) Pages(counts func(source string) bool) nodeapi.HugePages {
	values := c.values[ReservedPages]
	if c.IsFromEnv(ReservedPages) {
		values = []Value{c.Get(ReservedPages)}
	}
	pages := nodeapi.HugePages{}
	for _, value := range values {
		for line := range strings.Lines(value.Text) {
			// Nova does not start with any other line.
			if pool, count, isValid := parsePages(line); isValid && counts(value.Source) {
				pages[pool] = count
			}
		}
	}
	return pages
}

// parsePages reads a value such as node:0,size:2048,count:64, whose keys may come in any order.
func parsePages(line string) (pool nodeapi.PagePool, count int64, isValid bool) {
	fields := map[string]string{}
	for pair := range strings.SplitSeq(line, ",") {
		key, value, _ := strings.Cut(pair, ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	node, badNode := strconv.ParseUint(fields["node"], 10, 16)
	count, badCount := strconv.ParseInt(fields["count"], 10, 64)
	pool = nodeapi.PagePool{Node: int(node), SizeKiB: parseKiB(fields["size"])}
	return pool, count, badNode == nil && badCount == nil && pool.SizeKiB > 0
}

var pageSize = regexp.MustCompile(`^(\d{1,9})(?:([KMG])i?B)?$`)

// parseKiB returns 0 for what is no size. To Nova, MB is the same as MiB.
func parseKiB(text string) int64 {
	parts := pageSize.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	number, _ := strconv.ParseInt(parts[1], 10, 64)
	return number << map[string]int{"M": 10, "G": 20}[parts[2]]
}
