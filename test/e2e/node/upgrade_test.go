//go:build e2e

package node

import (
	"maps"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// released is the last commit that users may have installed.
const released = "415915a"

// buildReleased returns a directory with that commit's files, and its agent as "agent".
func buildReleased(t *testing.T) string {
	if exec.Command("git", "-C", tools.Repo(t), "cat-file", "-e", released).Run() != nil {
		tools.Missing(t, "this checkout does not have commit "+released)
	}
	dir := t.TempDir()
	build := exec.Command("sh", "-ec", `git -C "$0" archive $1 | tar -x; CGO_ENABLED=0 go build -ldflags='-s -w' -o agent ./cmd/kubelet-cpu-agent`, tools.Repo(t), released)
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("cannot build %s: %v\n%s", released, err, out)
	}
	return dir
}

// install replaces the agent as a package upgrade does. That may touch nothing but what the daemon says of itself.
func (n node) install(t *testing.T, program, unit string) {
	t.Helper()
	const files = "find /var/lib/kubelet-cpu-agent /var/lib/kubelet/config.yaml /var/lib/kubelet/cpu_manager_state " +
		"-type f -not -path " + state.DaemonPath + " -not -path " + state.ConfigCopy + " -not -path " + state.Path + " -printf '%p %i %C@\\n' | sort\n" +
		// The state keeps the last errors for status --local, and each version words their remedies in its own way.
		`sed -E 's/"remedy": ?"[^"]*"//g' ` + state.Path
	n.awaitRounds(t)
	before, starts, annotations := n.Run(t, files), n.starts(t), n.annotationsLessDetails(t)
	n.Put(t, "/tmp/agent", read(t, program), 0o755)
	n.Put(t, installedUnit, read(t, unit), 0o644)
	n.Run(t, "install /tmp/agent "+installedProgram+"; systemctl daemon-reload; systemctl restart kubelet-cpu-agent")
	n.AwaitScript(t, "curl -sf 127.0.0.1:9858/readyz")
	n.awaitRounds(t)
	n.wantStarts(t, starts)
	if after := n.Run(t, files); after != before {
		t.Errorf("files were written.\nbefore:\n%s\nafter:\n%s", before, after)
	}
	if after := n.annotationsLessDetails(t); !maps.Equal(after, annotations) {
		t.Errorf("the annotations went from %v to %v", annotations, after)
	}
}

func (n node) annotationsLessDetails(t *testing.T) map[string]string {
	annotations := n.object(t).Annotations
	report := nodeapi.ParseReport(annotations)
	report.Details = nodeapi.Details{}
	annotations[nodeapi.StatusAnnotation] = nodeapi.Encode(report)
	return annotations
}

func TestUpgrade(t *testing.T) {
	old := buildReleased(t)
	n := bootWith(t, filepath.Join(old, "agent"), filepath.Join(old, unitFile))
	upgrade := func(t *testing.T) { n.install(t, tools.Build(t, "./cmd/kubelet-cpu-agent"), tools.Repo(t, unitFile)) }
	var pods []*corev1.Pod
	wantUndisturbed := func(t *testing.T) {
		for _, pod := range pods {
			n.wantUndisturbed(t, pod)
		}
	}

	step(t, "the released agent applies pools with pods running", func(t *testing.T) {
		n.awaitApplied(t, "4")
		pods = append(pods, n.RunPod(t, "one", "1"), n.RunPod(t, "two", "500m"))
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.awaitApplied(t, "2")
	})
	step(t, "this one replaces it, and changes and restarts nothing", upgrade)
	step(t, "it changes the pools", func(t *testing.T) {
		starts := n.starts(t)
		n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
		n.awaitApplied(t, "4")
		n.wantStarts(t, starts+1)
		wantUndisturbed(t)
		wantContains(t, n.Run(t, "journalctl -u kubelet-cpu-agent -o cat"), "cordoned the Node", "lifted the cordon")
	})
	good := n.Run(t, "cat "+kubeletConfig)
	step(t, "it does not restart kubelet over someone else's staged edit", func(t *testing.T) {
		starts := n.starts(t)
		n.Run(t, "printf 'tlsCertFile: /soon.pem\\ntlsPrivateKeyFile: /soon.key\\n' >>"+kubeletConfig)
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.await(t, nodeapi.Blocked, "someone changed tlsCertFile, tlsPrivateKeyFile", "4")
		n.wantStarts(t, starts)
		n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
		n.Run(t, "sed -i /soon/d "+kubeletConfig)
		n.awaitApplied(t, "4")
	})
	step(t, "it rolls back a config that kubelet dies of", func(t *testing.T) {
		n.Put(t, config.DefaultPath, fatal("missing"), 0o644)
		n.await(t, nodeapi.RolledBack, "kubelet exited", "4")
		if now := n.Run(t, "cat "+kubeletConfig); now != good {
			t.Errorf("kubelet's config is:\n%s", now)
		}
		n.WaitReady(t)
		wantUndisturbed(t)
	})
	step(t, "neither agent retries what the other rolled back", func(t *testing.T) {
		n.install(t, filepath.Join(old, "agent"), filepath.Join(old, unitFile))
		upgrade(t)
	})
	step(t, "a drain during its cordon is not undone", func(t *testing.T) {
		n.Put(t, config.DefaultPath, []byte(settings+"settle: 30s\nkubeReserved: 1\n"), 0o644)
		lab.Eventually(t, func() string {
			if !n.object(t).Spec.Unschedulable {
				return "the Node is not cordoned"
			}
			return ""
		})
		n.Cluster.Kubectl(t, "", "drain", n.Name, "--force", "--timeout=4m")
		n.awaitAnnotation(t, nodeapi.CordonAnnotation, "")
		if !n.object(t).Spec.Unschedulable {
			t.Error("the cordon was lifted")
		}
		wantContains(t, n.Cluster.Kubectl(t, "", "get", "events", "--field-selector=source=kubelet-cpu-agent"), "CordonKept")
	})
}
