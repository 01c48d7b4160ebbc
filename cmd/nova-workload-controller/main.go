// Command nova-workload-controller gives Nova's workloads their classes,
// tolerations and CPU sets, in a cluster or as a Helm post-renderer.
package main

import (
	"context"
	"os"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/cli"
)

// version is set by the linker.
var version = "dev"

func main() {
	os.Exit(cli.Main(context.Background(), version, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
