// Package loader asks real kubelets what they make of a configuration. Each run
// is unprivileged, has no network, and stops at the missing container runtime.
package loader

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/kubelet/config/v1beta1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// Oldest is the one version that has no drop-ins, and whose Result differs.
const Oldest = "1.25.3"

// Versions lists the kubelets that "hack/tools.sh kubelets" installs.
var Versions = []string{Oldest, "1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3"}

// Input is what a kubelet is started with.
type Input struct {
	// Config is the --config file. If nil, there is none.
	Config []byte
	// DropIns are the files in --config-dir, by relative path. If nil, that flag
	// is not given.
	DropIns map[string][]byte
	Flags   []string
	// NoAlphaVariable withholds KUBELET_CONFIG_DROPIN_DIR_ALPHA, which is otherwise set.
	NoAlphaVariable bool
}

// Result is kubelet's effective configuration, after drop-ins and flags.
//
// Newer kubelets report it before they check the CPU values, so they accept
// "cpu: abc". Oldest reports it later. It has by then rejected bad quantities and
// reserved CPUs that this machine lacks, made quantities canonical, and let
// ReservedSystemCPUs override both "cpu" entries.
type Result struct {
	Accepted bool
	Log      string

	// Empty maps are nil.
	SystemReserved          map[string]string
	KubeReserved            map[string]string
	ReservedSystemCPUs      string
	CPUManagerPolicy        string
	CPUManagerPolicyOptions map[string]string
	// ReservedMemory is nil for Oldest.
	ReservedMemory []v1beta1.MemoryReservation
}

// Load runs the kubelet of this version. It is safe in parallel tests.
func Load(t testing.TB, version string, in Input) Result {
	t.Helper()
	kubelet := tools.Path(t, "kubelet-"+version)
	dir := scratch(t)
	flags := []string{
		"--root-dir=" + filepath.Join(dir, "root"),
		"--container-runtime-endpoint=unix://" + filepath.Join(dir, "none.sock"),
		"--containerd=" + filepath.Join(dir, "none.sock"),
		"--logging-format=text", "-v=5",
		// A real node's file names things that are not here. Naming a serving
		// certificate also spares kubelet a second of making one.
		"--client-ca-file=", "--tls-cert-file=none", "--tls-private-key-file=none",
		"--authentication-token-webhook=false", "--authorization-mode=AlwaysAllow",
		"--fail-swap-on=false",
	}
	if version == Oldest {
		flags = append(flags, "--cgroup-root=/")
	}
	if in.Config != nil {
		flags = append(flags, "--config="+write(t, filepath.Join(dir, "config.yaml"), in.Config))
	}
	if in.DropIns != nil {
		dropIns := filepath.Join(dir, "config.d")
		mkdir(t, dropIns)
		for name, data := range in.DropIns {
			write(t, filepath.Join(dropIns, name), data)
		}
		flags = append(flags, "--config-dir="+dropIns)
	}

	var env []string
	if !in.NoAlphaVariable {
		env = []string{"KUBELET_CONFIG_DROPIN_DIR_ALPHA=1"}
	}
	log, err := run(kubelet, dir, env, slices.Concat(flags, in.Flags))
	if errors.Is(err, errNoSandbox) {
		tools.Missing(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	parse := parseDump
	if version == Oldest {
		parse = parseNodeConfig
	}
	result, err := parse(log)
	if err != nil {
		t.Fatalf("kubelet %s: %v\n%s", version, err, log)
	}
	// Without this, a kubelet that cannot run at all would pass for a rejection.
	if !result.Accepted && !slices.ContainsFunc([]string{"command failed", "Error: ", "panic: "}, func(s string) bool { return strings.Contains(log, s) }) {
		t.Fatalf("kubelet %s neither accepted nor rejected its configuration:\n%s", version, log)
	}
	result.Log = log
	return result
}

// scratch is t.TempDir, but open to the user that kubelet runs as.
func scratch(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "loader")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func mkdir(t testing.TB, dir string) {
	t.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	mkdir(t, filepath.Dir(path))
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
