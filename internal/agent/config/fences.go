package config

import (
	"errors"
	"slices"
	"strings"
)

// Fence is one way to keep something off the guests' CPUs.
type Fence string

// The fences.
const (
	FencePods Fence = "pods"
	FenceHost Fence = "host"
	FenceIRQ  Fence = "irq"
)

// AllFences returns every fence, in the order in which they are shown.
func AllFences() Fences { return Fences{FencePods, FenceHost, FenceIRQ} }

// Fences is a choice of fences, and the value of --fence.
type Fences []Fence

// Has reports whether the fence is among them.
func (f Fences) Has(fence Fence) bool { return slices.Contains(f, fence) }

// String gives the same text for the same choice, whatever its order.
func (f Fences) String() string {
	var names []string
	for _, fence := range AllFences() {
		if f.Has(fence) {
			names = append(names, string(fence))
		}
	}
	return strings.Join(names, ",")
}

// Type implements pflag.Value.
func (f Fences) Type() string { return "strings" }

// Set adds the fences in a list. Even an empty one makes a choice, which nil does not.
func (f *Fences) Set(text string) error {
	if *f == nil {
		*f = Fences{}
	}
	for _, name := range words(text) {
		if AllFences().Has(Fence(name)) {
			*f = append(*f, Fence(name))
		} else if name != "none" {
			return errors.New("want any of pods, host and irq, or none")
		}
	}
	return nil
}
