//go:build integration

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/loader"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const dropInDir = "/etc/kubernetes/kubelet.conf.d"

func eachKubelet(t *testing.T, test func(t *testing.T, version string, minor int)) {
	for _, version := range loader.Versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version, kubeletcfg.Version("v"+version).Minor())
		})
	}
}

// load gives a host's files to a real kubelet.
func load(t *testing.T, version string, h fakenode.Host) loader.Result {
	t.Helper()
	return loader.Load(t, version, inputOf(h))
}

func inputOf(h fakenode.Host) loader.Input {
	in := loader.Input{Config: []byte(h.Read(fakenode.KubeletConfig))}
	for name, text := range h.Files(dropInDir) {
		if in.DropIns == nil {
			in.DropIns = map[string][]byte{}
		}
		in.DropIns[strings.TrimPrefix(name, dropInDir+"/")] = []byte(text)
	}
	return in
}

func mustLoad(t *testing.T, version string, h fakenode.Host) loader.Result {
	t.Helper()
	got := load(t, version, h)
	if !got.Accepted {
		t.Fatalf("kubelet rejects %v:\n%s", h.Files("/var/lib/kubelet", dropInDir), got.Log)
	}
	return got
}

func TestKubeletsLoadEachMode(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version string, minor int) {
		for _, layout := range [][]string{nil, {"--kubelet-config-dir", dropInDir}} {
			if layout != nil && version == loader.Oldest {
				continue
			}
			h := newHost(t, kubeletcfg.Header+"systemReserved:\n  memory: 1Gi\n")
			// The oldest kubelet checks that this machine has the reserved CPU.
			h.Write(config.DefaultFacts, `{"platform": "0", "default": "1-15"}`)
			apply := func(args ...string) loader.Result {
				mustApply(t, h, append(append(args, "--kubelet-version", version), layout...)...)
				return mustLoad(t, version, h)
			}
			if got := apply("--reserve", "cpuset"); got.ReservedSystemCPUs != "0" {
				t.Errorf("cpuset %v: reservedSystemCPUs is %q", layout, got.ReservedSystemCPUs)
			}
			if minor >= 32 {
				if got := apply("--reserve", "strict"); got.CPUManagerPolicy != "static" || got.CPUManagerPolicyOptions["strict-cpu-reservation"] != "true" {
					t.Errorf("strict %v: policy %q with %v", layout, got.CPUManagerPolicy, got.CPUManagerPolicyOptions)
				}
			}
			got := apply("--kube-reserved", "250m")
			if got.SystemReserved["cpu"] != "750m" || got.SystemReserved["memory"] != "1Gi" || got.KubeReserved["cpu"] != "250m" ||
				got.ReservedSystemCPUs != "" || got.CPUManagerPolicy == "static" {
				got.Log = ""
				t.Errorf("count %v: %+v", layout, got)
			}
		}
	})
}

func TestKubeletsLoadTheMemorySplit(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version string, _ int) {
		var layout []string
		if version != loader.Oldest {
			layout = []string{"--kubelet-config-dir", dropInDir}
		}
		h := newHost(t, kubeletcfg.Header+"memoryManagerPolicy: Static\nreservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]\n")
		h.SetRAM(fakenode.RAM{Total: 64 * ram.GiB, Nodes: 2})
		h.Write(config.DefaultPath, "memory: {platform: 8Gi, default: 24Gi, vm: rest}")
		mustApply(t, h, append(layout, "--kubelet-version", version)...)
		got := mustLoad(t, version, h)
		var reserves []string
		for _, node := range got.ReservedMemory {
			reserves = append(reserves, fmt.Sprint(node.NumaNode, "=", node.Limits.Memory()))
		}
		if got.SystemReserved["memory"] != "40860Mi" || version != loader.Oldest && fmt.Sprint(reserves) != "[0=20Gi 1=20Gi]" {
			t.Errorf("systemReserved is %v, and reservedMemory %v", got.SystemReserved, reserves)
		}
	})
}

