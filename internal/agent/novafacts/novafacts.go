// Package novafacts says which nova-compute runs on a node, or would, and with which options.
// It only reads, and does so whether or not the agent manages Nova.
package novafacts

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// Compute is a running nova-compute that has its guests on this host.
type Compute struct {
	*census.Process
	Config novaconf.Config
}

// All returns the nova-compute processes of the host's own Nova. OwnFile is
// the file that the agent writes for Nova, or "", and counts even before it exists.
func All(c *census.Census, ownFile string) census.Seen[[]Compute] {
	var faults host.Faults
	candidates, err := c.Processes().Get()
	faults.Add(err)
	var computes []Compute
	for _, p := range candidates {
		is, err := isCompute(p)
		faults.Add(err)
		if !is || p.IsTenants() {
			continue
		}
		// A fork of nova-compute has its name until it runs its own program.
		parent, _ := c.Process(p.Parent()).Get()
		if isFork, _ := isCompute(parent); isFork {
			continue
		}
		compute := Read(p, ownFile)
		// The one for Ironic has no guests on this host.
		if driver := compute.Config.Get(novaconf.ComputeDriver).Text; driver == "" || strings.Contains(driver, "libvirt") {
			computes = append(computes, compute)
		}
	}
	return census.Saw(computes, faults.Err())
}

// Read returns a process that is known to be a nova-compute, with its options.
func Read(p *census.Process, ownFile string) Compute {
	return Compute{p, novaconf.Load(p.Files(), p.Argv(), p.Environ(), ownFile)}
}

func isCompute(p *census.Process) (bool, error) {
	if p == nil || p.Name != "nova-compute" && !strings.HasPrefix(p.Name, "python") {
		return false, nil
	}
	argv, err := p.ReadArgv()
	return runsCompute(argv), err
}

// runsCompute allows for an interpreter, and its options, before the script's name.
func runsCompute(argv []string) bool {
	return slices.ContainsFunc(argv[:min(3, len(argv))], func(arg string) bool { return path.Base(arg) == "nova-compute" })
}

// unitNames are those that distributions give to nova-compute's unit.
var unitNames = []string{"nova-compute.service", "openstack-nova-compute.service", "devstack@n-cpu.service"}

// InstalledUnit returns nova-compute's unit, which has no Files if the host has none.
func InstalledUnit(h *host.Host) systemd.Service {
	for _, name := range unitNames {
		// A unit that cannot be read is still there.
		if service, _ := systemd.ReadService(h, name); len(service.Files) > 0 {
			return service
		}
	}
	return systemd.Service{}
}

// IsSaved reports whether a saved host has Nova's config. A sosreport shows neither the unit nor the command line of a process.
func IsSaved(h *host.Host) bool { return !h.Live && h.Exists("/etc/nova/nova.conf") }

// DefaultDir is the directory that a nova-compute reads unless its command line names others.
const DefaultDir = "/etc/nova/nova.conf.d"

// IsEnabled reports whether the host starts a nova-compute at boot.
func IsEnabled(h *host.Host) bool { return slices.ContainsFunc(unitNames, h.UnitEnabled) }

// NextConfig returns the config of a nova-compute that would start on the host. OwnFile is the one that the agent writes, or "".
func NextConfig(h *host.Host, ownFile string) novaconf.Config {
	unit := InstalledUnit(h)
	command, err := systemd.Resolve(h, unit, nil)
	if err == nil && runsCompute(command.Argv) && !isScript(h, command.Argv[0]) {
		return novaconf.Load(h, command.Argv, command.Env, ownFile)
	}
	// The files beside the agent's are the likely ones.
	dir := DefaultDir
	if ownFile != "" {
		dir = path.Dir(ownFile)
	}
	files := []string{"--config-file", path.Dir(dir) + "/nova.conf", "--config-file", path.Dir(dir) + "/nova-compute.conf"}
	argv := slices.Concat(files, []string{"--config-dir", dir})
	if len(unit.Files) > 0 || h.Exists("/etc/init.d/nova-compute") {
		// A script starts it. Debian's and Ubuntu's name the files, which are then read last.
		argv = slices.Concat([]string{"--config-dir", dir}, files)
	}
	return novaconf.Load(h, argv, command.Env, ownFile)
}

var shellLine = regexp.MustCompile(`^#!.*[/ ](ba|da)?sh\b`)

// isScript tells a shell script from nova-compute itself, whose name it can have. A saved host need not have the file.
func isScript(h *host.Host, program string) bool {
	text, _ := h.Read(program)
	return path.Dir(program) == "/etc/init.d" || shellLine.Match(text)
}

// HasOwnRoot reports whether the process runs in a container, as it can also inside a unit.
func (c Compute) HasOwnRoot(h *host.Host) bool { return !c.SharesDir(h, "/") }

// SharesDir reports whether the process has the host's own directory under a name, and no copy in a container.
// For one that does not exist yet, that goes by the directory above it.
func (c Compute) SharesDir(h *host.Host, dir string) bool {
	root := c.Files()
	if c.InPod || root == nil {
		return false
	}
	if root.Root == h.Root {
		return true
	}
	if !root.Exists(dir) {
		dir = path.Dir(dir)
	}
	inside, insideErr := root.Stat(dir)
	outside, outsideErr := h.Stat(dir)
	return insideErr == nil && outsideErr == nil && os.SameFile(inside, outside)
}
