package host

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// run starts one of the host's programs, which it never does on a saved host.
func (h *Host) run(ctx context.Context, program string, args ...string) (string, error) {
	if !h.Live {
		return "", errors.New("programs of a saved host are not run")
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, time.Second
	if h.InPod {
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: h.Root}
	}
	out, err := cmd.Output()
	return string(out), err
}

// KubeletVersion asks the binary that runs, or else the one that would. It
// returns the unknown version if that fails.
func (h *Host) KubeletVersion(ctx context.Context, k Kubelet) kubeletcfg.Version {
	program := k.Binary
	if k.Running != nil {
		program = "/proc/" + strconv.Itoa(k.Running.PID) + "/exe"
	}
	if !strings.HasPrefix(program, "/") {
		return ""
	}
	out, _ := h.run(ctx, program, "--version")
	// k3s answers "k3s version v1.32.3+k3s1 (commit)".
	for word := range strings.FieldsSeq(out) {
		if v, err := kubeletcfg.ParseVersion(word); err == nil {
			return v
		}
	}
	return ""
}

// UnitLog returns the last lines that a unit logged, if it can.
func (h *Host) UnitLog(ctx context.Context, unit string) []string {
	for _, program := range []string{"/usr/bin/journalctl", "/bin/journalctl"} {
		out, err := h.run(ctx, program, "--unit="+unit, "--boot", "--lines=12", "--output=cat", "--no-pager", "--quiet")
		if err != nil {
			continue
		}
		var lines []string
		for line := range strings.Lines(out) {
			lines = append(lines, fmt.Sprintf("%.600s", strings.TrimSpace(line)))
		}
		return lines
	}
	return nil
}

// BinaryReplaced reports whether a restart would run another program than the
// kubelet that runs now. It reports false if it may not look.
func (h *Host) BinaryReplaced(k Kubelet) bool {
	if k.Running == nil || !strings.HasPrefix(k.Binary, "/") {
		return false
	}
	exe := h.Process(k.Running.PID).path("exe")
	link, err := os.Readlink(exe)
	if err != nil {
		return false
	}
	if !h.Live {
		if strings.HasSuffix(link, " (deleted)") {
			return true
		}
		if exe, err = h.Path(link); err != nil {
			return false
		}
	}
	running, err := os.Stat(exe)
	if err != nil {
		return false
	}
	next, err := h.Path(k.Binary)
	if err != nil {
		return true
	}
	if onDisk, err := os.Stat(next); err != nil || os.SameFile(running, onDisk) {
		return err != nil
	}
	// Installing the same package again makes a new file with the same content.
	return !bytes.Equal(fileDigest(exe), fileDigest(next))
}

func fileDigest(name string) []byte {
	sum := sha256.New()
	if f, err := os.Open(name); err == nil {
		defer f.Close()
		_, _ = io.Copy(sum, f)
	}
	return sum.Sum(nil)
}
