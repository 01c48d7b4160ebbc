package distro_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	units       = "/etc/systemd/system/"
	kubeletUnit = "[Service]\nExecStart=/usr/bin/kubelet --config=/c\n"
	inUnit      = "/system.slice/kubelet.service"
)

type (
	files   = map[string]string
	process = fakenode.Process
)

func argv(line string) []string { return strings.Fields(line) }

var kubelet = argv("/usr/bin/kubelet --config=/c")

// manager has loaded the host's units, and gives some of them a main process.
type manager struct {
	host  *host.Host
	mains map[string]uint32
	fault error
}

func (s manager) Services(_ context.Context, names ...string) ([]systemd.Service, error) {
	var all []systemd.Service
	for _, name := range names {
		if service, _ := systemd.ReadService(s.host, name); len(service.Files) > 0 {
			service.MainPID = s.mains[name]
			all = append(all, service)
		}
	}
	return all, s.fault
}

// node is a live host whose processes start a second after its files are written.
type node struct {
	fakenode.Host
	finder distro.Finder
}

func newNode(t *testing.T, written files, mains map[string]uint32, processes ...process) node {
	h := fakenode.NewLiveHost(t, fakenode.Machine{})
	fakenode.NewSystemd(h, "other.service")
	for name, text := range written {
		h.Write(name, text)
	}
	time.Sleep(time.Second)
	for _, p := range processes {
		h.Spawn(p)
	}
	time.Sleep(time.Second)
	attached := h.Attach(nil)
	return node{h, distro.Finder{Host: attached, Systemd: manager{host: attached, mains: mains}}}
}

// find returns the PID, the unit and the code of any finding, as one line.
func (n node) find(t *testing.T) (distro.Kubelet, string) {
	processes, unseen := census.New(n.finder.Host, nil).Processes().Get()
	if unseen != nil {
		t.Fatal(unseen)
	}
	k, err := n.finder.Find(t.Context(), processes)
	pid, code := 0, ""
	if k.Running != nil {
		pid = k.Running.PID
	}
	if f, ok := errors.AsType[finding.Finding](err); ok {
		code = f.Code
	} else if k.Unknown != nil {
		code = k.Unknown.Code
	}
	return k, strings.Join(strings.Fields(fmt.Sprintln(pid, k.Unit, k.Distribution.Name, code)), " ")
}

