package change

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// GuardCommand is the hidden command that the guard runs.
const GuardCommand = "rollback-guard"

const (
	guardProgram = state.Dir + "/rollback-guard"
	bootUnit     = "kubelet-cpu-agent-rollback.service"
	bootUnitFile = "/etc/systemd/system/" + bootUnit
	bootUnitLink = "/etc/systemd/system/multi-user.target.wants/" + bootUnit
)

const bootUnitText = `# Written by kubelet-cpu-agent for the length of one change.
[Unit]
Description=Undo a change of kubelet's config that a reboot interrupted
Before=%s
RequiresMountsFor=` + state.Dir + `
ConditionPathExists=` + guardProgram + `

[Service]
Type=oneshot
ExecStart=` + guardProgram + ` ` + GuardCommand + ` --boot
TimeoutStartSec=15
`

// arm leaves the host able to roll back without the agent, whose pod nothing
// would start again while kubelet is down. The guard waits for the lock, which
// the kernel frees the moment the agent dies.
//
// A transient unit covers this boot and a file the next. Loading the file now
// would take a daemon-reload, which also activates others' edits to units.
func (r *Runner) arm(ctx context.Context, restart *state.Restart) error {
	program, err := r.Host.Disk.Open(r.Program)
	if err != nil {
		return guardFailed(err)
	}
	defer program.Close()
	if err := r.Host.Write(guardProgram, program, 0o700); err != nil {
		return guardFailed(err)
	}
	r.Host.LabelAsProgram(guardProgram)
	if err := r.Host.Write(bootUnitFile, strings.NewReader(fmt.Sprintf(bootUnitText, restart.Unit)), 0o644); err != nil {
		return guardFailed(err)
	}
	if err := r.Host.Symlink(bootUnitFile, bootUnitLink); err != nil {
		return guardFailed(err)
	}
	ctx, cancel := context.WithTimeout(ctx, restart.Timeout)
	defer cancel()
	// The guard of the change before may not have exited yet.
	name := fmt.Sprintf("kubelet-cpu-agent-guard-%d.service", time.Now().UnixMilli())
	if err := r.Systemd.Launch(ctx, name, "Roll kubelet's config back if kubelet-cpu-agent dies", []string{guardProgram, GuardCommand}); err != nil {
		return guardFailed(err)
	}
	return nil
}

func guardFailed(err error) finding.Finding {
	return finding.Error("guard-failed", "cannot arm the rollback guard: "+err.Error(),
		state.Dir+" must be writable and allow programs to run, and /etc/systemd/system must be writable.")
}

// disarm may fail: a guard that finds no journal does nothing but try this again.
func (r *Runner) disarm() {
	if err := errors.Join(r.Host.Remove(bootUnitLink), r.Host.Remove(bootUnitFile), r.Host.Remove(guardProgram)); err != nil {
		r.Log.Warn("cannot remove the rollback guard", "error", err)
	}
}
