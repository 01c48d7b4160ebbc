package census

import "errors"

// ErrNotRead is the error of the zero Seen.
var ErrNotRead = errors.New("it was not read")

// Seen is the answer to a question about the node, or the reason why there is none.
// The zero Seen is "not read", never "none".
type Seen[T any] struct {
	value  T
	err    error
	isRead bool
}

// Saw returns the result of a read.
func Saw[T any](value T, err error) Seen[T] { return Seen[T]{value: value, err: err, isRead: true} }

// Get returns the answer. Beside an error, the value holds what could be read, which
// may show that something is there but never that nothing is.
func (s Seen[T]) Get() (T, error) {
	if !s.isRead {
		return s.value, ErrNotRead
	}
	return s.value, s.err
}

// once fills a Seen at its first use.
func once[T any](s *Seen[T], read func() (T, error)) Seen[T] {
	if !s.isRead {
		*s = Saw(read())
	}
	return *s
}

// onceEach is once for each key.
func onceEach[K comparable, T any](all map[K]Seen[T], key K, read func() (T, error)) Seen[T] {
	s := all[key]
	all[key] = once(&s, read)
	return s
}
