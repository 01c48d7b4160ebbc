// Package docs keeps the manual true to the code.
package docs

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	controllermetrics "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/metrics"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(tools.Repo(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// matches returns the first group of each match, sorted, each once.
func matches(pattern, text string) []string {
	var all []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// table returns, for each `name` in the first column under a heading, the second column.
func table(t *testing.T, page, heading string) map[string]string {
	_, text, _ := strings.Cut(read(t, page), "## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	rows := map[string]string{}
	for line := range strings.Lines(text) {
		if cells := strings.Split(line, "|"); len(cells) > 3 {
			for _, name := range matches("`([^`]+)`", cells[1]) {
				rows[name] = strings.TrimSpace(cells[2])
			}
		}
	}
	return rows
}

func wantSameNames(t *testing.T, code []string, documented map[string]string) {
	t.Helper()
	slices.Sort(code)
	if diff := cmp.Diff(code, slices.Sorted(maps.Keys(documented))); diff != "" {
		t.Errorf("(-code +manual):\n%s", diff)
	}
}

func TestSettings(t *testing.T) {
	rows, keys := table(t, "docs/reference.md", "Settings"), []string{"canary", "hugePages", "kubelet", "memory", "pools", "profiles", "roles"}
	new(config.Config).Flags().VisitAll(func(f *pflag.Flag) {
		key := config.Key(f.Name)
		if key == "override" {
			// It is only a flag.
			return
		}
		if keys = append(keys, key); f.DefValue != "" && rows[key] != "`"+f.DefValue+"`" {
			t.Errorf("%s defaults to %s, and the manual says %s", key, f.DefValue, rows[key])
		}
	})
	wantSameNames(t, keys, rows)
}

// The agent's own packages can give only codes of the table. Those under pkg/ give theirs as strings.
func TestEveryCodeIsInTheTableAndInUse(t *testing.T) {
	sourceOf := func(dir string) string {
		var source strings.Builder
		_ = fs.WalkDir(os.DirFS(tools.Repo(t)), dir, func(name string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
				source.WriteString(read(t, name))
			}
			return err
		})
		return source.String()
	}
	agent := sourceOf("internal/agent")
	if untyped := regexp.MustCompile(`finding\.(Error|Warning)\("[a-z-]+"`).FindAllString(agent, -1); untyped != nil {
		t.Errorf("these bypass the table: %s", untyped)
	}
	given := sourceOf("pkg")
	for _, entry := range regexp.MustCompile(`(\w+) += \w+\.add\(Code\{\s*Name: ("[a-z-]+")`).FindAllStringSubmatch(agent, -1) {
		if regexp.MustCompile(`\bcode\.` + entry[1] + `\b`).MatchString(agent) {
			given += "finding.Error(" + entry[2]
		}
	}
	listed := map[string]string{}
	for _, group := range code.Table {
		for _, c := range group.Codes {
			listed[c.Name] = c.Meaning
		}
	}
	wantSameNames(t, matches(`(?:finding\.(?:Error|Warning)\(|finding\.From\(\w+, |refuse\(|code, remedy :?= )"([a-z-]+)"`, given), listed)
}

func TestEveryCodeIsExplained(t *testing.T) {
	list := run(t, "explain")
	for _, group := range code.Table {
		for _, c := range group.Codes {
			out := strings.Join(strings.Fields(run(t, "explain", c.Name)), " ")
			if c.Meaning == "" || c.Advice == "" || !strings.Contains(out, c.Meaning) || !strings.Contains(out, c.Advice) || !strings.Contains(list, " "+c.Name+" ") {
				t.Errorf("%s is not listed, or lacks its meaning or its advice: %s", c.Name, out)
			}
		}
	}
}

func TestEveryFlagShowsInSomeHelp(t *testing.T) {
	help := run(t, "run", "--help") + run(t, "render", "--help") + run(t, "apply", "--help")
	new(config.Config).Flags().VisitAll(func(f *pflag.Flag) {
		// Stagger has no effect.
		if f.Name != "stagger" && !strings.Contains(help, " --"+f.Name+" ") {
			t.Errorf("--%s is in no help", f.Name)
		}
	})
	if help := run(t, "audit", "--help"); strings.Contains(help, "restart") {
		t.Errorf("audit restarts nothing, and its help is:\n%s", help)
	}
}

func TestMetrics(t *testing.T) {
	r := agent.New(&config.Loader{Host: host.Saved(tools.Repo(t, "examples/host"))}, nil).Plan(t.Context())
	r.Handover.Step, r.Layout.Memory = nodeapi.StepRestart, &ram.Split{}
	r.Allocatable, r.Findings = new(cpupool.Millicores), finding.List{{}}
	r.Layout.Cells, r.Memory = []ram.Cell{{}}, &census.MemoryUse{Nodes: []census.NodeMemory{{Headroom: new(ram.GiB)}}, Host: new(ram.GiB)}
	r.Balances = r.Layout.Balances(r.Topology, nil)
	m, scrape := report.NewMetrics("test"), httptest.NewRecorder()
	m.Reconciled(r, 0)
	m.Audited(&audit.Report{})
	m.Handler(nil).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	wantSameNames(t, matches(`# TYPE kubelet_cpu_agent_(\w+)`, scrape.Body.String()), table(t, "docs/reference.md", "Metrics"))
}

// descriptions is a registry that only notes what its collectors could report.
type descriptions struct {
	prometheus.Registerer
	all chan *prometheus.Desc
}

func (d descriptions) MustRegister(collectors ...prometheus.Collector) {
	for _, c := range collectors {
		c.Describe(d.all)
	}
}

func TestControllerMetrics(t *testing.T) {
	registry := descriptions{all: make(chan *prometheus.Desc)}
	go func() {
		controllermetrics.New(registry, "test")
		close(registry.all)
	}()
	described := regexp.MustCompile(`fqName: "kubelet_cpu_agent_controller_(\w+)".*variableLabels: (\{.*?\})`)
	var names []string
	for desc := range registry.all {
		match := described.FindStringSubmatch(desc.String())
		if match == nil {
			t.Fatalf("%s lacks the prefix", desc)
		}
		names = append(names, strings.TrimSuffix(match[1]+match[2], "{}"))
	}
	wantSameNames(t, names, table(t, "docs/reference.md", "The controller's metrics"))
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	args = append(args, "--host-root="+tools.Repo(t, "examples/host"))
	if status := cli.Main(t.Context(), cli.Process{Args: args, Getenv: func(string) string { return "" }, Stdout: &out, Stderr: &out}); status != 0 {
		t.Errorf("%v exits with %d:\n%s", args, status, &out)
	}
	return out.String()
}

func TestExamplesPlan(t *testing.T) {
	configs := map[string]string{}
	names, _ := fs.Glob(os.DirFS(tools.Repo(t)), "examples/*.yaml")
	for _, name := range names {
		configs[name] = read(t, name)
	}
	for _, page := range []string{"README.md", "docs/pools.md", "docs/reference.md"} {
		for i, block := range matches("(?s)```yaml\n(.*?)```", read(t, page)) {
			// The example host does not show its memory.
			if !strings.HasPrefix(block, "memory:") {
				configs[fmt.Sprint(page, i)] = block
			}
		}
	}
	for name, text := range configs {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "config.yaml")
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			args := []string{"plan", "--config", file}
			if strings.Contains(text, "pools:") {
				// The example host has other ones in a file.
				args = append(args, "--facts", "off")
			}
			if strings.Contains(text, "\nkubelet:") {
				args = append(args, "--role", "worker")
			} else if strings.Contains("\n"+text, "\nprofiles:") {
				args = append(args, "--profile", "compute")
			}
			run(t, args...)
		})
	}
}

