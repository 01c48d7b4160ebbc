package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		program: func() { os.Exit(Main(context.Background(), "test", os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
	})
}

func TestStories(t *testing.T) {
	examples := os.DirFS(tools.Repo(t, "examples", "nova"))
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		return os.CopyFS(filepath.Join(env.WorkDir, "examples"), examples)
	}})
}

func TestExitCodes(t *testing.T) {
	t.Chdir(tools.Repo(t, "examples", "nova"))
	for _, c := range []struct {
		args string
		code int
		text string
	}{
		{"--version", exitDone, "version test"},
		{"--help", exitDone, "Examples:"},
		{"render --help", exitDone, "Examples:"},
		{"values --help", exitDone, "Examples:"},
		{"run --help", exitDone, "Examples:"},
		{"", exitUsage, "name a command"},
		{"rendr", exitUsage, "Did you mean this?"},
		{"render", exitUsage, "--policy FILE is required"},
		{"render --policy values.yaml extra", exitUsage, "render --help"},
		{"values --polcy values.yaml", exitUsage, "unknown flag"},
		{"run --webhook-address 9443", exitUsage, "is not HOST:PORT"},
		{"run --kubeconfig absent", exitFailed, "no cluster to talk to"},
		{"values --policy absent.yaml", exitFailed, "absent.yaml: no such file or directory; give the path"},
		{"values --policy .", exitFailed, ".: is a directory"},
		{"values --policy policy.yaml", exitFailed, "policy.yaml: its pool rules need the Nodes"},
		{"values --policy policy.yaml --nodes classes.yaml", exitFailed, "classes.yaml: holds no Node"},
		{"values --policy policy.yaml --nodes nodes.yaml -n other", exitFailed, `no policy is for the namespace "other"`},
	} {
		var out strings.Builder
		if code := Main(t.Context(), "test", strings.Fields(c.args), strings.NewReader(""), &out, &out); code != c.code || !strings.Contains(out.String(), c.text) {
			t.Errorf("%q: exit %d, want %d and %q:\n%s", c.args, code, c.code, c.text, &out)
		}
	}
}

func TestOutputThatCannotBeWrittenFails(t *testing.T) {
	t.Chdir(tools.Repo(t, "examples", "nova"))
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for _, args := range []string{
		"--version", "--help", "help render", "run --help", "completion bash", "values --policy values.yaml", "render --policy values.yaml",
	} {
		var stderr strings.Builder
		code := Main(t.Context(), "test", strings.Fields(args), strings.NewReader("kind: Secret\n"), full, &stderr)
		if code != exitFailed || !strings.Contains(stderr.String(), "error: the output is incomplete: write /dev/full: no space left on device") {
			t.Errorf("%q: exit %d:\n%s", args, code, &stderr)
		}
	}
}
