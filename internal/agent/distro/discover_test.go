package distro_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func newHost(t *testing.T) (fakenode.Host, *host.Host) {
	files := fakenode.NewHost(t, fakenode.Machine{})
	return files, host.Saved(files.Root)
}

func discover(t *testing.T, h *host.Host) distro.Kubelet {
	t.Helper()
	k, err := distro.Discover(h, h.Processes(), "")
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestOnlyAHostServiceOfRootIsKubelet(t *testing.T) {
	for _, c := range []struct {
		cgroup string
		uid    int
		unit   string
	}{
		{"/system.slice/kubelet.service", 0, "kubelet.service"},
		{"/../../../runtime.slice/kubelet.service", 0, "kubelet.service"},
		{"/\n3:cpu:/kubelet\n1:name=systemd:/system.slice/kubelet.service", 0, "kubelet.service"},
		{"/system.slice/kubelet.service", 1000, ""},
		{"/kubepods.slice/kubelet.service", 0, ""},
		{"/../../pod11111111-2222-3333-4444-555555555555/abc/system.slice/kubelet.service", 0, ""},
		{"/system.slice/docker-abc.scope/system.slice/kubelet.service", 0, ""},
		{"/user.slice/user-0.slice/user@0.service/kubelet.service", 0, ""},
	} {
		files, h := newHost(t)
		files.Spawn(fakenode.Process{PID: 7, UID: c.uid, Cgroup: c.cgroup, Argv: []string{"/usr/bin/kubelet", "--config", "k.yaml"}})
		if k := discover(t, h); k.Unit != c.unit || c.unit != "" && k.PathFlag("config") != "/k.yaml" {
			t.Errorf("%q as user %d: %+v", c.cgroup, c.uid, k)
		}
	}
}

func TestTwoKubeletsAreAnError(t *testing.T) {
	files, h := newHost(t)
	for pid, unit := range map[int]string{7: "a.service", 8: "b.service"} {
		files.Spawn(fakenode.Process{PID: pid, Cgroup: "/system.slice/" + unit, Argv: []string{"kubelet"}})
	}
	if _, err := distro.Discover(h, h.Processes(), ""); err == nil || !strings.Contains(err.Error(), "PID 7 in a.service and PID 8 in b.service") {
		t.Errorf("got %v", err)
	}
	if k, err := distro.Discover(h, h.Processes(), "b.service"); err != nil || k.Running.PID != 8 {
		t.Errorf("got %+v, %v", k, err)
	}
}

func TestASavedHostsBinaryIsNeverRun(t *testing.T) {
	_, h := newHost(t)
	if v := (distro.Kubelet{Binary: script(t)}).AskVersion(t.Context(), h); v != "" {
		t.Errorf("got %s", v)
	}
	h.Live = true
	if v := (distro.Kubelet{Binary: script(t)}).AskVersion(t.Context(), h); v != "v1.31.4" {
		t.Errorf("on a live host, got %q", v)
	}
}

func script(t *testing.T) string {
	name := filepath.Join(t.TempDir(), "kubelet")
	if err := os.WriteFile(name, []byte("#!/bin/sh\necho Kubernetes v1.31.4\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestLayouts(t *testing.T) {
	for name, c := range map[string]struct {
		files      map[string]string
		unit, args string
	}{
		"kubeadm": {map[string]string{
			"/lib/systemd/system/kubelet.service": "[Service]\nExecStart=/usr/bin/kubelet\n",
			"/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": "[Service]\n# Note\nEnvironment=\"A=--kubeconfig=/k --v=1\" \"B=--config=/c\"\n" +
				"EnvironmentFile=-/flags.env\nEnvironmentFile=-/missing\nExecStart=\nExecStart=/usr/bin/kubelet $A $B $C $UNSET\n",
			"/lib/systemd/system/kubelet.service.d/20-site.conf": "[Service]\nEnvironment=A=--hidden\n",
			"/etc/systemd/system/kubelet.service.d/20-site.conf": "[Service]\r\nEnvironment=B=--config=/site\r\n",
			"/flags.env": "# C=--old\nC=\"--node-ip=192.0.2.1 --root-dir /data\"\n",
		}, "kubelet.service", "--kubeconfig=/k|--v=1|--config=/site|--node-ip=192.0.2.1|--root-dir|/data"},
		"Kubespray": {map[string]string{
			"/etc/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=-/kubelet.env\nExecStart=/usr/local/bin/kubelet \\\n\t\t$LEVEL \\\n\t\t$ARGS\nRestart=always\n",
			"/kubelet.env":                        "LEVEL=\"--v=2\"\n\nARGS=\"--config=/c \\\n--kubeconfig=/k \\\n \"\n",
		}, "kubelet.service", "--v=2|--config=/c|--kubeconfig=/k"},
		"EKS": {map[string]string{
			"/etc/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=/environment\nExecStart=/usr/bin/kubelet $ARGS --label=${TWO}\n",
			"/environment":                        "ARGS=--config=/config.json --config-dir=/config.json.d\nTWO='a b'",
		}, "kubelet.service", "--config=/config.json|--config-dir=/config.json.d|--label=a b"},
		"k3s": {map[string]string{
			"/etc/systemd/system/k3s.service":                  "[Service]\nExecStart=/usr/local/bin/k3s \\\n  server \\\n  '--kubelet-arg' 'v=2' --data-dir=/d \\\n\n",
			"/etc/rancher/k3s/config.yaml":                     "node-name: n1\nkubelet-arg: [max-pods=9]\n",
			"/etc/rancher/k3s/config.yaml.d/more.yaml":         "kubelet-arg+: system-reserved=memory=1Gi\n",
			"/d/agent/etc/kubelet.conf.d/00-k3s-defaults.conf": "",
		}, "k3s.service", "--kubeconfig=/d/agent/kubelet.kubeconfig|--hostname-override=n1|--config-dir=/d/agent/etc/kubelet.conf.d|--max-pods=9|--system-reserved=memory=1Gi|--v=2"},
		"RKE2": {map[string]string{
			"/usr/local/lib/systemd/system/rke2-agent.service":                "[Service]\nExecStart=/usr/local/bin/rke2 agent\n",
			"/usr/local/lib/systemd/system/rke2-server.service":               "[Service]\nExecStart=/usr/local/bin/rke2 server\n",
			"/etc/systemd/system/multi-user.target.wants/rke2-server.service": "",
		}, "rke2-server.service", "--kubeconfig=/var/lib/rancher/rke2/agent/kubelet.kubeconfig|--hostname-override="},
	} {
		files, h := newHost(t)
		for path, text := range c.files {
			files.Write(path, text)
		}
		if k := discover(t, h); k.Unit != c.unit || !slices.Equal(k.Args, strings.Split(c.args, "|")) || k.Running != nil {
			t.Errorf("%s: %s with %q", name, k.Unit, k.Args)
		}
	}
}

func TestK3sIsItsOwnKubelet(t *testing.T) {
	files, h := newHost(t)
	files.Write("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf", "")
	files.Spawn(fakenode.Process{PID: 7, Cgroup: "/system.slice/k3s-agent.service", Argv: []string{"/usr/local/bin/k3s agent"}})
	k := discover(t, h)
	if got := fmt.Sprint(k.Running.PID, k.SharesUnit(), k.PathFlag("config-dir")); got != "7 true/var/lib/rancher/k3s/agent/etc/kubelet.conf.d" {
		t.Error(got)
	}
}

func TestK3sWritesItsOwnDropInsAfterItStarts(t *testing.T) {
	const dir = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
	files, h := newHost(t)
	files.Write(dir+"/00-k3s-defaults.conf", "")
	files.Spawn(fakenode.Process{PID: 7, Cgroup: "/system.slice/k3s.service", Argv: []string{"k3s server"}})
	for name, want := range map[string]bool{"": true, "/00-k3s-defaults.conf": true, "/20-cli-config-dir/a.conf": true, "/50-site.conf": false} {
		if got := discover(t, h).WritesAtStart(dir + name); got != want {
			t.Errorf("%s: got %t", dir+name, got)
		}
	}
}

func FuzzUnitFiles(f *testing.F) {
	f.Add("[Service]\nEnvironmentFile=/env\nExecStart=/bin/kubelet $A \"${A}\"\n", "A=\"--v=1 \\\n--x\"\n#B\n")
	f.Fuzz(func(t *testing.T, unit, env string) {
		files := fakenode.NewHost(t, fakenode.Machine{})
		files.Write("/etc/systemd/system/kubelet.service", unit)
		files.Write("/env", env)
		if k, _ := distro.Discover(host.Saved(files.Root), nil, ""); k.Unit != "kubelet.service" {
			t.Errorf("got %+v", k)
		}
	})
}
