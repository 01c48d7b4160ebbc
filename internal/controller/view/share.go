package view

import "k8s.io/utils/lru"

// sharedValues needs to cover only the workloads whose pods arrive in turn.
const sharedValues = 256

// shared lets objects that have equal parts hold one copy of them.
type shared[T any] struct{ recent *lru.Cache }

func newShared[T any]() shared[T] { return shared[T]{lru.New(sharedValues)} }

// get returns a recent value that had the same key, or else this one.
func (s shared[T]) get(key string, value T) T {
	if earlier, ok := s.recent.Get(key); ok {
		return earlier.(T)
	}
	s.recent.Add(key, value)
	return value
}
