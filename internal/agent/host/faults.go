package host

import "fmt"

// Faults sums up the errors of a read that goes on past them. One cause can make thousands
// of files unreadable, so it keeps the first error and counts the others.
type Faults struct {
	first error
	more  int
}

// Add notes an error. It ignores nil.
func (f *Faults) Add(err error) {
	if f.first == nil {
		f.first = err
	} else if err != nil {
		f.more++
	}
}

// Err returns nil if there was no error, and otherwise wraps the first.
func (f *Faults) Err() error {
	if f.more == 0 {
		return f.first
	}
	return fmt.Errorf("%w (and %d more)", f.first, f.more)
}
