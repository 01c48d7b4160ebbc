package backoff

import (
	"context"
	"time"
)

// Doubling is a delay that doubles with each failure in a row.
type Doubling struct{ First, Longest time.Duration }

// After returns the delay after so many failures. It is First for one, or for none.
func (d Doubling) After(failures int) time.Duration {
	delay := d.First
	for ; failures > 1 && delay < d.Longest; failures-- {
		delay *= 2
	}
	return min(delay, d.Longest)
}

// Sleep waits for a time, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
