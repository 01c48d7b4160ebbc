//go:build integration

package nova_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	chart = "testdata/chart"
	// everything makes the controller touch each kind of field.
	everything = "novaCPUSets: true, novaMemory: true, priorityClassName: {default: platform}, tolerations: {default: []}, " + vmRule + ", requireNode: true}]"
)

// helm returns a command that shares no settings with the user's own Helm.
func helm(t *testing.T, version, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Path(t, version), args...)
	cmd.Env = []string{"HOME=" + dir}
	return cmd
}

func (n *space) helm(t *testing.T, version string, args ...string) *exec.Cmd {
	t.Helper()
	return helm(t, version, t.TempDir(), append(args, "--kubeconfig", n.AdminKubeconfig(), "--namespace", n.namespace)...)
}

func (n *space) templates(t *testing.T) string {
	t.Helper()
	return n.kubectl(t, "get", "ds,deploy,sts,cronjob,job", "-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.labels} {.spec.template}{.spec.jobTemplate}{"\n"}{end}`)
}

// revisions counts the rollouts of all DaemonSets, StatefulSets and Deployments.
func (n *space) revisions(t *testing.T) int {
	t.Helper()
	return len(strings.Fields(n.kubectl(t, "get", "controllerrevisions,replicasets", "-o", "name")))
}

func (n *space) addComputeNode(t *testing.T) {
	t.Helper()
	n.addNode(t, "compute-1", withVMPool, tainted, annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"4-7"}`))
}

func testHelmUpgrades(version string) func(*testing.T, *space) {
	return func(t *testing.T, n *space) {
		n.addComputeNode(t)
		n.setPolicy(t, everything)

		var output strings.Builder
		install := n.helm(t, version, "install", "nova", chart)
		install.Stdout, install.Stderr = &output, &output
		check(t, install.Start())
		hook := n.awaitPods(t, "db-sync", 1, false)[0]
		equal(t, "hook Job by its pods' labels", "job.batch/nova-db-sync\n", n.kubectl(t, "get", "job", "-l", "application=nova,component=db-sync", "-o", "name"))
		equal(t, "class of the hook's pod", "platform", hook.Spec.PriorityClassName)
		n.finish(t, hook)
		if err := install.Wait(); err != nil {
			t.Fatalf("helm install: %v\n%s", err, &output)
		}
		equal(t, "tolerations", "own compute changing joining", tolerations(n.daemonSet(t, "nova-compute").Spec.Template.Spec))
		equal(t, "class over the chart's", "platform", n.field(t, "deploy/nova-api-osapi", ".spec.template.spec.priorityClassName"))
		eventually(t, "revisions", 2, func() int { return n.revisions(t) })

		installed := n.templates(t)
		upgrade := func(set string) { run(t, n.helm(t, version, "upgrade", "nova", chart, "--set", set)) }
		upgrade("note=second")
		upgrade("note=third")
		equal(t, "templates after two upgrades", installed, n.templates(t))
		n.awaitReason(t, "nova", "InEffect")

		n.setPolicy(t, strings.Replace(everything, "platform", "compute-critical", 1))
		upgrade("note=fourth")
		// Only the CronJob, which has no pods to replace, takes the change at once.
		equal(t, "the CronJob's class", "compute-critical", n.field(t, "cronjob", ".items[0].spec.jobTemplate.spec.template.spec.priorityClassName"))
		equal(t, "templates with a pending change", installed, strings.Replace(n.templates(t), "compute-critical", "platform", 1))
		equal(t, "revisions", 2, n.revisions(t))

		// A new image replaces the pods anyway, and takes the change along.
		upgrade("tag=2")
		ds := n.daemonSet(t, "nova-compute")
		equal(t, "generation", 2, ds.Generation)
		equal(t, "class", "compute-critical", ds.Spec.Template.Spec.PriorityClassName)
		equal(t, "init containers' images", "nova:2 nova:2 nova:2", n.field(t, "ds/nova-compute", ".spec.template.spec.initContainers[*].image"))
		eventually(t, "revisions", 4, func() int { return n.revisions(t) })
	}
}

func testCorpusUpgrades(version string) func(*testing.T, *space) {
	return func(t *testing.T, n *space) {
		manifests, err := os.ReadFile(tools.Corpus(t, "nova", "default.yaml"))
		check(t, err)
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(chart)))
		check(t, os.WriteFile(filepath.Join(dir, "templates", "workloads.yaml"), manifests, 0o600))
		n.addComputeNode(t)
		n.kubectl(t, "create", "serviceaccount", "nova-compute")
		n.setPolicy(t, everything)

		run(t, n.helm(t, version, "install", "nova", dir, "--no-hooks"))
		pod := n.awaitPods(t, "compute", 1, true)[0]
		equal(t, "class", "platform", pod.Spec.PriorityClassName)
		equal(t, "CPU sets", nodeapi.NovaCPUs{Dedicated: "4-7"}, novaReads(t, pod))
		installed := n.templates(t)
		for range 2 {
			run(t, n.helm(t, version, "upgrade", "nova", dir, "--no-hooks"))
		}
		equal(t, "templates after two upgrades", installed, n.templates(t))
		// Seven Deployments, a DaemonSet and a StatefulSet.
		eventually(t, "revisions", 9, func() int { return n.revisions(t) })
		n.awaitReason(t, "nova", "InEffect")
	}
}

// TestPostRenderer gives both Helms the same flags.
func TestPostRenderer(t *testing.T) {
	bin := t.TempDir()
	check(t, os.Symlink(tools.Build(t, "./cmd/"+name), filepath.Join(bin, name)))
	for version, wantClasses := range map[string]int{"helm3": 2, "helm4": 3} { // Helm 3 hides the hook.
		t.Run(version, func(t *testing.T) {
			dir := t.TempDir()
			if version == "helm4" {
				run(t, helm(t, version, dir, "plugin", "install", tools.Repo(t, "deploy", "helm-plugin")))
			}
			cmd := helm(t, version, dir, "template", "nova", chart, "--post-renderer", name,
				"--post-renderer-args", "render", "--post-renderer-args", "--policy="+tools.Repo(t, "examples", "nova", "values.yaml"))
			cmd.Env = append(cmd.Env, "PATH="+bin)
			lines := strings.Split(run(t, cmd), "\n")
			classes := slices.DeleteFunc(lines, func(line string) bool {
				return !strings.HasSuffix(line, "priorityClassName: platform") && !strings.HasSuffix(line, "priorityClassName: compute-critical")
			})
			equal(t, "classes", wantClasses, len(classes))
		})
	}
}
