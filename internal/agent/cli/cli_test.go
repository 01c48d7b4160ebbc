package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// TestStories runs testdata/*.txtar on a copy of the example host, in host/.
// "agent N ARGS" runs the agent there and expects exit status N.
func TestStories(t *testing.T) {
	examples := tools.Repo(t, "examples")
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Setenv("KUBELET_CPU_AGENT_HOST_ROOT", filepath.Join(env.WorkDir, "host"))
			env.Setenv("FACT", "host"+config.DefaultFacts)
			env.Setenv("KUBELET", "host"+fakenode.KubeletConfig)
			return os.CopyFS(filepath.Join(env.WorkDir, "host"), os.DirFS(filepath.Join(examples, "host")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"agent": agentCommand,
			// Procfs parts arguments by NUL, which a txtar cannot hold.
			"cmdline": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs("host/proc/"+args[0]+"/cmdline"), []byte(strings.Join(args[1:], "\x00")), 0o644))
			},
		},
	})
}

func agentCommand(ts *testscript.TestScript, _ bool, args []string) {
	status := cli.Main(context.Background(), cli.Process{Args: args[1:], Getenv: ts.Getenv, Stdout: ts.Stdout(), Stderr: ts.Stderr()})
	if fmt.Sprint(status) != args[0] {
		ts.Fatalf("exit status %d", status)
	}
}

func run(t *testing.T, h fakenode.Host, args ...string) (stdout string, status int) {
	var out, errs bytes.Buffer
	status = cli.Main(t.Context(), cli.Process{
		Args: append(args, "--host-root", h.Root), Getenv: func(string) string { return "" }, Stdout: &out, Stderr: &errs,
	})
	return out.String(), status
}

func runJSON(t *testing.T, h fakenode.Host, args ...string) report.Document {
	t.Helper()
	out, _ := run(t, h, append(args, "-o", "json")...)
	var doc report.Document
	if err := json.Unmarshal([]byte(out), &doc); err != nil {
		t.Fatalf("%v in:\n%s", err, out)
	}
	return doc
}

func TestRealKubeletConfigs(t *testing.T) {
	names, _ := filepath.Glob(tools.Corpus(t, "kubelet") + "/*")
	if len(names) == 0 {
		t.Fatal("the corpus has no kubelet configs")
	}
	for _, name := range names {
		data, _ := os.ReadFile(name)
		for how, save := range fakenode.Saves() {
			t.Run(filepath.Base(name)+"/"+how, func(t *testing.T) {
				h, before := fakenode.NewHost(t, fakenode.R), save(string(data))
				h.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`)
				h.Write(fakenode.KubeletConfig, before)
				doc := runJSON(t, h, "apply", "--fence", "none", "--reserve", "count")
				after := h.Read(fakenode.KubeletConfig)
				if filepath.Base(name) == "static-cpu-manager.yaml" {
					if !doc.Findings.Has("static-policy") || !doc.Findings.Has("reserved-cpus-set") || after != before {
						t.Fatalf("not refused: %v", doc.Findings)
					}
					return
				}
				if len(doc.Findings) > 0 || len(doc.Changes) != 1 {
					t.Fatalf("got %+v", doc)
				}
				wantOnlyTheReservation(t, doc)
				if again := runJSON(t, h, "apply"); len(again.Changes) > 0 || h.Read(fakenode.KubeletConfig) != after {
					t.Errorf("a second apply changed %v", again.Changes)
				}
				if runJSON(t, h, "revert"); h.Read(fakenode.KubeletConfig) != before {
					t.Error("revert did not restore the bytes")
				}
			})
		}
	}
}

// wantOnlyTheReservation allows a line before the new ones to gain a comma or a line break.
func wantOnlyTheReservation(t *testing.T, doc report.Document) {
	t.Helper()
	net := map[string]int{}
	for _, line := range strings.Split(doc.Changes[0].Diff, "\n")[2:] {
		if text := strings.TrimRight(line, ",\r"); strings.HasPrefix(text, "+") {
			net[text[1:]]++
		} else if strings.HasPrefix(text, "-") {
			net[text[1:]]--
		}
	}
	wrote := false
	for line, count := range net {
		word := strings.NewReplacer(`"`, "", " ", "", "{", "", "}", "").Replace(line)
		wrote = wrote || count > 0 && word == "cpu:"+doc.Reservation.SystemReserved
		if count != 0 && word != "" && word != "systemReserved:" && !strings.HasPrefix(word, "cpu:") {
			t.Errorf("the line %q changed", line)
		}
	}
	if !wrote {
		t.Errorf("the reservation is not in:\n%s", doc.Changes[0].Diff)
	}
}

func TestTheMapOfALargeMachineFitsAScreen(t *testing.T) {
	h := fakenode.NewHost(t, fakenode.Machine{Sockets: 2, NodesPerSocket: 4, CoresPerNode: 32, Threads: 2})
	h.Write(config.DefaultPath, "pools: {platform: {cores: 1}, vm: {percent: 75}}")
	out, status := run(t, h, "plan")
	row := "  NUMA 7   PP" + strings.Repeat(" DD", 7) + strings.Repeat(" VV", 24) + "\n"
	if lines := strings.Count(out, "\n"); status != 0 || lines > 36 || !strings.Contains(out, row) || !strings.Contains(out, "512 CPUs") {
		t.Errorf("status %d, %d lines:\n%s", status, lines, out)
	}
}

func TestOutputThatIsLostIsAFailure(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for _, command := range []string{"plan", "plan -o json", "audit", "status --local", "render --role worker", "--help", "--version", "completion bash"} {
		var errs bytes.Buffer
		args := append(strings.Fields(command), "--host-root="+tools.Repo(t, "examples/host"))
		status := cli.Main(t.Context(), cli.Process{Version: "1", Args: args, Getenv: func(string) string { return "" }, Stdout: full, Stderr: &errs})
		if status != 1 || !strings.Contains(errs.String(), "no space left") {
			t.Errorf("%s exits with %d: %s", command, status, &errs)
		}
	}
}
