// Package process runs a server for the length of a test.
package process

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	pollInterval   = 100 * time.Millisecond
	attemptTimeout = 15 * time.Second
	tailLines      = 20
)

// Process is a program that runs in the background.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs a program, with an empty environment so that no proxy or
// kubeconfig of the user's reaches it. The program is killed when t ends, and
// the end of its output is logged if t failed.
func Start(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	name := filepath.Base(path)
	log, err := os.Create(filepath.Join(t.TempDir(), name+".log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p := &Process{cmd: exec.Command(path, args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Env = []string{}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = attributes()
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			t.Logf("last output of %s:\n%s", name, p.tail())
		}
	})
	return p
}

// Stop kills the program and waits until it is gone.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Terminate asks the program to end, as systemd does, and waits until it has.
func (p *Process) Terminate() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	<-p.exited
}

// Await calls check until it succeeds. It fails the test after the timeout, or
// as soon as the program exits.
func (p *Process) Await(t testing.TB, what string, timeout time.Duration, check func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", timeout, what, err)
		}
		select {
		case <-p.exited:
			t.Fatalf("waiting for %s: %s ended (%v)", what, filepath.Base(p.cmd.Path), p.cmd.ProcessState)
		case <-time.After(pollInterval):
		}
	}
}

func (p *Process) tail() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// Listening is a check for Await that passes once address accepts connections.
func Listening(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
