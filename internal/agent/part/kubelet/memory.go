package kubelet

import (
	"fmt"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// split returns the target's split, or nil.
func (t *target) split() *ram.Split {
	if t.layout == nil {
		return nil
	}
	return t.layout.Memory
}

// hasSplit reports whether the last applied layout splits memory.
func (o *Observed) hasSplit() bool {
	return o.Applied != nil && (o.Applied.Memory != nil || o.Applied.MemoryIsLost)
}

// splitsMemory reports whether the memory keys are the agent's, either in the target or in what it replaces.
func (o *Observed) splitsMemory(t *target) bool {
	u := o.unverified()
	return t.split() != nil || o.hasSplit() || u != nil && u.Applied.Split() != nil
}

// heldMemory returns what pods have been promised, or all of it where the agent cannot tell what limits the pods.
func (o *Observed) heldMemory() ram.Bytes {
	isUnsure := o.running == nil && o.Kubelet.HasRunPods()
	if o.running != nil {
		isUnsure = (o.running.Assumed || o.Kubelet.Unknown != nil) && !o.Kubelet.NodeIsCurrent
	}
	if isUnsure {
		return o.RAM.Total
	}
	return o.Kubelet.OfferedMemory()
}

// lacksMemorySettings reports whether the running kubelet has other memory than the target gives it.
func (o *Observed) lacksMemorySettings(t *target) bool {
	now, next := o.memory, t.memory
	switch split := t.split(); {
	case !o.splitsMemory(t):
		return false
	case !now.Withheld.IsNear(next.Withheld) || now.PerNode != next.PerNode:
		return true
	case split == nil || now.Allocatable.IsNear(split.Default) || next.Allocatable.Exceeds(split.Default):
		return false
	default:
		// Kubelet counted other memory or huge pages at its start. While the kernel has
		// surplus pages, a restart would give pods less than their share too, and again and again.
		return next.Allocatable.IsNear(split.Default) || now.Allocatable.Exceeds(split.Default)
	}
}

// memoryTerms returns the terms of kubelet's formula under a config.
func (o *Observed) memoryTerms(c *kubeletcfg.Config) outcome.MemoryTerms {
	amount := func(key kubeletcfg.Key) ram.Bytes { return ram.Bytes(kubeletfacts.ParseBytes(c.Get(key).Value)) }
	return outcome.MemoryTerms{
		SystemReserved: amount(kubeletcfg.SystemReservedMemory), KubeReserved: amount(kubeletcfg.KubeReservedMemory), Eviction: o.Kubelet.Eviction(c),
	}
}

// beneath returns the config that a layout's memory keys are laid over.
func (o *Observed) beneath(l *layout.Layout) *kubeletcfg.Config {
	c, _ := o.Kubelet.Beneath(l.Role != "")
	if l.Role == "" && l.Record.WholeFile {
		// The template is not at hand, but the file that it last gave is.
		c, _ = o.Kubelet.After(o.record.Owned)
	}
	return c
}

// memoryAssignments returns the keys that leave pods their share.
func (o *Observed) memoryAssignments(l *layout.Layout) []kubeletcfg.Assignment {
	if l.Memory == nil {
		return nil
	}
	c := o.beneath(l)
	terms := o.memoryTerms(c)
	system := max(0, l.Memory.Withheld()-terms.KubeReserved-terms.Eviction)
	if strings.HasSuffix(c.EvictionHard(memorySignal), "%") {
		// The threshold follows the machine's memory from boot to boot, and the key must not.
		system = o.steadied(system)
	}
	keys := []kubeletcfg.Assignment{{Key: kubeletcfg.SystemReservedMemory, Value: system.Quantity().String()}}
	if c.HasStaticMemory() {
		keys = append(keys, kubeletcfg.Assignment{Key: kubeletcfg.ReservedMemory, Value: o.numaReserve(system + terms.KubeReserved + terms.Eviction).String()})
	}
	return keys
}

const memorySignal = "memory.available"

// steadied returns the reservation that kubelet's files have, if that is as good as the exact one.
func (o *Observed) steadied(exact ram.Bytes) ram.Bytes {
	if present := o.memoryTerms(o.Kubelet.Config).SystemReserved; max(present-exact, exact-present) < ram.MiB/4 {
		return present
	}
	return exact / ram.KiB * ram.KiB
}

// numaReserve returns a reservedMemory with the sum that kubelet insists on. One that
// has it already stays, since any change costs the memory manager's checkpoint.
func (o *Observed) numaReserve(sum ram.Bytes) kubeletcfg.NUMAReserve {
	for _, known := range []kubeletcfg.NUMAReserve{kubeletcfg.ParseNUMAReserve(o.memory.PerNode), o.Kubelet.Config.NUMAReserve()} {
		if ram.Bytes(known.Sum()) == sum {
			return known
		}
	}
	reserve := kubeletcfg.NUMAReserve{}
	devices := ram.ByNode(o.RAM.OfDevices())
	for node, part := range devices.Plus(ram.Spread(sum-devices.Total(), o.RAM.Ordinary())) {
		reserve[node] = int64(part)
	}
	return reserve
}

// checkSplit finds what in kubelet's own settings does not go with a split.
func (o *Observed) checkSplit(t *target) finding.List {
	split := t.split()
	if split == nil {
		return nil
	}
	var found finding.List
	terms := o.memoryTerms(t.next)
	if terms.KubeReserved+terms.Eviction > split.Platform() {
		found = append(found, ram.Refusal(
			fmt.Sprintf("%s: the memory split leaves the platform %s, and that must cover kubelet's kubeReserved.memory %s + its eviction threshold %s = %s",
				o.Settings.Path, split.Platform(), terms.KubeReserved, terms.Eviction, terms.KubeReserved+terms.Eviction),
			"Raise memory.platform. It is also for the system's own services, and for what QEMU needs beside each guest's memory."))
	}
	if threshold := t.next.EvictionHard(memorySignal); t.next.HasStaticMemory() && strings.HasSuffix(threshold, "%") && terms.Eviction > 0 {
		found = append(found, ram.Refusal(
			fmt.Sprintf("kubelet's evictionHard has %s at %s, and under the Static memory manager it starts only if reservedMemory matches that to the byte", memorySignal, threshold),
			"Give that threshold as a size, such as 500Mi, and restart kubelet."))
	}
	return found
}
