package kubeletcfg_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func file(path, body string) kubeletcfg.File {
	return kubeletcfg.File{Path: path, Data: []byte(kubeletcfg.Header + body)}
}

func TestWhoHasTheLastWord(t *testing.T) {
	main := file("/main", `systemReserved: {cpu: "1"}`)
	two := `systemReserved: {cpu: "2"}`
	for _, c := range []struct {
		sources kubeletcfg.Sources
		want    string
	}{
		{kubeletcfg.Sources{DropIns: []kubeletcfg.File{file("/d/a.conf", `systemReserved: {pid: "2"}`)}}, "{1 /main}"},
		{kubeletcfg.Sources{DropIns: []kubeletcfg.File{file("/d/99.conf", two), file("/d/100.conf", two)}}, "{2 /d/99.conf}"},
		{kubeletcfg.Sources{DropIns: []kubeletcfg.File{file("/d/a-b.conf", two), file("/d/a/z.conf", two)}}, "{2 /d/a-b.conf}"},
		{kubeletcfg.Sources{Version: "v1.31.0", DropIns: []kubeletcfg.File{file("/d/a.conf", "systemReserved:")}}, "{1 /main}"},
		{kubeletcfg.Sources{Version: "v1.32.0", DropIns: []kubeletcfg.File{file("/d/a.conf", "systemReserved:")}}, "{ }"},
		{kubeletcfg.Sources{Args: []string{"--kube-reserved=cpu=3"}}, "{1 /main}"},
		{kubeletcfg.Sources{Args: []string{"--system-reserved="}}, "{ --system-reserved}"},
		{kubeletcfg.Sources{Args: []string{"--system_reserved", "cpu=3", "--system-reserved=pid=1"}}, "{3 --system-reserved}"},
	} {
		c.sources.Main = &main
		if config, found := kubeletcfg.Load(c.sources); fmt.Sprint(config.Get(kubeletcfg.SystemReservedCPU)) != c.want || len(found) > 0 {
			t.Errorf("got %v, %v; want %s", config.Get(kubeletcfg.SystemReservedCPU), found, c.want)
		}
	}
}

func TestFaultsNameFileAndCause(t *testing.T) {
	for body, cause := range map[string]string{
		`maxPods: "110"`:                 `maxPods is "110": kubelet wants a number or a boolean there, without quotes`,
		`kubeReserved: {cpu: 1}`:         "as a string, in quotes",
		`kubeReserved: {cpu: " 1"}`:      `kubeReserved.cpu: " 1" is not an amount`,
		`systemReserved: {CPU: "1"}`:     `"CPU", which kubelet cannot reserve`,
		`SystemReserved: {cpu: "1"}`:     "Spell it systemReserved",
		`reservedSystemCPUs: "0, 1"`:     "not a plain CPU list",
		`cpuManagerPolicy: Static`:       "in lower case",
		`cpuManagerPolicy: static`:       "reservation above zero",
		`featureGates: {CPUManager: no}`: "feature gate CPUManager",
		`kind: Pod`:                      `"Pod"`,
		`a: [`:                           "not valid YAML",
	} {
		main := file("/main", body)
		_, found := kubeletcfg.Load(kubeletcfg.Sources{Version: "v1.34.3", Main: &main})
		if len(found) != 1 || !strings.HasPrefix(found[0].Message, "/main") || !strings.Contains(found[0].Error(), cause) {
			t.Errorf("%s: got %v, want %q", body, found, cause)
		}
	}
}

func TestDigestIgnoresLayoutAndReservations(t *testing.T) {
	digest := func(body string) string { return load(file("", body).Data).Digest() }
	if digest("a: 1\nb: [x]\n") != digest("b:\n- x # y\nsystemReserved: {cpu: '1'}\na: 1") || digest("a: 1") == digest("a: 2") {
		t.Error("the digest does not follow the meaning")
	}
}

