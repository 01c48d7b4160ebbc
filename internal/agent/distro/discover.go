// Package distro finds the node's kubelet, in each of the ways in which
// distributions run it, and reads the files that it was started with.
package distro

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Kubelet is what discovery found. On a host without kubelet it is all zero.
type Kubelet struct {
	// Running is nil if no kubelet runs.
	Running *Running
	Unit    string
	// Binary is the program that the next start runs.
	Binary string
	// Args are those of the process, or else UnitArgs.
	Args kubeletcfg.Args
	// UnitArgs are those that the unit's files would give the next start.
	UnitArgs kubeletcfg.Args
	// Known says that Args are all of kubelet's flags, which they are not if
	// the unit starts a script and no kubelet runs.
	Known bool
	// AlphaDropIns says that kubelet has the variable that 1.28 and 1.29 need
	// for --config-dir.
	AlphaDropIns bool

	// embedded says that kubelet runs inside k3s's own process.
	embedded  bool
	workDir   string
	flagFiles []kubeletcfg.File
}

// Running is kubelet's process.
type Running struct {
	PID int
	// ID is Process.ID.
	ID      string
	Started time.Time
}

const alphaDropInsVariable = "KUBELET_CONFIG_DROPIN_DIR_ALPHA"

// Discover finds kubelet among the processes, or else from a unit's files. Unit
// is the one to prefer, if the settings name one. If several kubelets run, it
// returns the first beside the error, whose credential still leads to the Node.
func Discover(h *host.Host, processes []host.Process, unit string) (Kubelet, error) {
	candidates := slices.DeleteFunc(slices.Clone(processes), func(p host.Process) bool { return !isKubelet(p) })
	// Between fork and exec, a child of kubelet looks just like it.
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(child host.Process) bool {
		parent := child.Parent()
		return slices.ContainsFunc(candidates, func(p host.Process) bool { return p.PID == parent })
	})
	if unit != "" && slices.ContainsFunc(candidates, func(p host.Process) bool { return p.Unit == unit }) {
		candidates = slices.DeleteFunc(candidates, func(p host.Process) bool { return p.Unit != unit })
	}
	switch {
	case len(candidates) > 1:
		a, b := candidates[0], candidates[1]
		return fromProcess(h, a), finding.Error("several-kubelets",
			fmt.Sprintf("more than one kubelet runs: PID %d in %s and PID %d in %s", a.PID, a.Unit, b.PID, b.Unit),
			"Stop the one that does not belong, or name the right one's unit with --kubelet-unit.")
	case len(candidates) == 1:
		return fromProcess(h, candidates[0]), nil
	}
	return fromUnit(h, cmp.Or(unit, installedUnit(h)))
}

// isKubelet is strict, because any pod can start a process of that name.
func isKubelet(p host.Process) bool {
	if p.Unit == "" {
		return false
	}
	argv := p.Argv()
	switch {
	case len(argv) == 0 || slices.Contains(argv, "--version") || slices.Contains(argv, "--help"):
		return false
	case path.Base(argv[0]) == "kubelet" || distribution(argv) == "k3s":
		return p.IsRoot()
	}
	return false
}

func installedUnit(h *host.Host) string {
	units := []string{"kubelet.service", "k3s.service", "k3s-agent.service", "rke2-agent.service", "rke2-server.service"}
	units = slices.DeleteFunc(units, func(name string) bool { return unitFiles(h, name) == nil })
	if len(units) == 0 {
		return ""
	}
	return units[max(0, slices.IndexFunc(units, h.UnitEnabled))]
}

func fromProcess(h *host.Host, p host.Process) Kubelet {
	// The process tells all that is needed, so a unit that cannot be read is no fault.
	k, _ := fromUnit(h, p.Unit)
	k.Running, k.Known = &Running{PID: p.PID, ID: p.ID(), Started: p.Started()}, true
	k.workDir = p.WorkDir()
	if _, set := p.Getenv(alphaDropInsVariable); set {
		k.AlphaDropIns = true
	}
	switch argv := p.Argv(); {
	case distribution(argv) != "":
		k.embedded = true
		// k3s hides its flags from procfs, so the unit's are the better ones.
		if k.UnitArgs == nil {
			k.Args, _ = rancherArgs(h, argv)
		}
	case len(argv) > 0:
		k.Args = argv[1:]
		if k.Binary == "" && path.IsAbs(argv[0]) {
			k.Binary = argv[0]
		}
	}
	return k
}

func fromUnit(h *host.Host, name string) (Kubelet, error) {
	if name == "" {
		return Kubelet{}, nil
	}
	s, err := readService(h, name)
	k := Kubelet{Unit: name, flagFiles: s.files}
	_, k.AlphaDropIns = s.env[alphaDropInsVariable]
	switch {
	case err != nil:
		return k, finding.Error("unit-unreadable", "cannot read kubelet's unit: "+err.Error(), "Correct the file, or run the agent as root.")
	case distribution(s.argv) != "":
		var files []kubeletcfg.File
		k.UnitArgs, files = rancherArgs(h, s.argv)
		k.flagFiles, k.Known = append(k.flagFiles, files...), true
	case len(s.argv) > 0 && path.Base(s.argv[0]) == "kubelet":
		k.Binary, k.UnitArgs, k.Known = s.argv[0], s.argv[1:], true
	}
	k.Args = k.UnitArgs
	return k, nil
}

// SharesUnit reports whether a restart of the unit restarts more than kubelet.
func (k Kubelet) SharesUnit() bool { return !strings.Contains(k.Unit, "kubelet") }

// PathFlag returns a flag's value as an absolute path, or "".
func (k Kubelet) PathFlag(name string) string {
	value := k.Args.Value(name)
	if value == "" || path.IsAbs(value) {
		return value
	}
	return path.Join("/", k.workDir, value)
}

// RootDir returns the directory of kubelet's own state.
func (k Kubelet) RootDir() string { return cmp.Or(k.PathFlag("root-dir"), "/var/lib/kubelet") }

// FlagFile returns the file that sets a flag such as "--system-reserved", or "".
func (k Kubelet) FlagFile(flag string) string {
	name := strings.TrimPrefix(flag, "--")
	for _, file := range slices.Backward(k.flagFiles) {
		for line := range strings.Lines(string(file.Data)) {
			line = strings.ReplaceAll(strings.TrimSpace(line), "_", "-")
			if !strings.HasPrefix(line, "#") && (strings.Contains(line, name+"=") || strings.Contains(line, flag+" ")) {
				return file.Path
			}
		}
	}
	return ""
}
