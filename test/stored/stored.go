// Package stored reads the agent's state for tests. It fails on a format or a key that it does
// not know, so that no check of the state can pass because a record has moved.
package stored

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/irq"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/podlimit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/vswitch"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// State is the content of state.Path.
type State struct {
	Version int
	Awaits  []string
	state.Document
	Parts struct {
		Kubelet   kubelet.Record
		Nova      nova.Record
		PodsFence fence.Record `json:"pods-fence"`
		HostFence fence.Record `json:"host-fence"`
		IRQFence  irq.Record   `json:"irq-fence"`
		Switch    vswitch.Record
		PodsLimit podlimit.Record `json:"pods-limit"`
	}
}

// Parse gives the zero State for "", which is a host that has none.
func Parse(text string) (State, error) {
	var s State
	if text == "" {
		return s, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return s, err
	}
	if s.Version != 2 {
		return s, fmt.Errorf("the state has format %d", s.Version)
	}
	return s, nil
}

// Of returns a host's state, and fails the test if that cannot be read.
func Of(t testing.TB, h fakenode.Host) State {
	t.Helper()
	s, err := Parse(h.Read(state.Path))
	if err != nil {
		t.Fatal(err)
	}
	return s
}