func TestKubeletsLoadTheWholeFile(t *testing.T) {
	eachKubelet(t, func(t *testing.T, version string, _ int) {
		h := newHost(t, kubeletcfg.Header)
		mustApply(t, h, "--config", tools.Repo(t, "examples/whole-file.yaml"), "--role", "worker", "--kubelet-version", version, "--address", "127.0.0.1")
		if got := mustLoad(t, version, h); got.SystemReserved["cpu"] != "10" {
			t.Errorf("systemReserved is %v", got.SystemReserved)
		}
	})
}

// The agent must refuse just those files that the kubelet would, once edited.
func wantSameVerdict(t *testing.T, version, name string, h fakenode.Host, args ...string) {
	t.Helper()
	doc := command(t, h, append([]string{"apply", "--kubelet-version", version}, args...)...)
	refusals, got := doc.Findings.Errors(), load(t, version, h)
	switch {
	case got.Accepted != (len(refusals) == 0):
		t.Errorf("%s: the agent says %v, and kubelet accepts: %t\n%.1500s", name, refusals, got.Accepted, got.Log)
	case got.Accepted && (got.SystemReserved["cpu"] != doc.Reservation.SystemReserved):
		t.Errorf("%s: kubelet reserves %v, want %s", name, got.SystemReserved, doc.Reservation.SystemReserved)
	}
}

func TestSameVerdictOnOddFiles(t *testing.T) {
	const header = kubeletcfg.Header
	const asJSON = `{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"`
	mains := map[string]string{
		"a quoted number":      header + `maxPods: "110"`,
		"an unquoted quantity": header + "kubeReserved: {cpu: 1}",
		"our key unquoted":     header + "systemReserved: {cpu: 1}",
		"another letter case":  header + "SystemReserved: {cpu: \"1\"}",
		"a key twice":          header + "systemReserved: {cpu: \"1\"}\nsystemReserved: {memory: 1Gi}",
		"an alias":             header + "kubeReserved: &r {cpu: \"1\"}\nsystemReserved: *r",
		"a merge":              header + "kubeReserved: &r {cpu: \"1\"}\nsystemReserved:\n  <<: *r",
		"two documents":        header + "---\nkind: Other\n",
		"YAML 1.1 booleans":    header + "failSwapOn: no",
		"a locked gate":        header + "featureGates: {CPUManager: false}",
		"a gate at its lock":   header + "featureGates: {CPUManager: true}",
		"no kind":              "maxPods: 1",
		"enforced, no cgroup":  header + "enforceNodeAllocatable: [pods, kube-reserved]",
		"enforced in a cgroup": header + "enforceNodeAllocatable: [pods, system-reserved]\nsystemReservedCgroup: /system.slice",
		"JSON, a key twice":    asJSON + `, "kubeReserved": {"cpu": "1"}, "kubeReserved": {"memory": "1Gi"}}`,
		"JSON, a stray comma":  asJSON + ",}",
	}
	for how, save := range fakenode.Saves() {
		mains["YAML, "+how], mains["JSON, "+how] = save(header), save(asJSON+"\n}\n")
	}
	for _, version := range []string{loader.Oldest, "1.31.4", "1.34.3"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			for name, text := range mains {
				wantSameVerdict(t, version, name, newHost(t, text))
			}
			if version == loader.Oldest {
				return
			}
			for name, text := range map[string]string{
				"empty": "", "comments": "# none\n", "no kind": "maxPods: 1", "a key twice": header + "maxPods: 1\nmaxPods: 2",
				"an earlier value": header + `systemReserved: {cpu: "1"}`, "a BOM": "\xef\xbb\xbf" + header, "JSON": asJSON + "}",
			} {
				h := newHost(t, header)
				h.Write(dropInDir+"/10-site.conf", text)
				wantSameVerdict(t, version, "drop-in: "+name, h, "--kubelet-config-dir", dropInDir)
			}
		})
	}
}

