package agent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Nodes hold these hashes. Another revision would rewrite every Node's status, and
// another attempt would retry every change that was rolled back.
func TestStoredHashesNeverChange(t *testing.T) {
	for _, c := range []struct{ settings, revision, attempt string }{
		{"", "b14b57d1b74e", "fd176936086e"},
		{"kube-reserved=2", "4f07d96f15c8", "306bc1a0c6b4"},
		{"reserve=cpuset", "e008accafda4", "302c88984021"},
		{"reserve=strict", "686bb53404ae", "d5382cbeabf2"},
		{"reserve=strict kubelet-version=1.32", "686bb53404ae", "d5382cbeabf2"},
		{"role=worker", "74778093220b", "e5bf422e7ac2"},
		{"role=worker reserve=strict", "f1c518eb61d9", "7b3747d6859b"},
	} {
		run(t, c.settings, func(t *testing.T, r *rig) {
			r.Write(config.DefaultPath, "kubelet: {common: {maxPods: 50}}")
			old := r.systemd.Config
			r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return fmt.Sprint(c.CPU()) != fmt.Sprint(old.CPU()) }
			r.wantFinding(r.apply(strings.Fields(c.settings)...), "rolled-back")
			var stored state.State
			check(t, json.Unmarshal([]byte(r.Read(state.Path)), &stored))
			if got := stored.Failed; got.Revision != c.revision || got.Attempt != c.attempt {
				t.Errorf("revision %s and attempt %s, want %s and %s", got.Revision, got.Attempt, c.revision, c.attempt)
			}
		})
	}
}
