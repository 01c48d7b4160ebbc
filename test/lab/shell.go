package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab/wire"
)

// Run is Try, but fails the test if the script fails.
func (n *Node) Run(t testing.TB, script string) string {
	t.Helper()
	out, err := n.Try(script)
	if err != nil {
		t.Fatalf("in the guest: %s\n%s\n%v", script, out, err)
	}
	return out
}

// Try runs a script in the guest as root, with "bash -e", for at most five
// minutes. It returns the standard output without its last newlines, as $(...)
// does. The error of a failed script has its exit status and standard error.
func (n *Node) Try(script string) (string, error) {
	return n.try(context.Background(), patience, script)
}

// Put replaces a file in the guest atomically, and makes its directories.
func (n *Node) Put(t testing.TB, guestPath string, data []byte, mode fs.FileMode) {
	t.Helper()
	if _, err := post(context.Background(), patience, wire.PutRequest(guestPath, mode), data); err != nil {
		t.Fatalf("put %s: %v", guestPath, err)
	}
}

func (*Node) try(ctx context.Context, timeout time.Duration, script string) (string, error) {
	body, err := post(ctx, timeout, wire.RunPath, []byte(script))
	if err != nil {
		return "", err
	}
	var result wire.Result
	if err := json.Unmarshal(body, &result); err != nil {
		return "", err
	}
	if result.Failure != "" {
		err = fmt.Errorf("%s: %s", result.Failure, bytes.TrimSpace(result.Stderr))
	}
	return strings.TrimRight(string(result.Stdout), "\n"), err
}

func post(ctx context.Context, timeout time.Duration, path string, data []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return wire.Post(ctx, http.DefaultClient, path, data)
}

// MainPID returns a script that prints the main processes of some services.
func MainPID(services string) string { return "systemctl show --property MainPID --value " + services }

// CPUsOf returns where the processes that a script prints may run: each list once, with spaces between.
func (n *Node) CPUsOf(t testing.TB, script string) string {
	t.Helper()
	return n.Run(t, "echo $(for pid in $("+script+`); do sed -n 's/^Cpus_allowed_list:\t//p' /proc/$pid/status; done | sort -u)`)
}
