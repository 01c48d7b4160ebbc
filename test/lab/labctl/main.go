// Labctl runs a command on the node of "make lab", or copies a file to it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab/wire"
)

// ownFailure is the status for labctl's own errors. As with ssh, any other is the command's.
const ownFailure = 255

func main() {
	status, err := do(os.Args[1:])
	if errors.Is(err, errNoLab) {
		// The URL that the HTTP client puts before it says nothing.
		err = errNoLab
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "labctl:", err)
		status = ownFailure
	}
	os.Exit(status)
}

var errNoLab = errors.New("no lab runs in this directory; start one with make lab in another terminal")

func do(args []string) (status int, err error) {
	client := &http.Client{Transport: &http.Transport{DialContext: dial}}
	switch {
	case len(args) == 2 && args[0] == "run" && args[1] != "":
		return run(client, args[1])
	case len(args) == 3 && args[0] == "copy" && args[1] != "" && args[2] != "":
		return 0, put(client, args[1], args[2])
	}
	return 0, errors.New("usage: labctl run 'COMMAND', or labctl copy FROM TO; with make, set CMD, or FROM and TO")
}

func dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", wire.Socket)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errNoLab
	}
	return conn, err
}

// run has no deadline, since a person chooses the command and can interrupt it.
func run(client *http.Client, script string) (int, error) {
	body, err := wire.Post(context.Background(), client, wire.RunPath, []byte(script))
	if err != nil {
		return 0, err
	}
	var result wire.Result
	if err := json.Unmarshal(body, &result); err != nil {
		return 0, err
	}
	_, outErr := os.Stdout.Write(result.Stdout)
	_, errErr := os.Stderr.Write(result.Stderr)
	if result.Status < 0 {
		return 0, fmt.Errorf("the command did not exit: %s", result.Failure)
	}
	return result.Status, errors.Join(outErr, errErr)
}

func put(client *http.Client, from, to string) error {
	if !path.IsAbs(to) {
		return fmt.Errorf("%q is not an absolute path on the node", to)
	}
	if strings.HasSuffix(to, "/") {
		to += filepath.Base(from)
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	_, err = wire.Post(context.Background(), client, wire.PutRequest(to, info.Mode()), data)
	return err
}
