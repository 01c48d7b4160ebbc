package cli_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// TestDistributions runs testdata/distros/*.txtar. Each is the saved host of one
// distribution, to which this adds 16 CPUs and a default pool of 6.
//
// "spawn PID PARENT CGROUP ARG..." starts a process of root there, and "replace FILE
// OLD NEW" edits a file.
func TestDistributions(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/distros",
		Setup: func(env *testscript.Env) error {
			env.Setenv("KUBELET_CPU_AGENT_HOST_ROOT", env.WorkDir)
			env.Setenv("KUBELET_CPU_AGENT_KUBELET_VERSION", "1.34")
			env.Setenv("KUBELET_CPU_AGENT_PODS", filepath.Join(env.WorkDir, "pods.json"))
			h := fakenode.HostAt(t, env.WorkDir)
			h.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`)
			h.Write("pods.json", `{"items": []}`)
			return os.CopyFS(env.WorkDir, fakenode.R.Sysfs())
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"agent": agentCommand,
			"spawn": func(ts *testscript.TestScript, _ bool, args []string) {
				pid, err := strconv.Atoi(args[0])
				ts.Check(err)
				parent, err := strconv.Atoi(args[1])
				ts.Check(err)
				fakenode.HostAt(t, ts.MkAbs(".")).Spawn(fakenode.Process{PID: pid, Parent: parent, Cgroup: args[2], Argv: args[3:]})
			},
			"replace": func(ts *testscript.TestScript, _ bool, args []string) {
				before, after, found := strings.Cut(ts.ReadFile(args[0]), args[1])
				if !found {
					ts.Fatalf("%s does not have %q", args[0], args[1])
				}
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(before+args[2]+after), 0o644))
			},
		},
	})
}
