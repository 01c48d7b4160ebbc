// Package ram reads how much memory a machine has, and splits it between the host, pods and guests.
package ram

import (
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Bytes is an amount of memory.
type Bytes int64

// The units.
const (
	KiB Bytes = 1 << 10
	MiB Bytes = 1 << 20
	GiB Bytes = 1 << 30
)

// Of returns the bytes of a Kubernetes quantity.
func Of(q *resource.Quantity) Bytes { return Bytes(q.Value()) }

// Quantity returns the exact amount, as Kubernetes writes it.
func (b Bytes) Quantity() *resource.Quantity {
	return resource.NewQuantity(int64(b), resource.BinarySI)
}

// String returns a quantity for people to read, which leaves out a fraction of a MiB.
func (b Bytes) String() string {
	if max(b, -b) < MiB {
		return b.Quantity().String()
	}
	return b.wholeMiB().Quantity().String()
}

func (b Bytes) wholeMiB() Bytes { return b / MiB * MiB }

func (b Bytes) roundedUp() Bytes { return (b + MiB - 1).wholeMiB() }

// Roughly rounds a measurement up by a sixteenth at most, so that a finding does not change with each look.
func (b Bytes) Roughly() Bytes {
	step := max(MiB, Bytes(1)<<max(0, bits.Len64(uint64(b))-5))
	return (b + step - 1) / step * step
}

// Exceeds reports whether b is larger by a MiB or more. Less than that counts as the
// same amount, because a machine's memory differs by a few kB from one boot to the next.
func (b Bytes) Exceeds(other Bytes) bool { return b-other >= MiB }

// IsNear reports whether neither amount exceeds the other.
func (b Bytes) IsNear(other Bytes) bool { return !b.Exceeds(other) && !other.Exceeds(b) }

// WithMargin adds to a measured use what may be allocated before kubelet next starts.
func (b Bytes) WithMargin() Bytes { return b + max(b/10, 32*MiB) }

// sizeSyntax bounds the number, so that no exponent reaches the parser.
var sizeSyntax = regexp.MustCompile(`^(\d{1,15}(?:\.\d{1,6})?) ?([A-Za-z]*)$`)

// maxSize is 1 PiB, far above any machine, and keeps sums from overflowing.
const maxSize = GiB << 20

// ParseSize reads a Kubernetes quantity such as 24Gi, also if it is written as 24 GiB.
func ParseSize(text string) (Bytes, error) {
	parts := sizeSyntax.FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("want a size such as 24Gi")
	}
	number, unit := parts[1], parts[2]
	switch {
	case unit == "m":
		return 0, fmt.Errorf("in Kubernetes, m means thousandths of a byte; write %sMi for mebibytes", number)
	case unit == "" && number != "0":
		return 0, fmt.Errorf("a size needs its unit, as in %sGi or %sMi", number, number)
	}
	suffixes := map[string]string{"": "", "k": "k", "m": "M", "g": "G", "t": "T", "ki": "Ki", "mi": "Mi", "gi": "Gi", "ti": "Ti"}
	suffix, isKnown := suffixes[strings.TrimSuffix(strings.ToLower(unit), "b")]
	if !isKnown || suffix == "" && unit != "" {
		return 0, fmt.Errorf("%.10q is not a unit of size; use Ki, Mi, Gi or Ti", unit)
	}
	size, err := resource.ParseQuantity(number + suffix)
	if err != nil || size.Cmp(*maxSize.Quantity()) > 0 {
		return 0, fmt.Errorf("it is more than the limit of %s", maxSize)
	}
	return Of(&size), nil
}
