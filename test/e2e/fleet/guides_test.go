//go:build e2e

package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	installGuide   = "docs/install.md"
	changeGuide    = "docs/change.md"
	uninstallGuide = "docs/upgrade.md"
)

// newcomer has the manual, a fresh clone on a workstation, and one node.
type newcomer struct {
	node
	desk *tools.Desk
}

// testGuides runs the commands of the guides as they are written, for each way to install.
func testGuides(t *testing.T, n node) {
	desk := tools.NewDesk(t)
	desk.Env = append(desk.Env, "IMAGE=")
	n.dist = filepath.Join(desk.Clone, "dist")
	u := newcomer{node: n, desk: desk}
	// The shell that has built the agent has it on its path from then on.
	const showPath = "echo \"$PATH\" >.path\n"
	u.desk.Run(t, tools.Commands(t, installGuide, "Build", 1)[0]+showPath)
	path, err := os.ReadFile(filepath.Join(desk.Clone, ".path"))
	check(t, err)

	desk.Env = append(desk.Env, "PATH="+strings.TrimSpace(string(path)), "KUBECONFIG="+u.Cluster.AdminKubeconfig())
	u.StartPod(t, lab.MakeBusy(lab.GuaranteedPod("web", "100m")))
	for _, file := range []string{name + "_v0.1.0.oci.tar", name + "_0.1.0_amd64.deb"} {
		u.Put(t, "/root/dist/"+file, u.artifact(t, file), 0o644)
	}
	u.onNode(t, tools.Commands(t, installGuide, "Get the image to the nodes", 1)[0])

	pod := u.Run(t, lab.BusyPIDs)
	u.follow(t, []step{{"kustomize", u.withKustomize}, {"Helm", u.withHelm}, {"unit", u.withUnit}})
	equal(t, "the pod's processes", u.Run(t, lab.BusyPIDs), pod)
}

// onNode runs commands as root on the node, which has no sudo.
func (u newcomer) onNode(t *testing.T, commands string) {
	t.Helper()
	t.Logf("%s%s", commands, u.Run(t, "exec 2>&1; cd /root; sudo() { \"$@\"; }\n"+commands))
}

// wantFenced does not wait, since the guide's last command has.
func (u newcomer) wantFenced(t *testing.T, allocatable, cpus string) {
	t.Helper()
	wantIn(t, u.describe(t), "Applied "+allocatable)
	equal(t, "the CPUs of pods", u.CPUsOf(t, lab.BusyPIDs), cpus)
}

func (u newcomer) withKustomize(t *testing.T) {
	install := tools.Commands(t, installGuide, "With kustomize", 3)
	wantIn(t, u.desk.Run(t, install[0], install[1]), "1 Observing")
	equal(t, "kubelet's config", u.Run(t, "cat "+kubeletConfig), u.original)
	u.desk.Run(t, install[2])
	u.wantFenced(t, "2", "4-5")
	u.desk.Run(t, tools.Commands(t, installGuide, "Check the result", 1)...)

	wantIn(t, u.desk.Run(t, tools.Commands(t, changeGuide, "Preview the change", 2)...), "allocatable CPU from 2 to 4")
	u.wantFenced(t, "2", "4-5")
	u.desk.Run(t, tools.Commands(t, changeGuide, "Ship it, and follow the rollout", 1)...)
	u.wantFenced(t, "4", "2-5")

	u.desk.Run(t, tools.Commands(t, uninstallGuide, "Uninstall with kustomize", 1)...)
	u.wantPlain(t)
}

func (u newcomer) withHelm(t *testing.T) {
	install := tools.Commands(t, installGuide, "With Helm", 2)
	wantIn(t, u.desk.Run(t, install[0]), "1 Observing")
	u.desk.Run(t, install[1])
	u.wantFenced(t, "2", "4-5")
	u.desk.Run(t, tools.Commands(t, installGuide, "Check the result", 1)...)

	change := tools.Commands(t, changeGuide, "With Helm", 2)
	wantIn(t, u.desk.Run(t, change[0]), "allocatable CPU from 2 to 4")
	u.desk.Run(t, change[1])
	u.wantFenced(t, "4", "2-5")

	u.desk.Run(t, tools.Commands(t, uninstallGuide, "Uninstall with Helm", 1)...)
	u.wantPlain(t)
}

func (u newcomer) withUnit(t *testing.T) {
	u.desk.Run(t, tools.Commands(t, installGuide, "Let units take turns", 1)...)
	u.awaitLender(t)
	for _, commands := range tools.Commands(t, installGuide, "As a systemd unit", 2) {
		u.onNode(t, commands)
	}
	u.wantFenced(t, "2", "4-5")
	uninstall := tools.Commands(t, uninstallGuide, "Uninstall the unit", 2)
	u.onNode(t, uninstall[0])
	u.desk.Run(t, uninstall[1])
	u.withdrawUnitsTurns(t)
	u.wantPlain(t)
}
