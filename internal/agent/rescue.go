package agent

import (
	"bytes"
	"errors"
	"maps"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// rescueKit leaves on the host what a person needs who has only SSH: the daemon's settings
// and its program. Its user holds state.DaemonLock.
type rescueKit struct {
	Settings *config.Loader
	// Program is the daemon's local file, and Version its version.
	Program, Version string

	// hasProgram says that the host's copy was found to be this program.
	hasProgram bool
}

// Keep brings the files in line with the config that is in force, which is nil if there is none.
// It writes nothing that is already right.
func (k *rescueKit) Keep(inForce *config.Config) error {
	h := k.Settings.Host
	if err := k.keepProgram(); err != nil {
		return err
	}
	if inForce != nil {
		if err := keepCopy(h, state.ConfigCopy, inForce.Data); err != nil {
			return err
		}
	}
	if err := keepCopy(h, state.ProposalCopy, k.Settings.ReadProposal().Data); err != nil {
		return err
	}
	return k.update(func(record *state.DaemonRecord) {
		record.Agent, record.InPod = k.Version, h.InPod
		if inForce != nil {
			record.ConfigPath, record.ConfigID, record.Given = k.Settings.Path, inForce.ID, maps.Clone(k.Settings.Given)
			// A command uses kubelet's credential. This one may be a pod's file, or lead from a saved host to the real Node.
			delete(record.Given, "kubeconfig")
		}
	})
}

func (k *rescueKit) keepProgram() error {
	h := k.Settings.Host
	if k.hasProgram && h.Exists(state.ProgramCopy) {
		return nil
	}
	err := h.InstallProgram(state.ProgramCopy, k.Program)
	k.hasProgram = err == nil
	return err
}

// Note keeps the warnings of the daemon's last round.
func (k *rescueKit) Note(warnings finding.List) error {
	return k.update(func(record *state.DaemonRecord) { record.Warnings = warnings })
}

func (k *rescueKit) update(change func(*state.DaemonRecord)) error {
	// The record holds nothing that this daemon does not know better, so a damaged one is replaced.
	store, err := state.OpenDaemon(k.Settings.Host)
	if err != nil && !errors.As(err, new(state.Damaged)) {
		return err
	}
	change(&store.DaemonRecord)
	return store.Save()
}

func keepCopy(h *host.Host, name string, data []byte) error {
	if kept, err := h.Read(name); err == nil && host.Same(kept, data) {
		return nil
	}
	if data == nil {
		return h.Remove(name)
	}
	return h.Write(name, bytes.NewReader(data), 0o600)
}

// AdoptDaemonSettings gives a command that names no config the settings of the host's daemon, beneath its own flags.
// Once that daemon has ended, it does so only for a config that the command would not find by itself.
func AdoptDaemonSettings(settings *config.Loader) error {
	h := settings.Host
	if settings.Path != "" || !h.Exists(state.DaemonPath) {
		return nil
	}
	daemon, err := state.OpenDaemon(h)
	if errors.As(err, new(state.Unreadable)) {
		// Anyone may plan, and the plan says that the state is for root.
		return nil
	} else if err != nil {
		return err
	}
	hasOwnConfig := daemon.ConfigPath == "" || h.Exists(config.DefaultPath)
	if hasOwnConfig && !state.IsHeld(h, state.DaemonLock) {
		return nil
	}
	given := map[string]string{}
	maps.Copy(given, daemon.Given)
	maps.Copy(given, settings.Given)
	settings.Given = given
	if daemon.ConfigPath != "" && h.Exists(state.ConfigCopy) {
		settings.Path, settings.Copy = daemon.ConfigPath, state.ConfigCopy
	}
	return nil
}

// daemonMayAct reports whether a daemon enforces on the host, or a pod may bring one back at any time.
// A record that cannot be read rules out neither.
func daemonMayAct(h *host.Host) bool {
	daemon, err := state.OpenDaemon(h)
	return err != nil || daemon.InPod || state.DaemonRuns(h)
}
