package tools

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Desk is a newcomer's workstation: a fresh clone of the last commit, with kubectl and Helm on the path.
type Desk struct {
	Clone string
	// Env is the environment of each command. Of two values for a name, the later counts.
	Env []string
	bin string
}

// NewDesk makes the clone.
func NewDesk(t testing.TB) *Desk {
	t.Helper()
	d := &Desk{Clone: t.TempDir(), bin: t.TempDir()}
	if out, err := exec.Command("git", "clone", "--quiet", "file://"+Repo(t), d.Clone).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	d.Env = append(os.Environ(), "PATH="+d.bin+":"+os.Getenv("PATH"), "KUBECACHEDIR="+t.TempDir())
	d.Install(t, "kubectl", Path(t, "kubectl"))
	d.Install(t, "helm", Path(t, "helm4"))
	return d
}

// Install puts a program on the path under a name, in place of any that has it.
func (d *Desk) Install(t testing.TB, name, program string) {
	t.Helper()
	_ = os.Remove(filepath.Join(d.bin, name))
	if err := os.Symlink(program, filepath.Join(d.bin, name)); err != nil {
		t.Fatal(err)
	}
}

// Run runs commands in the clone, and returns what they print. Each of them must succeed.
func (d *Desk) Run(t testing.TB, commands ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	script := strings.Join(commands, "")
	cmd := exec.CommandContext(ctx, "bash", "-e", "-c", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = d.Clone, d.Env, time.Second
	out, err := cmd.CombinedOutput()
	t.Logf("%s%s", script, out)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}