func TestTheReadmeShowsRealOutput(t *testing.T) {
	readme := read(t, "README.md")
	for _, out := range []string{read(t, "examples/host"+config.DefaultFacts), run(t, "plan")} {
		if !strings.Contains(readme, out) {
			t.Errorf("the README lacks:\n%s", out)
		}
	}
	// Its top is that of the lab's node, which has a load.
	columns := func(text string) []string { return strings.Fields(matches(`(?m)^  POOL (.*)`, text)[0]) }
	if shown, printed := columns(readme), columns(run(t, "top")); !slices.Equal(shown, printed) {
		t.Errorf("the README has the columns %q, and top prints %q", shown, printed)
	}
}

func TestEachHelpHasAnExample(t *testing.T) {
	commands := matches(`(?m)^  ([a-z]+)  +[A-Z]`, run(t, "--help"))
	commands = slices.DeleteFunc(commands, func(name string) bool { return name == "help" })
	if len(commands) < 7 {
		t.Fatalf("found only %v", commands)
	}
	for _, name := range commands {
		if !strings.Contains(run(t, name, "--help"), "Examples:") {
			t.Errorf("%s has no example", name)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := fs.Glob(os.DirFS(tools.Repo(t)), "docs/*.md")
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "CONTRIBUTING.md") {
		for _, link := range matches(`\]\(([^):]+)\)`, read(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			if file = filepath.Join(filepath.Dir(page), file); strings.HasPrefix(link, "#") {
				file = page
			}
			if _, err := os.Stat(tools.Repo(t, file)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.ContainsFunc(matches(`(?m)^#+ (.*)`, read(t, file)), func(heading string) bool {
				return strings.NewReplacer(" ", "-", "'", "", "`", "", ",", "").Replace(strings.ToLower(heading)) == anchor
			}) {
				t.Errorf("%s: %s has no such heading", page, link)
			}
		}
	}
}
