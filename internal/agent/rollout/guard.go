package rollout

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// GuardCommand is the hidden command that the guard runs.
const GuardCommand = "rollback-guard"

const (
	bootUnit     = "kubelet-cpu-agent-rollback.service"
	bootUnitFile = "/etc/systemd/system/" + bootUnit
	bootUnitLink = "/etc/systemd/system/multi-user.target.wants/" + bootUnit
)

// The unit reports ready once the files are back, and then stays to open the Node again.
const bootUnitText = `# Written by kubelet-cpu-agent for the length of one change.
[Unit]
Description=Undo a change of kubelet's config that a reboot interrupted
Before=%s
RequiresMountsFor=` + state.Dir + `
ConditionPathExists=` + state.GuardProgram + `

[Service]
Type=notify
ExecStart=` + state.GuardProgram + ` ` + GuardCommand + ` --boot
TimeoutStartSec=15
Restart=on-failure
RestartSec=10
RestartPreventExitStatus=203
`

// Launcher is the part of systemd.Manager that starts the guard.
type Launcher interface {
	Launch(ctx context.Context, name, description string, argv []string) error
}

// Guard leaves a host able to end a change without the agent, whose pod nothing would start
// again while kubelet is down. It is a copy of the agent that the host's systemd runs, and
// waits for the agent's lock, which the kernel frees the moment the agent dies.
type Guard struct {
	Host    *host.Host
	Systemd Launcher
	// Program is the local file that the guard is a copy of.
	Program string
	// HasCopy says that state.ProgramCopy is one too, so that a change need not wait for another.
	HasCopy bool
}

// Arm starts the guard for a restart of kubelet's unit.
//
// A transient unit covers this boot and a file the next. Loading the file now
// would take a daemon-reload, which also activates others' edits to units.
func (g Guard) Arm(ctx context.Context, kubeletUnit string, timeout time.Duration) error {
	err := g.install(kubeletUnit)
	if err == nil {
		err = g.Start(ctx, timeout)
	}
	if err != nil {
		return code.GuardFailed.Error("the agent did not restart kubelet, because it cannot start the systemd unit that would roll the change back if the agent died: "+err.Error(),
			"Make "+state.Dir+" and /etc/systemd/system writable, and let programs run from the first.")
	}
	return nil
}

// Start runs the installed guard until it has succeeded.
func (g Guard) Start(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The guard of the change before may not have exited yet.
	name := fmt.Sprintf("kubelet-cpu-agent-guard-%d.service", g.Host.Now().UnixMilli())
	return g.Systemd.Launch(ctx, name, "Roll kubelet's config back if kubelet-cpu-agent dies", []string{state.GuardProgram, GuardCommand})
}

func (g Guard) install(kubeletUnit string) error {
	// A link fails on some file systems, and over the program of a guard that is still armed.
	if isLinked := g.HasCopy && g.Host.Link(state.ProgramCopy, state.GuardProgram) == nil; !isLinked {
		if err := g.Host.InstallProgram(state.GuardProgram, g.Program); err != nil {
			return err
		}
	}
	if err := g.Host.Write(bootUnitFile, strings.NewReader(fmt.Sprintf(bootUnitText, kubeletUnit)), 0o644); err != nil {
		return err
	}
	return g.Host.Symlink(bootUnitFile, bootUnitLink)
}

// IsArmed reports whether there is a guard.
func (g Guard) IsArmed() bool { return g.Host.Exists(state.GuardProgram) }

// Disarm removes the guard's files. The program goes last, so that a guard is
// left to try again if this fails.
func (g Guard) Disarm() error {
	for _, name := range []string{bootUnitLink, bootUnitFile, state.GuardProgram} {
		if err := g.Host.Remove(name); err != nil {
			return err
		}
	}
	return nil
}