func TestWhichProcessIsKubelet(t *testing.T) {
	plain := files{units + "kubelet.service": kubeletUnit}
	script := files{units + "kubelet.service": "[Service]\nExecStart=/opt/run.sh\n"}
	k0s := files{units + "k0sworker.service": "[Service]\nExecStart=/usr/local/bin/k0s worker\n", units + "containerd.service": "[Service]\nExecStart=/usr/bin/containerd\n"}
	main := func(unit string) map[string]uint32 { return map[string]uint32{unit + ".service": 7} }
	shim := process{PID: 7, Cgroup: "/system.slice/containerd.service", Argv: argv("containerd-shim-runc-v2")}
	for name, c := range map[string]struct {
		files     files
		mains     map[string]uint32
		processes []process
		want      string
	}{
		"in its unit":                {plain, main("kubelet"), []process{{PID: 7, Cgroup: inUnit, Argv: kubelet}}, "7 kubelet.service"},
		"seen from a pod":            {plain, main("kubelet"), []process{{PID: 7, Cgroup: "/../../../runtime.slice/kubelet.service", Argv: kubelet}}, "7 kubelet.service"},
		"under cgroup v1":            {plain, main("kubelet"), []process{{PID: 7, Cgroup: "/\n3:cpu:/kubelet\n1:name=systemd:" + inUnit, Argv: kubelet}}, "7 kubelet.service"},
		"moved out of any unit":      {plain, main("kubelet"), []process{{PID: 7, Cgroup: "/systemd/system.slice", Argv: kubelet}}, "7 kubelet.service"},
		"moved into another's unit":  {plain, main("kubelet"), []process{{PID: 7, Cgroup: "/system.slice/docker.service", Argv: kubelet}}, "7 kubelet.service"},
		"with a version in its name": {plain, main("kubelet"), []process{{PID: 7, Cgroup: inUnit, Argv: argv("/opt/kubelet-v1.34.3")}}, "7 kubelet.service"},
		"beside its own fork": {plain, main("kubelet"), []process{{PID: 7, Cgroup: inUnit, Argv: kubelet}, {PID: 8, Parent: 7, Cgroup: inUnit, Argv: kubelet}},
			"7 kubelet.service"},
		"a script's moved child": {script, main("kubelet"), []process{{PID: 7, Cgroup: inUnit, Argv: argv("sh /opt/run.sh")}, {PID: 8, Parent: 7, Cgroup: "/kubelet", Argv: kubelet}},
			"8 kubelet.service"},
		"a supervisor's child in containerd's cgroup": {k0s, main("k0sworker"), []process{
			{PID: 7, Cgroup: "/system.slice/k0sworker.service", Argv: argv("/usr/local/bin/k0s worker")},
			{PID: 8, Parent: 7, Cgroup: "/system.slice/containerd.service", Argv: kubelet},
		}, "8 k0sworker.service k0s"},

		"stopped":                    {plain, nil, nil, "0 kubelet.service"},
		"stopped under a supervisor": {k0s, main("k0sworker"), []process{{PID: 7, Cgroup: "/system.slice/k0sworker.service", Argv: argv("k0s worker")}}, "0 k0sworker.service k0s"},
		"stopped, behind a script":   {script, nil, nil, "0 kubelet.service flags-unknown"},
		"stopped, behind a wrapper and a script": {files{units + "kubelet.service": "[Service]\nExecStart=/usr/bin/nice -n 5 /opt/run.sh kubelet --config=/c\n"}, nil, nil,
			"0 kubelet.service flags-unknown"},
		"under another name": {plain, main("kubelet"), []process{{PID: 7, Cgroup: inUnit, Argv: argv("node-agent")}}, "0 kubelet.service kubelet-unseen"},

		"a user's":             {plain, nil, []process{{PID: 7, UID: 1000, Cgroup: "/user.slice/a.scope", Argv: kubelet}}, "0 kubelet.service"},
		"a pod's":              {plain, nil, []process{{PID: 7, Cgroup: "/../../pod11111111-2222-3333-4444-555555555555/abc" + inUnit, Argv: kubelet}}, "0 kubelet.service"},
		"asked its version":    {plain, nil, []process{{PID: 7, Cgroup: "/user.slice/a.scope", Argv: argv("kubelet --version")}}, "0 kubelet.service"},
		"the agent":            {plain, nil, []process{{PID: 7, Cgroup: "/user.slice/a.scope", Argv: argv("kubelet-cpu-agent plan")}}, "0 kubelet.service"},
		"another node's":       {plain, nil, []process{{PID: 7, Cgroup: "/system.slice/docker-abc.scope" + inUnit, Argv: kubelet}}, "0 kubelet.service"},
		"in a container":       {script, nil, []process{shim, {PID: 8, Parent: 7, Cgroup: "/kubelet", Argv: kubelet}}, "8 kubelet-unmanaged"},
		"started by hand":      {plain, nil, []process{{PID: 7, Cgroup: "/user.slice/user-0.slice/session-1.scope", Argv: kubelet}}, "7 kubelet-unmanaged"},
		"one by hand, as well": {plain, main("kubelet"), []process{{PID: 7, Cgroup: inUnit, Argv: kubelet}, {PID: 8, Cgroup: "/user.slice/a.scope", Argv: kubelet}}, "7 kubelet.service several-kubelets"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode(t, c.files, c.mains, c.processes...)
				if _, got := n.find(t); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
				n.finder.Systemd = nil
				if _, got := n.find(t); got != c.want {
					t.Errorf("without systemd, got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestOnlySystemdKnowsAnOrphan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, files{units + "kubelet.service": kubeletUnit, units + "cron.service": "[Service]\nExecStart=/bin/cron\n"},
			map[string]uint32{"cron.service": 5}, process{PID: 7, Cgroup: "/system.slice/cron.service", Argv: append(kubelet, "--kubeconfig=/k")})
		if k, got := n.find(t); got != "7 kubelet-unmanaged" || k.PathFlag("kubeconfig") != "" {
			t.Errorf("got %s with %q", got, k.Args)
		}
	})
}

func TestTheSettingsChooseAmongKubelets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, files{units + "a.service": kubeletUnit, units + "b.service": kubeletUnit}, map[string]uint32{"a.service": 7, "b.service": 8},
			process{PID: 7, Cgroup: "/system.slice/a.service", Argv: kubelet}, process{PID: 8, Cgroup: "/moved", Argv: kubelet})
		n.finder.Unit = "b.service"
		if _, got := n.find(t); got != "8 b.service" {
			t.Error(got)
		}
	})
}

