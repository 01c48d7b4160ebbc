// Command kubelet-cpu-agent shares a node's CPUs and memory between pods and Nova's guests.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
)

// version is set by the linker.
var version = "dev"

func main() {
	// The work is sequential. A thread for each CPU of a large host would only
	// take memory, and spin on the few that are left for kubelet.
	runtime.GOMAXPROCS(1)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := cli.Main(ctx, cli.Process{Version: version, Args: os.Args[1:], Getenv: os.Getenv, Stdout: os.Stdout, Stderr: os.Stderr})
	stop()
	os.Exit(status)
}
