//go:build integration

package deploy_test

import (
	"debug/elf"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// sharedCache drops -trimpath, which would compile every dependency a second time.
const sharedCache = "BUILDFLAGS="

func TestDist(t *testing.T) {
	dist, unpacked := t.TempDir(), t.TempDir()
	run(t, "make", "-C", tools.Repo(t), "dist", sharedCache, "ARCHES="+runtime.GOARCH, "VERSION=v1.2.3", "DIST="+dist)
	sums := exec.Command("sha256sum", "--check", "SHA256SUMS")
	sums.Dir = dist
	verified, err := try(sums)
	check(t, err)
	equal(t, "the number of files", strings.Count(verified, ": OK\n"), 5)

	top := agent + "_v1.2.3_linux_" + runtime.GOARCH
	run(t, "tar", "-C", unpacked, "-xf", filepath.Join(dist, top+".tar.gz"))
	tree := filepath.Join(unpacked, top)
	for _, program := range []string{agent, controller} {
		path := filepath.Join(tree, "bin", program)
		contains(t, run(t, path, "--version"), "v1.2.3")
		binary, err := elf.Open(path)
		check(t, err)
		equal(t, program+" needs a loader", slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)
		check(t, binary.Close())
	}
	planAndApply(t, tree)
	equal(t, "the archive's manifests", kustomize(t, filepath.Join(tree, "deploy/daemonset")), kustomize(t, tools.Repo(t, "deploy/daemonset")))
}

// TestClone finds what the build needs and the last commit lacks.
func TestClone(t *testing.T) {
	if _, err := try(exec.Command("git", "-C", tools.Repo(t), "rev-parse", "HEAD")); err != nil {
		tools.Missing(t, "there is no git history to clone: "+err.Error())
	}
	clone := t.TempDir()
	run(t, "git", "clone", "--quiet", "file://"+tools.Repo(t), clone)
	run(t, "make", "-C", clone, "build")
	planAndApply(t, clone)
}

// planAndApply uses nothing from outside the tree.
func planAndApply(t *testing.T, tree string) {
	t.Helper()
	host := exampleHost(t, tree)
	command := func(args ...string) string {
		cmd := exec.Command(filepath.Join(tree, "bin", agent), append(args, "--host-root", host)...)
		cmd.Dir, cmd.Env = tree, []string{}
		out, err := try(cmd)
		check(t, err)
		return out
	}
	contains(t, command("plan"), `+  cpu: "9"`)
	command("apply")
	contains(t, read(t, host, "var/lib/kubelet/config.yaml"), "systemReserved:\n  memory: 4Gi\n  cpu: \"9\"\n")
	command("plan", "--exit-code")
}
