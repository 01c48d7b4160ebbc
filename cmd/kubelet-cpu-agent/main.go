// Command kubelet-cpu-agent keeps a node's allocatable CPU equal to its default pool.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/cli"
)

// version is set by the linker.
var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := cli.Main(ctx, cli.Process{Version: version, Args: os.Args[1:], Getenv: os.Getenv, Stdout: os.Stdout, Stderr: os.Stderr})
	stop()
	os.Exit(status)
}
