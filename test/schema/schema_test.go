package schema

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	openapi "k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const shipped = "deploy/config.schema.json"

var update = flag.Bool("update", false, "write "+shipped+" anew")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(tools.Repo(t, name))
	check(t, err)
	return string(data)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(tools.Repo(t)), pattern)
	if err != nil || len(names) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return names
}

// faults returns what the shipped schema has against a config, and what the agent has.
func faults(t *testing.T, text string) (bySchema, byAgent error) {
	t.Helper()
	var s spec.Schema
	check(t, json.Unmarshal([]byte(read(t, shipped)), &s))
	// The validator takes a document of no fixed shape.
	var doc any
	check(t, yaml.Unmarshal([]byte(text), &doc))

	path := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	if result := cli.Validate(&config.Loader{Host: host.Saved(t.TempDir()), Path: path}); !result.Valid {
		byAgent = result.Findings.Errors()[0]
	}
	return openapi.AgainstSchema(&s, doc, strfmt.Default), byAgent
}

func TestTheShippedSchemaIsCurrent(t *testing.T) {
	data, err := json.MarshalIndent(configSchema(), "", "  ")
	check(t, err)
	if *update {
		check(t, os.WriteFile(tools.Repo(t, shipped), append(data, '\n'), 0o644))
	}
	if diff := cmp.Diff(string(data)+"\n", read(t, shipped)); diff != "" {
		t.Errorf("run: make manifests\n%s", diff)
	}
}

// The keys that are no flags stand in the parser's literals of the type fields.
func TestEveryKeyOfTheParserIsInTheSchema(t *testing.T) {
	text, seen := read(t, shipped), 0
	for _, name := range glob(t, "internal/agent/config/*.go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), 0)
		check(t, err)
		for node := range ast.Preorder(file) {
			literal, ok := node.(*ast.CompositeLit)
			if !ok || fmt.Sprint(literal.Type) != "fields" {
				continue
			}
			for _, entry := range literal.Elts {
				seen++
				if key := entry.(*ast.KeyValueExpr).Key.(*ast.BasicLit).Value; !strings.Contains(text, key+": {") {
					t.Errorf("%s reads the key %s; add it to generate_test.go, and run: make manifests", name, key)
				}
			}
		}
	}
	if seen < 20 {
		t.Errorf("found only %d keys in the parser", seen)
	}
}

func TestShippedConfigsPass(t *testing.T) {
	configs := map[string]string{}
	for _, name := range append(glob(t, "examples/*.yaml"), glob(t, "deploy/*/config.yaml")...) {
		configs[name] = read(t, name)
	}
	block, kind := regexp.MustCompile("(?s)```yaml\n(.*?) *```"), regexp.MustCompile(`(?m)^ *kind: (\w+)`)
	hereDocument := regexp.MustCompile(`(?s)config\.yaml <<'END'\n(.*?)END`)
	for _, page := range append(glob(t, "docs/*.md"), "README.md") {
		text := read(t, page)
		for i, match := range append(block.FindAllStringSubmatch(text, -1), hereDocument.FindAllStringSubmatch(text, -1)...) {
			// A block that names another kind is a manifest.
			if named := kind.FindStringSubmatch(match[1]); named == nil || named[1] == "AgentConfig" {
				configs[fmt.Sprintf("%s, block %d", page, i+1)] = match[1]
			}
		}
	}
	if len(configs) < 8 {
		t.Errorf("found only %d configs", len(configs))
	}
	configs["the rarer forms"] = `
fence: pods, irq
stagger: 30s
kubeletVersion: 1.30
kubeReserved: 0.5
listen: off
maxConcurrentRestarts: 0
verifyTimeout: 1m30s
canary: {nodeLabels: {canary: true}, soak: 1h}
pools: {platform: 0, dpdk: [1, 2-3], pods: {cpus: "4-15, ^6", role: default}, vm: {percent: 25%}}
memory: {platform: 12.5%, default: 24 GiB, vm: 0}
hugePages: {default: [{size: 2Mi, perNode: 0}]}
`
	for name, text := range configs {
		if bySchema, byAgent := faults(t, text); bySchema != nil || byAgent != nil {
			t.Errorf("%s:\nthe schema: %v\nthe agent: %v", name, bySchema, byAgent)
		}
	}
}

func TestExamplesNameTheSchema(t *testing.T) {
	for _, name := range glob(t, "examples/*.yaml") {
		if want := "# yaml-language-server: $schema=../" + shipped + "\n"; !strings.HasPrefix(read(t, name), want) {
			t.Errorf("%s does not start with %q", name, want)
		}
	}
}

func TestSlipsFail(t *testing.T) {
	for _, text := range []string{
		"kubeReserve: 1", "kubeReserved: 1Gi", "reserve: static", "observe: maybe", "observe:", "role: compute", "kind: Config",
		"settle: 10", "resync: 5 minutes", "maxRestartsPerHour: 0", "fence: [pod]", "fence: all", "override: [fight]",
		"facts: sysfs\npools: {default: rest}", "address: 192.0.2.1\naddressInterface: eth0",
		"pools: [default]", "pools: {}", "pools: {default: all}", "pools: {vm: {core: 1}}", "pools: {vm: {cores: 0}}",
		"pools: {vm: {percent: 120}}", "pools: {vm: {percent: 120%}}", "pools: {vm: {cores: 1, percent: 5}}", "pools: {vm: {cores: 1, per: socket}}",
		"roles: {guests: nova}", "profiles: {a: {pools: {default: rest}}}", "profiles: {a: {nodeLabels: {a: b}, pools: {default: rest}, fence: pods}}",
		"memory: {default: rest}", "memory: {platform: 8, default: rest}", "memory: {platform: 500m, default: rest}",
		"memory: {platform: 8Gi, default: rest}\nhugePages: {dpdk: {size: 1Gi}}",
		"canary: {soak: 10m}", "canary: {nodeLabels: {a: b}, soak: 10}", "kubelet: {maxPods: 5}",
	} {
		if bySchema, byAgent := faults(t, text); bySchema == nil || byAgent == nil {
			t.Errorf("%q:\nthe schema: %v\nthe agent: %v", text, bySchema, byAgent)
		}
	}
}
