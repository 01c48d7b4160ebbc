// Package distro finds the node's kubelet, in each of the ways in which
// distributions run it, and reads the files that it was started with.
//
// Any pod can start a process named kubelet, so only a root process outside pods and containers counts. Its unit is the one
// whose main process is kubelet or an ancestor, which systemd is asked for, since kubeletCgroups can move kubelet into any
// cgroup. The unit's own files are read only for a saved host, at boot and while the bus is down. Where a script or a
// distribution makes the flags, any of its settings that is newer than the process counts as a change.
package distro

import (
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// distributions is in the order in which their signs are tried: Kubespray also leaves kubeadm's.
var distributions = []Distribution{talos, openShift, k3s, rke2, k0s, microK8s, eks, kubespray, kubeadm}

// Distribution is one way to run kubelet. The zero value is a plain kubelet that someone has set up by hand.
type Distribution struct {
	Name string
	// Owner says why the agent must not write kubelet's main file, and is "" if it may.
	Owner string
	// Rewrites says when the distribution writes that file anew, without the agent's keys.
	Rewrites string
	// These are remedies: for a main file that is lost, and for a flag that overrides the agent's key.
	RestoreStep, FlagStep string
	// PasteInto names the place for keys that the agent cannot write, and PasteUnder is their path in it.
	PasteInto  string
	PasteUnder []string

	// dropInStep is what a person does, once, to give kubelet a --config-dir.
	dropInStep func(Kubelet) string
	// signs are files of which any one gives the distribution away.
	signs []string
	// osID is its ID in os-release, if it is an operating system of its own.
	osID string
	// units are those in which it runs kubelet, if not kubelet.service.
	units []string
	// daemon is nil where systemd starts kubelet itself.
	daemon *daemon
	// sealed is set where kubelet is out of the agent's reach. It holds the flags that kubelet has there.
	sealed []string
}

// daemon is a distribution's own program, which starts kubelet.
type daemon struct {
	matches func(argv []string) bool
	// embeds says that kubelet has no process of its own.
	embeds bool
	// start works out what the command gives kubelet.
	start func(*host.Host, systemd.Command) (start, error)
}

func always(step string) func(Kubelet) string { return func(Kubelet) string { return step } }

// byCommand returns the distribution whose daemon a command line starts.
func byCommand(argv []string) (Distribution, bool) {
	return first(distributions, func(d Distribution) bool { return d.daemon != nil && len(argv) > 0 && d.daemon.matches(argv) })
}

// bySigns returns the distribution that has left its files on the host. Beside a
// plain kubelet, those of a daemon are only left over.
func bySigns(h *host.Host, hasPlainKubelet bool) Distribution {
	d, _ := first(distributions, func(d Distribution) bool {
		return (d.daemon == nil || !hasPlainKubelet) && (slices.ContainsFunc(d.signs, h.Exists) || d.osID != "" && d.osID == osID(h))
	})
	return d
}

func osID(h *host.Host) string {
	data, _ := h.Read("/etc/os-release")
	for line := range strings.Lines(string(data)) {
		if id, ok := strings.CutPrefix(strings.TrimSpace(line), "ID="); ok {
			return strings.Trim(id, `"'`)
		}
	}
	return ""
}

func knownUnits() []string {
	units := []string{"kubelet.service"}
	for _, d := range distributions {
		units = append(units, d.units...)
	}
	return units
}

func first[T any](all []T, test func(T) bool) (T, bool) {
	if i := slices.IndexFunc(all, test); i >= 0 {
		return all[i], true
	}
	var none T
	return none, false
}
