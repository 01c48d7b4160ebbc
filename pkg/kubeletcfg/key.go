package kubeletcfg

import (
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

// Key names a field, or an entry of a map after the first dot:
// "maxPods", "evictionHard.memory.available".
type Key string

// The keys that decide which CPUs kubelet offers to pods.
const (
	SystemReservedCPU    Key = "systemReserved.cpu"
	KubeReservedCPU      Key = "kubeReserved.cpu"
	ReservedSystemCPUs   Key = "reservedSystemCPUs"
	CPUManagerPolicy     Key = "cpuManagerPolicy"
	StrictCPUReservation Key = "cpuManagerPolicyOptions.strict-cpu-reservation"
)

func (k Key) path() []string { return strings.SplitN(string(k), ".", 2) }

// Assignment gives a key a value. A feature gate's value is written as a
// boolean, that of ReservedMemory as a list, and any other as a string.
type Assignment struct {
	Key   Key
	Value string
}

func (a Assignment) tree() *tree {
	if a.Key.path()[0] == "featureGates" && slices.Contains([]string{"true", "false"}, a.Value) {
		return &tree{literal: a.Value}
	}
	if a.Key == ReservedMemory && strings.HasPrefix(a.Value, "[") {
		return &tree{literal: ParseNUMAReserve(a.Value).String()}
	}
	return stringLeaf(a.Value)
}

// heldBy reports whether t means the same to kubelet: 9000m is 9.
func (a Assignment) heldBy(t *tree) bool {
	if t == nil {
		return false
	}
	if t.literal == a.tree().literal {
		return true
	}
	if a.Key == ReservedMemory {
		return ParseNUMAReserve(t.literal).String() == a.tree().literal
	}
	if !t.isString() {
		return false
	}
	switch a.Key {
	case SystemReservedCPU, KubeReservedCPU:
		have, err := cpupool.ParseMillicores(t.text())
		want, wantErr := cpupool.ParseMillicores(a.Value)
		return err == nil && wantErr == nil && have == want
	case SystemReservedMemory:
		have, err := quantity.Parse(t.text())
		want, wantErr := quantity.Parse(a.Value)
		return err == nil && wantErr == nil && have.Equal(want)
	case ReservedSystemCPUs:
		have, err := cpupool.ParsePlainList(t.text())
		want, wantErr := cpupool.ParsePlainList(a.Value)
		return err == nil && wantErr == nil && have.Equals(want)
	}
	return false
}
