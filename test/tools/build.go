package tools

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// builds maps a package to its func() (string, error). It is the one piece of
// state that has to outlive a test.
var builds sync.Map

// Build returns a static, stripped binary of a main package, named relative to the
// repository as in "./cmd/kubelet-cpu-agent". It builds once per test process.
// The file is shared, so copy it before changing it.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	repo := Repo(t)
	// A fixed place for each checkout leaves nothing to clean up, and lets Go
	// skip the link when the binary is up to date.
	dir := Cache(t, "build", fmt.Sprintf("%.6x", sha256.Sum256([]byte(repo))))
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		return build(repo, pkg, dir)
	}))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func build(repo, pkg, dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	// Other test processes may be running the binary, so it is built under a
	// second name and renamed into place.
	next := fmt.Sprintf("%s.%d", path, os.Getpid())
	_ = os.Link(path, next)
	defer os.Remove(next)

	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", next, pkg)
	cmd.Dir = repo
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build %s: %w\n%s", pkg, err, out)
	}
	return path, os.Rename(next, path)
}
