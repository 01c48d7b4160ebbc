// Package tools finds what tests need from outside the module's Go code: the
// programs that hack/tools.sh installs, the corpus of real machines' files, and
// the module's own binaries. It imports only the standard library, so unit
// tests can use it.
package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Path returns the program that hack/tools.sh knows by this name, such as
// "helm4" or "kubelet-1.34.3". Without it the test is skipped or, in CI, fails.
func Path(t testing.TB, name string) string {
	t.Helper()
	// The script has checked the version of what it linked, so that goes first.
	for _, candidate := range []string{Cache(t, "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name+" is not installed: run hack/tools.sh "+name)
	return ""
}

// Missing skips a test that this machine cannot run. In CI, where a skip would
// go unseen, it fails the test.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Cache returns a path in the directory that hack/tools.sh fills.
func Cache(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("KUBELET_CPU_AGENT_TOOLS")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			t.Fatalf("set KUBELET_CPU_AGENT_TOOLS: %v", err)
		}
		dir = filepath.Join(home, ".cache", "kubelet-cpu-agent")
	}
	return filepath.Join(dir, filepath.Join(elem...))
}

// Repo returns a path in the repository.
func Repo(t testing.TB, elem ...string) string {
	t.Helper()
	// The source path survives t.Chdir, but not -trimpath.
	_, dir, _, _ := runtime.Caller(0)
	if !filepath.IsAbs(dir) {
		var err error
		if dir, err = os.Getwd(); err != nil {
			t.Fatal(err)
		}
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, filepath.Join(elem...))
		}
	}
	t.Fatal("this test must run inside the repository")
	return ""
}

// Corpus returns a path in ../shared/corpus, beside the repository. The corpus
// holds other projects' files and is not distributed, so without it the test is
// skipped, in CI too.
func Corpus(t testing.TB, elem ...string) string {
	t.Helper()
	dir := Repo(t, "..", "shared", "corpus")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the corpus is not beside the repository: %v", err)
	}
	return filepath.Join(dir, filepath.Join(elem...))
}