func TestTheFlagsOfTheNextStart(t *testing.T) {
	const k3sUnit = units + "k3s.service"
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"behind wrappers that are known": {files{units + "kubelet.service": "[Service]\nExecStart=/usr/bin/taskset -c 0 /usr/bin/env A=1 /usr/bin/kubelet --config=/c\n"}, "--config=/c"},
		"k3s": {files{
			k3sUnit:                        "[Service]\nExecStart=/usr/local/bin/k3s --debug server '--kubelet-arg' 'v=2' -d /d\n",
			"/etc/rancher/k3s/config.yaml": "node-name: n1\ndata-dir: /unused\nkubelet-arg: [max-pods=9, config=/site.yaml]\n",
			"/etc/rancher/k3s/config.yaml.d/more.YML":  "kubelet-arg+: system-reserved=memory=1Gi\n",
			"/etc/rancher/k3s/config.yaml.d/more.yml~": "kubelet-arg: old=1\n",
			"/d/agent/etc/kubelet.conf.d/00.conf":      "",
		}, "--kubeconfig=/d/agent/kubelet.kubeconfig --hostname-override=n1 --config-dir=/d/agent/etc/kubelet.conf.d --max-pods=9 --system-reserved=memory=1Gi --v=2"},
		"k3s by its variables": {files{
			k3sUnit:                "[Service]\nEnvironment=K3S_CONFIG_FILE=/a.yaml K3S_DATA_DIR=/d K3S_NODE_NAME=n\nExecStart=/usr/local/bin/k3s agent -c /b.yaml\n",
			"/a.yaml":              "kubelet-arg: old=1\nwith-node-id: true\n",
			"/a.yaml.d/1.yaml":     "kubelet-arg: config-dir=/site\n",
			"/b.yaml":              "kubelet-arg: unused=1\n",
			"/etc/rancher/node/id": "1a2b\n",
		}, "--kubeconfig=/d/agent/kubelet.kubeconfig --hostname-override=n-1a2b --config-dir=/site"},
		"k0s": {files{units + "k0scontroller.service": `[Service]` + "\n" + `ExecStart=/usr/local/bin/k0s controller --data-dir=/d --kubelet-extra-args=--v=2\x20--config-dir=/e`},
			"--root-dir=/d/kubelet --config=/run/k0s/kubelet/config.yaml --kubeconfig=/d/kubelet.conf --v=2 --config-dir=/e"},
	} {
		for how, save := range fakenode.Saves() {
			saved := fakenode.NewHost(t, fakenode.Machine{})
			for file, text := range c.files {
				if !strings.HasPrefix(file, units) && !strings.HasSuffix(file, "/id") {
					text = save(text)
				}
				saved.Write(file, text)
			}
			if k, err := (distro.Finder{Host: host.Saved(saved.Root)}).Find(t.Context(), nil); err != nil || !slices.Equal(k.Args, argv(c.want)) {
				t.Errorf("%s, %s: got %q (%v, %v)", name, how, k.Args, err, k.Unknown)
			}
		}
	}
}

func TestARelativeFlagFollowsTheWorkingDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, files{units + "kubelet.service": "[Service]\nWorkingDirectory=/opt/k8s\nExecStart=/usr/bin/kubelet --config k.yaml\n"}, nil)
		if k, _ := n.find(t); k.PathFlag("config") != "/opt/k8s/k.yaml" {
			t.Error(k.PathFlag("config"))
		}
	})
}

