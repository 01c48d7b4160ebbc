//go:build e2e

package fleet

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// overlay is like the one in docs/install.md, for an image that the nodes already have.
const overlay = `resources: [../deploy/daemonset]
images:
- {name: kubelet-cpu-agent, newTag: ` + version + `}
configMapGenerator:
- {name: kubelet-cpu-agent, namespace: kubelet-cpu-agent, behavior: replace, files: [config.yaml]}
`

const twoForPods = enforce + "facts: off\npools: {platform: '0-1', default: '2-3', vm: '4-7'}\n"

// site is an operator's overlay of deploy/daemonset.
type site struct {
	node
	dir string
	// overlay is its kustomization.
	overlay string
}

func (n node) newSite(t *testing.T) site { return n.newSiteOf(t, tools.Repo(t), version) }

func (n node) newSiteOf(t *testing.T, source, tag string) site {
	root := t.TempDir()
	check(t, os.CopyFS(filepath.Join(root, "deploy"), os.DirFS(filepath.Join(source, "deploy"))))
	s := site{n, filepath.Join(root, "site"), strings.Replace(overlay, version, tag, 1)}
	check(t, os.Mkdir(s.dir, 0o755))
	return s
}

func (n node) daemonSetSteps(t *testing.T) []step {
	s := n.newSite(t)
	return []step{
		{"starts by observing", s.testObserve},
		{"one value enforces, and the container outlives the restart", s.testEnforce},
		{"an edit changes allocatable", s.testEdit},
		{"a fatal edit is rolled back and halts the rollout", s.testFatal},
		{"so is one whose container is killed while kubelet is down", s.testKilled},
		{"uninstall", s.testUninstall},
	}
}

func (s site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return s.Cluster.Kubectl(t, "", append([]string{"--namespace", name}, args...)...)
}

func (s site) apply(t *testing.T, kustomization, config string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(s.dir, "kustomization.yaml"), []byte(kustomization), 0o644))
	check(t, os.WriteFile(filepath.Join(s.dir, "config.yaml"), []byte(config), 0o644))
	s.Cluster.Kubectl(t, "", "apply", "--warnings-as-errors", "-k", s.dir)
}

// edit touches the pod, so that kubelet brings the ConfigMap now and not within a minute or so.
func (s site) edit(t *testing.T, config string) {
	t.Helper()
	s.apply(t, s.overlay, config)
	time.Sleep(time.Second)
	s.kubectl(t, "annotate", "pods", "--all", "--overwrite", "edited="+strconv.FormatInt(time.Now().UnixNano(), 10))
}

func (s site) container(t *testing.T, field string) string {
	t.Helper()
	return s.kubectl(t, "get", "pods", "-o", "jsonpath={.items[*].status.containerStatuses[0]."+field+"}")
}

// fatal returns a config that is valid, and that kubelet dies of.
func (s site) fatal(certificate string) string {
	common := s.original + "\ntlsCertFile: " + certificate + "\ntlsPrivateKeyFile: /missing.key"
	return twoForPods + "role: worker\nkubelet:\n  common:\n    " + strings.ReplaceAll(common, "\n", "\n    ") + "\n"
}

func (s site) testObserve(t *testing.T) {
	s.ImportImage(t, s.artifact(t, name+"_"+version+".oci.tar"))
	s.Cluster.Kubectl(t, "", "taint", "node", s.Name, "example.com/anything=true:NoExecute")
	kubelet := s.kubeletPID(t)
	shipped, err := os.ReadFile(tools.Repo(t, "deploy/daemonset/config.yaml"))
	check(t, err)
	s.apply(t, overlay, string(shipped))
	s.kubectl(t, "rollout", "status", "daemonset/"+name, "--timeout=4m")
	s.Cluster.Kubectl(t, "", "taint", "node", s.Name, "example.com/anything-")
	s.wantOnlyObserved(t, kubelet)
	if plan := s.kubectl(t, "exec", "daemonset/"+name, "--", name, "plan"); !strings.Contains(plan, `+  cpu: "4"`) {
		t.Errorf("plan in the pod lacks the diff:\n%s", plan)
	}
}

func (s site) testEnforce(t *testing.T) {
	container := s.container(t, "containerID")
	s.apply(t, overlay, enforce)
	s.await(t, "Applied 4")
	equal(t, "the agent's container", s.container(t, "containerID"), container)
	s.Cluster.Kubectl(t, "", "wait", "--for=jsonpath={.metadata.labels.pool\\.kubelet-cpu-agent\\.io/vm}=true", "node/"+s.Name)
}

func (s site) testEdit(t *testing.T) {
	s.edit(t, twoForPods)
	s.await(t, "Applied 2")
	s.kubectl(t, "wait", "--for=delete", "lease/"+name+"-slot-0", "--timeout=3m")
	if events := s.Cluster.Kubectl(t, "", "get", "events", "--field-selector", "source="+name); !strings.Contains(events, "Applied") {
		t.Errorf("no Event tells of the change:\n%s", events)
	}
}

func (s site) testFatal(t *testing.T) {
	good := s.Run(t, "cat "+kubeletConfig)
	s.edit(t, s.fatal("/missing-1.crt"))
	s.await(t, "RolledBack 2")
	equal(t, "kubelet's config", s.Run(t, "cat "+kubeletConfig), good)
	s.WaitReady(t)
	s.kubectl(t, "wait", "--for=jsonpath={.metadata.annotations.kubelet-cpu-agent\\.io/halted}", "lease/"+name+"-slot-0")
	equal(t, "the container's restarts", s.container(t, "restartCount"), "0")

	s.edit(t, twoForPods)
	s.await(t, "Applied 2")
	s.kubectl(t, "wait", "--for=delete", "lease/"+name+"-slot-0")
}

func (s site) testKilled(t *testing.T) {
	good, kubelet := s.Run(t, "cat "+kubeletConfig), s.kubeletPID(t)
	agent := s.Run(t, "pgrep -xf '/usr/bin/kubelet-cpu-agent run'")
	s.edit(t, s.fatal("/missing-2.crt"))
	// The last line proves that the agent had not begun to roll back.
	s.Run(t, `while kill -0 `+kubelet+` 2>/dev/null; do sleep 0.1; done
		kill -KILL `+agent+`
		grep -q missing-2 `+kubeletConfig)

	s.await(t, "RolledBack 2")
	equal(t, "kubelet's config", s.Run(t, "cat "+kubeletConfig), good)
	s.WaitReady(t)
	t.Log(s.Run(t, "journalctl -u 'kubelet-cpu-agent-guard-*' -o cat | tail -n 6 | cut -c1-300"))
	s.kubectl(t, "wait", "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", "pods", "--all", "--timeout=3m")
	s.kubectl(t, "wait", "--for=jsonpath={.metadata.annotations.kubelet-cpu-agent\\.io/halted}", "lease/"+name+"-slot-0", "--timeout=2m")
}

// testUninstall starts from the halt, as an operator who gives up would.
func (s site) testUninstall(t *testing.T) {
	s.apply(t, overlay+"components: [../deploy/daemonset/revert]\n", s.fatal("/missing-2.crt"))
	s.kubectl(t, "rollout", "status", "daemonset/"+name, "--timeout=6m")
	t.Log(s.kubectl(t, "logs", "daemonset/"+name, "-c", "agent"))
	equal(t, "slots", s.kubectl(t, "get", "leases", "-o", "name"), "")
	s.Cluster.Kubectl(t, "", "delete", "-k", s.dir, "--timeout=3m")
	s.wantPlain(t)
}
