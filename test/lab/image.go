package lab

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// BusyboxImage is present in every guest. Its command sleeps until it is told
// to stop.
const BusyboxImage = "localhost/busybox:lab"

// ImportImage loads the content of a Docker or OCI image archive for kubelet to
// use. The guest has no registry, so pods must not ask for a pull.
func (n *Node) ImportImage(t testing.TB, tar []byte) {
	t.Helper()
	const path = "/var/tmp/lab-image.tar"
	n.Put(t, path, tar, 0o600)
	n.Run(t, "systemctl start containerd; ctr --namespace k8s.io images import "+path+"; rm "+path)
}

func busyboxImage(t testing.TB) []byte {
	t.Helper()
	busybox := tools.Path(t, "busybox")
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		t.Fatalf("busybox --list: %v", err)
	}
	root := newArchive(t)
	root.dir("bin")
	root.dir("tmp")
	root.file("bin/busybox", executable(t, busybox))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			root.symlink("bin/"+applet, "busybox")
		}
	}
	layer := root.close()

	image := newArchive(t)
	image.file("layer.tar", File{Data: layer})
	// A bare sleep, as PID 1, would ignore SIGTERM and hold up every reboot.
	// The sandbox is one process named pause, as on a real node.
	for name, script := range map[string]string{
		"busybox": "trap 'exit 0' TERM; sleep 2147483647 & wait",
		"pause":   "trap 'exit 0' TERM; printf pause >/proc/self/comm; mkfifo /dev/idle; while :; do read -r _ <>/dev/idle; done",
	} {
		image.file(name+".json", File{Data: fmt.Appendf(nil, `{
			"architecture": "amd64", "os": "linux",
			"config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", %q]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, script, sha256.Sum256(layer))})
	}
	image.file("manifest.json", File{Data: fmt.Appendf(nil, `[
		{"Config": "busybox.json", "RepoTags": [%q], "Layers": ["layer.tar"]},
		{"Config": "pause.json", "RepoTags": ["localhost/pause:lab"], "Layers": ["layer.tar"]}]`, BusyboxImage)})
	return image.close()
}