func TestWhatARestartWouldBringAlong(t *testing.T) {
	const k3sDir = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
	type setup struct {
		unit      string
		files     files
		processes []process
		// program is the file that the first process runs.
		program string
	}
	plain := setup{"kubelet", files{units + "kubelet.service": "[Service]\nEnvironmentFile=/env\nExecStart=/usr/bin/kubelet $A\n", "/env": "A=--config /c"},
		[]process{{Argv: kubelet}}, "/usr/bin/kubelet"}
	script := setup{"kubelet", files{units + "kubelet.service": "[Service]\nExecStart=/bin/sh /opt/run\n", "/opt/run": "#!/bin/sh\n"},
		[]process{{Argv: kubelet}}, "/usr/bin/kubelet"}
	k3s := setup{"k3s", files{
		units + "k3s.service": "[Service]\nExecStart=/usr/local/bin/k3s server\n", "/usr/local/bin/k3s": "v1.34.3+k3s1",
		"/etc/rancher/k3s/config.yaml": "kubelet-arg: config-dir=/site", "/site/a.conf": "1", k3sDir + "/20-cli-config-dir/a.conf": "1",
	}, []process{{Argv: []string{"/usr/local/bin/k3s server"}}}, "/var/lib/rancher/k3s/data/0a1b/bin/k3s"}
	rke2 := setup{"rke2-agent", files{units + "rke2-agent.service": "[Service]\nExecStart=/usr/local/bin/rke2 agent\n"},
		[]process{{Argv: argv("/usr/local/bin/rke2 agent")}, {Parent: 7, Argv: argv("kubelet --kubeconfig=/k")}}, "/usr/local/bin/rke2"}
	for _, c := range []struct {
		setup
		file, text, want string
	}{
		{plain, "/env", "A=--v=4 --config=/c", ""},
		{plain, "/env", "A=--config=/c --max_pods 5", "flags-changed: kubelet's flag --max-pods, set in /env, has changed"},
		{plain, "/env", "", "flags-changed: /env has changed"},
		{plain, "/usr/bin/kubelet", "", "binary-replaced: /usr/bin/kubelet"},
		{script, "/opt/run", "#!/bin/sh\nkubelet --other\n", "flags-changed: /opt/run"},
		{k3s, "/usr/local/bin/k3s", "v1.34.3+k3s1", ""},
		{k3s, "/usr/local/bin/k3s", "v1.35.0+k3s1", "binary-replaced: /usr/local/bin/k3s"},
		{k3s, "/etc/rancher/k3s/config.yaml.d/a.yaml", "kubelet-arg+: max-pods=5", "flags-changed: /etc/rancher/k3s/config.yaml.d"},
		{k3s, "/site/a.conf", "2", "flags-changed: /site/a.conf"},
		{k3s, k3sDir + "/00-k3s-defaults.conf", "written at each start", ""},
		{rke2, "/usr/local/bin/rke2", "", "binary-replaced: /usr/local/bin/rke2"},
		{rke2, "/etc/rancher/rke2/config.yaml", "kubelet-arg: max-pods=5", "flags-changed: /etc/rancher/rke2/config.yaml"},
	} {
		synctest.Test(t, func(t *testing.T) {
			processes := slices.Clone(c.processes)
			for i := range processes {
				processes[i].PID, processes[i].Cgroup = 7+i, "/system.slice/"+c.unit+".service"
			}
			n := newNode(t, c.files, map[string]uint32{c.unit + ".service": 7}, processes...)
			n.Write(c.program, "the program")
			n.Symlink(c.program, "/proc/7/exe")
			n.finder.Host.Start = func(_ context.Context, cmd *exec.Cmd) ([]byte, error) {
				return []byte("k3s version " + n.Read(cmd.Path)), nil
			}
			pending := func() string {
				k, _ := n.find(t)
				var lines []string
				for _, f := range k.Pending(t.Context(), n.finder.Host, "v1.34.3+k3s1") {
					lines = append(lines, f.Code+": "+f.Message)
				}
				return strings.Join(lines, "\n")
			}
			if got := pending(); got != "" {
				t.Fatalf("%s, before any change: %s", c.unit, got)
			}
			switch {
			case c.file == c.program:
				n.Remove("/proc/7/exe")
				n.Symlink(c.program+" (deleted)", "/proc/7/exe")
			case c.text == "":
				n.Remove(c.file)
			default:
				n.Write(c.file, c.text)
			}
			if got := pending(); !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
				t.Errorf("%s with %q in %s: got %q, want %q", c.unit, c.text, c.file, got, c.want)
			}
			n.finder.Systemd = manager{host: n.finder.Host, fault: errors.New("no bus")}
			if got := pending(); !strings.HasPrefix(got, "bus-unavailable") {
				t.Errorf("%s without a bus: got %q", c.unit, got)
			}
		})
	}
}

func TestASavedHostsBinaryIsNeverRun(t *testing.T) {
	saved := fakenode.NewHost(t, fakenode.Machine{})
	saved.Write(units+"kubelet.service", kubeletUnit)
	h := host.Saved(saved.Root)
	h.Start = func(context.Context, *exec.Cmd) ([]byte, error) { return []byte("Kubernetes v1.31.4\n"), nil }
	k, _ := distro.Finder{Host: h}.Find(t.Context(), nil)
	if v := k.AskVersion(t.Context(), h); v != "" {
		t.Errorf("got %s", v)
	}
	h.Live = true
	if v := k.AskVersion(t.Context(), h); v != "v1.31.4" {
		t.Errorf("on a live host, got %q", v)
	}
}
