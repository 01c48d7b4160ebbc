package config_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func load(t *testing.T, text string, given map[string]string) (*config.Config, error) {
	files := fakenode.NewHost(t, fakenode.Machine{})
	files.Write(config.DefaultPath, text)
	return (&config.Loader{Host: files.Attach(nil), Given: given}).Load()
}

const clean = `kubeReserved: 1500m
reserve: cpuset
nova: true
maxRestartsPerHour: 3
fence: [pods, irq]
stagger: 30s
roles: {guests: vm}
pools:
  platform: {cores: 2, per: machine}
  guests: {percent: 50}
  dpdk: 2-3
  default: rest
`

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const want = "1500m cpuset true 3 pods,irq map[guests:vm] " +
		"[{platform   false 2 0 true false} {guests   false 0 50 false false} {dpdk  2-3 false 0 0 false false} {default   false 0 0 false true}]"
	for name, text := range map[string]string{
		"clean": clean,
		"sloppy": `---
Kube_Reserved : " 1.5 "
RESERVE: CpuSet   
nova: "Yes"
max-restarts-per-hour: "3"
fence: Pods, irq
Roles: {Guests: VM}
settle:
pools: {platform: {Cores: "2", per: Machine}, guests: {percent: 50%}, dpdk: [2, "3"], default: {cpus: Rest}}
`,
	} {
		for how, save := range fakenode.Saves() {
			c, err := load(t, save(text), nil)
			if got := fmt.Sprintln(c.KubeReserved, c.Reserve, ptr.Deref(c.Nova, false), c.MaxRestartsPerHour, c.Fences, c.Roles, c.Pools); err != nil || got != want+"\n" {
				t.Errorf("%s, %s: %s%v", name, how, got, err)
			}
		}
	}
}

func TestBadConfig(t *testing.T) {
	for text, cause := range map[string]string{
		"kubeReserve: 1\nsettle: 10":                 `line 1: "kubeReserve": there is no such key; the nearest is kubeReserved; line 2: "settle": want a time with its unit`,
		"reserve: count\nReserve: strict":            `line 2: "Reserve": it is given twice`,
		"apiVersion: kubelet-cpu-agent.io/v9":        "this agent reads kubelet-cpu-agent.io/v1alpha1",
		"observe:":                                   "it is blank",
		"restart: ''":                                "it is blank",
		"pools: {}":                                  "it is blank",
		"canary:":                                    "it is blank",
		"canary: {soak: 1m}":                         "it needs nodeLabels",
		"canary: {nodeLabels: {a: 'b,c=d'}}":         "no Node can have such a label",
		"canary: {nodeLabels: {a: b}, soak: 10}":     "want a time with its unit",
		"override: [fight]":                          "allow CODE --node NODE",
		"kubeReserved: 1,5":                          "not an amount of CPU",
		"reserve: [count]":                           "want a single value",
		"- a":                                        "want a mapping",
		"a: 1\n---\nb: 2":                            "a second document",
		"facts: /f\npools: {default: rest}":          "facts and pools are both set",
		"pools: {vm: {cores: 1, percent: 5}}":        "exactly one of",
		"pools: {vm: }":                              "it lists no CPU",
		"pools:\n  vm:\n    percent: 101":            `line 3: "percent"`,
		"profiles: {a: {pools: {default: rest}}}":    "either nodeLabels or nodes",
		"address: 192.0.2.1\naddressInterface: eth0": "keep one",
		"novaConfig: /etc/nova/nova.conf":            "for the agent alone",
		"kubeletUnit: \"a\\nExecStart=x\"":           "a unit's name",
	} {
		c, err := load(t, text, map[string]string{"node-name": "n"})
		if err == nil || !strings.HasPrefix(err.Error(), config.DefaultPath) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
		if c.NodeName != "n" || c.Restart != "auto" {
			t.Errorf("%q: the flags and defaults are not there to report with: %+v", text, c)
		}
	}
}

func TestOutsideSettingsBeatTheirAlternativesInTheFile(t *testing.T) {
	c, err := load(t, clean+"address: 192.0.2.1\n", map[string]string{"facts": "sysfs", "address-interface": "eth0", "override": "fight", "kube-reserved": ""})
	if err != nil || c.Pools != nil || c.Address.IsValid() || len(c.Override) != 1 || c.KubeReserved != nil {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestCanary(t *testing.T) {
	for text, want := range map[string]string{
		"canary: {nodeLabels: {example.com/canary: true}}": "example.com/canary=true 10m0s",
		"Canary: {node_labels: {a: b, c: ''}, Soak: 0s}":   "a=b,c= 0s",
	} {
		c, err := load(t, text, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(c.Canary.NodeLabels, " ", c.Canary.Soak); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestID(t *testing.T) {
	const text, id = "reserve: cpuset\npools: {platform: 0-1, default: rest}\n", "6b4bbf9e0d58"
	for _, same := range []string{text, "# Ours.\nobserve: true\n" + text, `{"reserve": "cpuset", "pools": {"platform": "0-1", "default": "rest"}}`} {
		for how, save := range fakenode.Saves() {
			if c, err := load(t, save(same), nil); err != nil || c.ID != id {
				t.Errorf("%q, %s: got %q, %v; want %s", same, how, c.ID, err, id)
			}
		}
	}
	for _, other := range []string{strings.Replace(text, "0-1", "0-2", 1), text + "settle: 1s", "reserve: cpuset\npools: {default: rest, platform: 0-1}"} {
		if c, err := load(t, other, nil); err != nil || c.ID == id || c.ID == "" {
			t.Errorf("%q: got %q, %v", other, c.ID, err)
		}
	}
	if c, err := load(t, text, map[string]string{"nova-restart": "auto", "nova": "false"}); err == nil || c.ID != "" || c.RejectedID != id {
		t.Errorf("a config that contradicts a flag: got %q, rejected %q, %v", c.ID, c.RejectedID, err)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(clean + "kubelet: {common: &a {maxPods: 1}, worker: *a}\nprofiles: {a: {nodeLabels: {a: b}, pools: {vm: 1}}}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := load(t, text, nil)
		if c.Reserve == "" || c.Resync <= 0 {
			t.Errorf("unusable settings: %+v", c)
		}
		if err != nil {
			if !strings.Contains(err.Error(), config.DefaultPath) || c.ID != "" {
				t.Errorf("the error does not name the file, or the config is in force as %q: %v", c.ID, err)
			}
			return
		}
		// A byte order mark, or a directive, has to come first.
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\ufeff%\t") {
			return
		}
		if again, err := load(t, "# A comment.\n"+text, nil); err == nil && again.ID != c.ID {
			t.Errorf("a comment changes the ID from %q to %q", c.ID, again.ID)
		}
	})
}