func TestRender(t *testing.T) {
	layers := []kubeletcfg.File{
		{Path: "common", Data: []byte("clusterDNS: [a, b]\nmaxPods: 1\nclusterDomain: 'no'\nfeatureGates: {CPUManager: false, RotateKubeletServerCertificate: true}")},
		{Path: "worker", Data: []byte("clusterDNS: [c]\nmaxPods: null\nauthentication: null")},
	}
	data, found := kubeletcfg.Render(kubeletcfg.Template{Layers: layers, Set: []kubeletcfg.Assignment{nine}, Version: "v1.30.3"})
	want := kubeletcfg.Header + "authorization:\n  mode: Webhook\nclusterDNS:\n- c\nclusterDomain: \"no\"\n" +
		"featureGates:\n  RotateKubeletServerCertificate: true\nsystemReserved:\n  cpu: \"9\"\n"
	if string(data) != want || len(found) != 1 || !found.Has("gate-dropped") {
		t.Errorf("got %v and:\n%s", found, data)
	}
	data, found = kubeletcfg.Render(kubeletcfg.Template{Layers: []kubeletcfg.File{{Path: "common", Data: []byte("ClusterDNS: [a]")}}})
	if data != nil || !strings.Contains(fmt.Sprint(found), "kubelet spells it clusterDNS") {
		t.Errorf("got %v", found)
	}
}

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]int{"1.14": 14, "Kubernetes v1.34.3\n": 34, "v1.32.3+k3s1": 32, "V1.30.0-eks-1a": 30, "2.1": 0, "1": 0, "latest": 0} {
		if v, err := kubeletcfg.ParseVersion(text); v.Minor() != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %q, %v", text, v, err)
		}
	}
}

func TestCheckpointConflict(t *testing.T) {
	checkpoint, err := kubeletcfg.ParseCheckpoint([]byte(`{"policyName":"static","defaultCpuSet":"0-2","entries":{"uid":{"c":"3"}},"checksum":1}`))
	if err != nil {
		t.Fatal(err)
	}
	four := cpuset.New(0, 1, 2, 3)
	for _, c := range []struct {
		cpu    kubeletcfg.CPU
		online cpuset.CPUSet
		want   string
	}{
		{kubeletcfg.CPU{Static: true, Reserved: cpuset.New(0, 1)}, four, "<nil>"},
		{kubeletcfg.CPU{}, four, "another CPU manager policy"},
		{kubeletcfg.CPU{Static: true, Reserved: cpuset.New(3)}, four, "CPUs 3, which would be reserved"},
		{kubeletcfg.CPU{Static: true}, cpuset.New(0, 1, 3), "would expect 0-1,3"},
		{kubeletcfg.CPU{Static: true, Strict: true, Reserved: cpuset.New(0)}, four, "would expect 1-3"},
	} {
		if got := fmt.Sprint(checkpoint.Conflict(c.cpu, c.online)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(file("", "systemReserved: {cpu: 1m}").Data, []byte(`{"policyName":"static","entries":{"a":{"b":"1"}}}`), "--feature-gates=A=true")
	f.Fuzz(func(t *testing.T, main, other []byte, flag string) {
		if checkpoint, err := kubeletcfg.ParseCheckpoint(other); err == nil {
			for pod, containers := range checkpoint.Containers {
				for name, cpus := range containers {
					if !cpus.IsSubsetOf(checkpoint.Pinned[pod]) {
						t.Errorf("container %q has CPUs %s, and its pod only %s", name, cpus, checkpoint.Pinned[pod])
					}
				}
			}
		}
		config, _ := kubeletcfg.Load(kubeletcfg.Sources{Version: "v1.31", Main: &kubeletcfg.File{Data: main}, DropIns: []kubeletcfg.File{{Data: other}}, Args: []string{flag}})
		if got := config.CPU().Allocatable(cpuset.New(0, 1)); got < 0 || got > 2000 {
			t.Errorf("allocatable is %s", got)
		}
	})
}
