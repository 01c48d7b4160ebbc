package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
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
	query := url.Values{"path": {guestPath}, "mode": {fmt.Sprintf("%o", mode.Perm())}}
	if _, err := post(context.Background(), patience, wire.PutPath+"?"+query.Encode(), data); err != nil {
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
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d%s", wire.Port, path), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Close = true // A kept connection would go stale at a reboot.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("guestd: %s", bytes.TrimSpace(body))
	}
	return body, err
}

// MainPID returns a script that prints the main processes of some services.
func MainPID(services string) string { return "systemctl show --property MainPID --value " + services }

// CPUsOf returns where the processes that a script prints may run: each list once, with spaces between.
func (n *Node) CPUsOf(t testing.TB, script string) string {
	t.Helper()
	return n.Run(t, "echo $(for pid in $("+script+`); do sed -n 's/^Cpus_allowed_list:\t//p' /proc/$pid/status; done | sort -u)`)
}
