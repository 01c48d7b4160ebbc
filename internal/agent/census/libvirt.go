package census

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// ErrNoHome says why a node with Nova may have guests that nobody has seen.
var ErrNoHome = errors.New("found no directory with libvirt's definitions: not through a running libvirtd, and not at " + usualDefinitions)

const usualDefinitions = "/etc/libvirt/qemu"

// RunningDir has files for each guest that runs, so it changes when one starts, resumes or ends.
const RunningDir = "/run/libvirt/qemu"

// Home is where one installation of libvirt keeps its guests, shut-off ones too.
type Home struct {
	// files is the host's file system, or that of libvirt's container.
	files              *host.Host
	definitions, saved string
}

// homeUnder returns that of a libvirt which was built with this prefix.
func homeUnder(files *host.Host, prefix string) Home {
	return Home{files, prefix + usualDefinitions, prefix + "/var/lib/libvirt/qemu/save"}
}

// usualHomes are read also while no libvirt runs, since it ends when it is idle.
func usualHomes(h *host.Host) []Home {
	homes := []Home{homeUnder(h, ""), homeUnder(h, "/var/snap/openstack-hypervisor/common")}
	// These are Kolla's volumes.
	for _, volumes := range []string{"/var/lib/docker/volumes", "/var/lib/containers/storage/volumes"} {
		homes = append(homes, Home{h, volumes + "/nova_libvirt_qemu/_data", volumes + "/libvirtd/_data/qemu/save"})
	}
	return homes
}

// DefinitionDirs returns the host's directories in which libvirt usually keeps its definitions.
func DefinitionDirs() []string {
	var dirs []string
	for _, home := range usualHomes(nil) {
		dirs = append(dirs, home.definitions)
	}
	return dirs
}

// GuestsStamp returns a text that changes when a guest is defined, removed, started or stopped, and when libvirt starts. Homes are those that were found last.
func GuestsStamp(h *host.Host, homes []Home) string {
	var stamp strings.Builder
	add := func(files *host.Host, name string) {
		if info, err := files.Stat(name); err == nil {
			fmt.Fprint(&stamp, " ", info.ModTime().UnixNano())
		}
	}
	add(h, RunningDir)
	add(h, RunningDir+"/driver.pid")
	for _, dir := range DefinitionDirs() {
		add(h, dir)
	}
	for _, home := range homes {
		if home.files.Root != h.Root || !slices.Contains(DefinitionDirs(), home.definitions) {
			add(home.files, home.definitions)
		}
	}
	return stamp.String()
}

func (home Home) isSame(other Home) bool {
	own, ownErr := home.files.Stat(home.definitions)
	others, othersErr := other.files.Stat(other.definitions)
	return ownErr == nil && othersErr == nil && os.SameFile(own, others) ||
		home.files.Root == other.files.Root && home.definitions == other.definitions
}

// IsLibvirt reports whether the process is a daemon that starts the host's guests. One of a user's session, or of an ordinary pod, is not.
func (p *Process) IsLibvirt() bool {
	is, _ := once(&p.isLibvirt, func() (bool, error) {
		return (p.Name == "libvirtd" || p.Name == "virtqemud") && p.IsRoot() && !p.IsTenants(), nil
	}).Get()
	return is
}

// Homes returns those that the node has, each once: the usual ones, and those of each libvirt that runs.
func (c *Census) Homes() Seen[[]Home] {
	return once(&c.homes, func() ([]Home, error) {
		var faults host.Faults
		var homes []Home
		for i, home := range usualHomes(c.host) {
			if _, err := c.host.Stat(home.definitions); err == nil {
				homes = append(homes, home)
			} else if i == 0 && !errors.Is(err, fs.ErrNotExist) {
				// The others are not worth an error: anyone may plan, and a host that runs containers need not have Kolla.
				faults.Add(err)
			}
		}
		// Their error is among those of the guests.
		processes, _ := c.Processes().Get()
		for _, p := range processes {
			if !p.IsLibvirt() {
				continue
			}
			found, err := p.readHomes()
			faults.Add(err)
			for _, home := range found {
				if !slices.ContainsFunc(homes, home.isSame) {
					homes = append(homes, home)
				}
			}
		}
		return homes, faults.Err()
	})
}

// readHomes returns those of a running libvirt, as it sees them itself.
func (p *Process) readHomes() ([]Home, error) {
	files, err := p.ReadFiles()
	if errors.Is(err, fs.ErrNotExist) {
		// It has ended, or its container was not saved.
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the files of %s: %w", p.Name, err)
	}
	prefixes := []string{p.Environ()["SNAP_COMMON"], ""}
	if prefix, isInstalled := strings.CutSuffix(path.Dir(p.Program()), "/sbin"); isInstalled {
		prefixes = append(prefixes, strings.TrimSuffix(prefix, "/usr"))
	}
	var homes []Home
	for _, prefix := range slices.Compact(prefixes) {
		// Until its first guest, libvirt may have only the directory above.
		if home := homeUnder(files, prefix); files.Exists(path.Dir(home.definitions)) {
			homes = append(homes, home)
		}
	}
	return homes, nil
}