func TestSameVerdictOnEnforcement(t *testing.T) {
	const enforced = "enforceNodeAllocatable: [system-reserved]"
	eachKubelet(t, func(t *testing.T, version string, _ int) {
		for _, c := range []struct{ config, flag string }{
			{enforced, "--v=5"},
			{enforced, "--system-reserved-cgroup=/system.slice"},
			{enforced, "--enforce-node-allocatable="},
			{"", "--enforce-node-allocatable=pods,kube-reserved"},
			{"enforceNodeAllocatable: [system-reserved-compressible]", "--v=5"},
		} {
			text := []byte(kubeletcfg.Header + c.config)
			_, found := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: text}, Args: []string{c.flag}})
			if got := loader.Load(t, version, loader.Input{Config: text, Flags: []string{c.flag}}); got.Accepted != (len(found) == 0) {
				t.Errorf("%v: the agent says %v, and kubelet accepts: %t\n%.1500s", c, found, got.Accepted, got.Log)
			}
		}
	})
}

func TestSameEvictionThresholds(t *testing.T) {
	const memory = "evictionHard: {memory.available: 1Gi}\n"
	dumped := regexp.MustCompile(`"nodefs.available": "(.*)"`)
	eachKubelet(t, func(t *testing.T, version string, minor int) {
		for _, c := range []struct {
			since              int
			main, dropIn, flag string
		}{
			{29, "", "", "--v=5"},
			{29, memory, "", "--v=5"},
			{29, "", memory, "--v=5"},
			{29, memory, "evictionHard: {pid.available: 5%}", "--v=5"},
			{29, "", "", "--eviction-hard=memory.available<1Gi"},
			{29, memory, "", "--eviction-hard=nodefs.available<5%"},
			{33, memory + "mergeDefaultEvictionSettings: true", "", "--v=5"},
		} {
			if minor < c.since {
				continue
			}
			main, dropIn := []byte(kubeletcfg.Header+c.main), []byte(kubeletcfg.Header+c.dropIn)
			config, _ := kubeletcfg.Load(kubeletcfg.Sources{
				Main: &kubeletcfg.File{Path: "/main", Data: main}, DropIns: []kubeletcfg.File{{Path: "/a.conf", Data: dropIn}}, Args: []string{c.flag},
			})
			got := loader.Load(t, version, loader.Input{Config: main, DropIns: map[string][]byte{"a.conf": dropIn}, Flags: []string{c.flag}})
			want := ""
			if match := dumped.FindStringSubmatch(got.Log); match != nil {
				want = match[1]
			}
			if have := config.EvictionHard("nodefs.available"); !got.Accepted || have != want {
				t.Errorf("%v: the agent says %q, and kubelet %q; it accepts: %t", c, have, want, got.Accepted)
			}
		}
	})
}

// Only the oldest kubelet gets as far as building its CPU manager without a runtime.
func TestKubeletRejectsOptionsWithoutStatic(t *testing.T) {
	const text = kubeletcfg.Header + "featureGates: {DevicePlugins: false}\ncpuManagerPolicyOptions: {full-pcpus-only: \"false\"}"
	if got := loader.Load(t, loader.Oldest, loader.Input{Config: []byte(text)}); !strings.Contains(got.Log, "None policy: received unsupported options") {
		t.Errorf("kubelet does not mind:\n%s", got.Log)
	}
	if doc := command(t, newHost(t, text), "plan", "--kubelet-version", loader.Oldest); !doc.Findings.Errors().Has("config-rejected") {
		t.Errorf("the agent says %v", doc.Findings)
	}
}

func TestSameVerdictOnRealFiles(t *testing.T) {
	names, _ := filepath.Glob(tools.Corpus(t, "kubelet") + "/*")
	for _, version := range []string{"1.31.4", "1.34.3"} {
		for _, name := range names {
			// That one is refused for its static policy, which kubelet accepts.
			if data, _ := os.ReadFile(name); filepath.Base(name) != "static-cpu-manager.yaml" {
				wantSameVerdict(t, version, name, newHost(t, string(data)))
			}
		}
	}
}
