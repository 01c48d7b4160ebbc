package host

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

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
// names the unit, if the settings do.
func (h *Host) Discover(processes []Process, unit string) (Kubelet, error) {
	candidates := slices.DeleteFunc(slices.Clone(processes), func(p Process) bool { return !p.isKubelet() })
	// Between fork and exec, a child of kubelet looks just like it.
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(child Process) bool {
		parent := statusField(child.read("status"), "PPid")
		return slices.ContainsFunc(candidates, func(p Process) bool { return fmt.Sprint(p.PID) == parent })
	})
	if unit != "" && slices.ContainsFunc(candidates, func(p Process) bool { return p.Unit == unit }) {
		candidates = slices.DeleteFunc(candidates, func(p Process) bool { return p.Unit != unit })
	}
	switch {
	case len(candidates) > 1:
		a, b := candidates[0], candidates[1]
		return Kubelet{}, finding.Error("several-kubelets",
			fmt.Sprintf("more than one kubelet runs: PID %d in %s and PID %d in %s", a.PID, a.Unit, b.PID, b.Unit),
			"Stop the one that does not belong, or name the right one's unit with --kubelet-unit.")
	case len(candidates) == 1 && unit != "" && candidates[0].Unit != unit:
		return Kubelet{}, finding.Error("wrong-unit",
			fmt.Sprintf("the settings name the unit %s, but kubelet runs in %s", unit, candidates[0].Unit),
			"Correct --kubelet-unit, or leave it out.")
	case len(candidates) == 1:
		return h.fromProcess(candidates[0]), nil
	}
	return h.fromUnit(cmp.Or(unit, h.installedUnit()))
}

// isKubelet is strict, because any pod can start a process of that name.
func (p Process) isKubelet() bool {
	if p.Unit == "" {
		return false
	}
	argv := p.Argv()
	switch {
	case len(argv) == 0 || slices.Contains(argv, "--version") || slices.Contains(argv, "--help"):
		return false
	case path.Base(argv[0]) == "kubelet" || distribution(argv) == "k3s":
		return p.isRoot()
	}
	return false
}

func (h *Host) installedUnit() string {
	units := []string{"kubelet.service", "k3s.service", "k3s-agent.service", "rke2-agent.service", "rke2-server.service"}
	units = slices.DeleteFunc(units, func(name string) bool { return h.unitFiles(name) == nil })
	if len(units) == 0 {
		return ""
	}
	return units[max(0, slices.IndexFunc(units, h.UnitEnabled))]
}

func (h *Host) fromProcess(p Process) Kubelet {
	// The process tells all that is needed, so a unit that cannot be read is no fault.
	k, _ := h.fromUnit(p.Unit)
	k.Running, k.Known = &Running{PID: p.PID, ID: p.ID(), Started: p.Started()}, true
	if dir, err := os.Readlink(p.path("cwd")); err == nil {
		k.workDir = dir
	}
	if _, set := p.Getenv(alphaDropInsVariable); set {
		k.AlphaDropIns = true
	}
	switch argv := p.Argv(); {
	case distribution(argv) != "":
		// k3s hides its flags from procfs, so the unit's are the better ones.
		if k.UnitArgs == nil {
			k.Args, _ = h.rancherArgs(argv)
		}
	case len(argv) > 0:
		k.Args = argv[1:]
		if k.Binary == "" && path.IsAbs(argv[0]) {
			k.Binary = argv[0]
		}
	}
	return k
}

func (h *Host) fromUnit(name string) (Kubelet, error) {
	if name == "" {
		return Kubelet{}, nil
	}
	s, err := h.readService(name)
	k := Kubelet{Unit: name, flagFiles: s.files}
	_, k.AlphaDropIns = s.env[alphaDropInsVariable]
	switch {
	case err != nil:
		return k, finding.Error("unit-unreadable", "cannot read kubelet's unit: "+err.Error(), "Correct the file, or run the agent as root.")
	case distribution(s.argv) != "":
		var files []kubeletcfg.File
		k.UnitArgs, files = h.rancherArgs(s.argv)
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
