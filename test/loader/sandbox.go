package loader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	nobody     = 65534
	runTimeout = time.Minute
	// Kubelet always exits with an error here, so only this line tells its
	// failure from the sandbox's.
	entered = "sandbox entered"
)

var errNoSandbox = errors.New("cannot sandbox kubelet (needs unshare, setpriv, and root or user namespaces)")

// Run runs a kubelet binary until it exits, which with no container runtime it
// soon does, and returns its output. Kubelet runs as nobody, with no network and
// an empty /run: some versions dial runtimes' sockets there whatever the flags
// say. Its working directory is dir, which that user must be able to enter.
func Run(kubelet, dir string, args ...string) (string, error) {
	return run(kubelet, dir, nil, args)
}

func run(kubelet, dir string, env, args []string) (string, error) {
	// Passed as an open file because that user may be unable to reach its path.
	binary, err := os.Open(kubelet)
	if err != nil {
		return "", err
	}
	defer binary.Close()

	namespaces, demote := []string{"--net", "--mount"}, fmt.Sprintf("setpriv --reuid=%d --regid=%[1]d --clear-groups", nobody)
	if os.Geteuid() != 0 {
		namespaces, demote = append(namespaces, "--map-root-user"), fmt.Sprintf("unshare --map-user=%d --map-group=%[1]d", nobody)
	}
	script := fmt.Sprintf(`mount -t tmpfs -o ro none /run && exec %s sh -c 'echo %s && exec /proc/self/fd/3 "$@"' sh "$@"`, demote, entered)
	ctx, cancel := context.WithTimeout(context.Background(), runTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "unshare", slices.Concat(namespaces, []string{"sh", "-c", script, "sh"}, args)...)
	cmd.Dir = dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir}, env...)
	cmd.ExtraFiles = []*os.File{binary}
	out, err := cmd.CombinedOutput()
	log, ok := strings.CutPrefix(string(out), entered+"\n")
	if !ok {
		return "", fmt.Errorf("%w: %w: %s", errNoSandbox, err, out)
	}
	if ctx.Err() != nil {
		return "", fmt.Errorf("kubelet did not exit within %v:\n%s", runTimeout, log)
	}
	return log, nil
}
