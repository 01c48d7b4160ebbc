package distro

import (
	"context"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// AskVersion asks the binary that runs, or else the one that would. It
// returns the unknown version if that fails.
func (k Kubelet) AskVersion(ctx context.Context, h *host.Host) kubeletcfg.Version {
	program := k.Binary
	if k.Running != nil {
		program = "/proc/" + strconv.Itoa(k.Running.PID) + "/exe"
	}
	if !strings.HasPrefix(program, "/") {
		return ""
	}
	out, _ := h.Run(ctx, program, "--version")
	// k3s answers "k3s version v1.32.3+k3s1 (commit)".
	for word := range strings.FieldsSeq(out) {
		if v, err := kubeletcfg.ParseVersion(word); err == nil {
			return v
		}
	}
	return ""
}

// BinaryReplaced reports whether a restart would run another program than the
// kubelet that runs now. It reports false if it may not look.
func (k Kubelet) BinaryReplaced(h *host.Host) bool {
	return k.Running != nil && strings.HasPrefix(k.Binary, "/") && h.Process(k.Running.PID).RunsOtherThan(k.Binary)
}
