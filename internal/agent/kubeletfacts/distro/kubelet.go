package distro

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Kubelet is what discovery found. On a host without kubelet it is all zero.
type Kubelet struct {
	Distribution Distribution
	// Running is nil if no kubelet was seen to run.
	Running *Running
	Unit    string
	// Args are those of the process, or else those of the next start.
	Args kubeletcfg.Args
	// Known says that Args are all of kubelet's flags. If they are not, Unknown says
	// why, unless the host has no kubelet at all.
	Known   bool
	Unknown *finding.Finding
	// AlphaDropIns says that kubelet has the variable that 1.28 and 1.29 need
	// for --config-dir.
	AlphaDropIns bool

	workDir string
	service service
	// lineage is zero if no kubelet runs.
	lineage lineage
}

// Running is kubelet's process.
type Running struct {
	PID int
	// ID is Process.ID.
	ID      string
	Started time.Time
}

// SharesUnit reports whether a restart of the unit restarts more than kubelet.
func (k Kubelet) SharesUnit() bool {
	return k.Distribution.daemon != nil || !strings.Contains(k.Unit, "kubelet")
}

// StartNeedsAPI reports whether the unit starts kubelet only once it has reached the API server.
func (k Kubelet) StartNeedsAPI() bool { return k.service.next.needsAPI }

// DeletesAtStart reports whether the unit removes a file before it starts kubelet.
func (k Kubelet) DeletesAtStart(file string) bool {
	for _, command := range k.service.Prepare {
		words := strings.Fields(strings.Join(command.Argv, " "))
		removes := slices.ContainsFunc(words, func(word string) bool { return path.Base(word) == "rm" })
		if removes && slices.ContainsFunc(words, func(word string) bool { matches, _ := path.Match(strings.TrimRight(word, ";"), file); return matches }) {
			return true
		}
	}
	return false
}

// DropInsFrom is the first minor version that takes --config-dir without a variable to allow it.
const DropInsFrom = 30

// DropInStep says how to give this kubelet a --config-dir.
func (k Kubelet) DropInStep(v kubeletcfg.Version) string {
	step := "Run mkdir -p " + usualDropInDir + ", add --config-dir=" + usualDropInDir + " to kubelet's flags, and restart kubelet."
	if own := k.Distribution.dropInStep; own != nil {
		step = own(k)
	}
	if v.Minor() < DropInsFrom {
		return "This takes kubelet 1.30 or later; an older one would not start. " + step
	}
	return step
}

const usualDropInDir = "/etc/kubernetes/kubelet.conf.d"

// PathFlag returns a flag's value as an absolute path, or "".
func (k Kubelet) PathFlag(name string) string { return absolute(k.workDir, k.Args.Value(name)) }

func absolute(workDir, name string) string {
	if name == "" || path.IsAbs(name) {
		return name
	}
	return path.Join("/", workDir, name)
}

// RootDir returns the directory of kubelet's own state.
func (k Kubelet) RootDir() string { return cmp.Or(k.PathFlag("root-dir"), "/var/lib/kubelet") }

// DescribeFlag names a flag such as "--system-reserved", and the file that sets it, as the subject of a sentence.
func (k Kubelet) DescribeFlag(flag string) string {
	name := strings.TrimPrefix(flag, "--")
	for _, file := range slices.Backward(k.service.sources) {
		for line := range strings.Lines(string(file.Data)) {
			line = strings.ReplaceAll(strings.TrimSpace(line), "_", "-")
			if !strings.HasPrefix(line, "#") && (strings.Contains(line, name+"=") || strings.Contains(line, flag+" ")) {
				return fmt.Sprintf("kubelet's flag %s, set in %s,", flag, file.Path)
			}
		}
	}
	return "kubelet's flag " + flag
}

// Inputs returns those of kubelet's files that show, by being newer than its process,
// that it may not run with them. Where kubelet has no process of its own, its flags
// are worked out from files as well.
func (k Kubelet) Inputs(configs []string) []string {
	if !k.lineage.isEmbedded() {
		return configs
	}
	return append(slices.DeleteFunc(slices.Clone(configs), k.service.next.writesAtStart), k.service.next.settings...)
}

// AskVersion asks the binary that runs, or else the one that would. It
// returns the unknown version if that fails.
func (k Kubelet) AskVersion(ctx context.Context, h *host.Host) kubeletcfg.Version {
	switch {
	case k.Unit == "":
		// A program that is no service of the host's is not the agent's to run.
		return ""
	case k.Running != nil:
		return askVersion(ctx, h, "/proc/"+strconv.Itoa(k.Running.PID)+"/exe")
	}
	return askVersion(ctx, h, k.service.next.program)
}

func askVersion(ctx context.Context, h *host.Host, program string) kubeletcfg.Version {
	if !path.IsAbs(program) {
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
