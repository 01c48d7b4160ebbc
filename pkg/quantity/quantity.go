// Package quantity guards the parser of Kubernetes quantities, which takes minutes and
// gigabytes for a text such as 1e-2000000000.
package quantity

import (
	"errors"
	"fmt"
	"math"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// ErrAbsurd is in the error for a text that is no amount of anything that a machine has.
var ErrAbsurd = errors.New("too long, too large or too fine for a quantity")

var costly = regexp.MustCompile(`^[+-]?([\d.]{33}|[\d.]*[eE][+-]?0*[1-9]\d\d)`)

// Parse is resource.ParseQuantity, but refuses a number of more than 32 characters, an
// exponent of 100 or more either way, and an amount that does not fit into an int64.
func Parse(text string) (resource.Quantity, error) {
	if costly.MatchString(text) {
		return resource.Quantity{}, absurd(text)
	}
	q, err := resource.ParseQuantity(text)
	if q.CmpInt64(math.MaxInt64) > 0 || q.CmpInt64(-math.MaxInt64) < 0 {
		return resource.Quantity{}, absurd(text)
	}
	return q, err
}

// Check returns the error of Parse if that is ErrAbsurd, and nil for any other text.
func Check(text string) error {
	if _, err := Parse(text); errors.Is(err, ErrAbsurd) {
		return err
	}
	return nil
}

func absurd(text string) error { return fmt.Errorf("%.40q is %w", text, ErrAbsurd) }
