package distro

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// distribution returns "k3s" or "rke2" for the command line of their daemons.
func distribution(argv []string) string {
	if len(argv) == 0 {
		return ""
	}
	name, command, joined := strings.Cut(path.Base(argv[0]), "-")
	if !joined && len(argv) > 1 {
		command = argv[1]
	}
	if (name == "k3s" || name == "rke2") && (command == "server" || command == "agent") {
		return name
	}
	return ""
}

// rancherArgs works out the flags that k3s or RKE2 give their kubelet, which in
// k3s has no process of its own. It also returns the files that set them.
func rancherArgs(h *host.Host, argv []string) (kubeletcfg.Args, []kubeletcfg.File) {
	name := distribution(argv)
	configs := []string{path.Join("/etc/rancher", name, "config.yaml")}
	entries, _ := h.List(configs[0] + ".d")
	for _, e := range entries {
		configs = append(configs, path.Join(configs[0]+".d", e.Name()))
	}
	settings := map[string][]string{}
	var files []kubeletcfg.File
	for _, file := range configs {
		data, _ := h.Read(file)
		files = append(files, kubeletcfg.File{Path: file, Data: data})
		if docs, _ := yamldoc.Parse(data); len(docs) > 0 {
			addRancherSettings(settings, docs[0])
		}
	}
	given := map[string][]string{}
	for i, arg := range argv {
		if flag, value, ok := strings.Cut(arg, "="); ok {
			given[flag] = append(given[flag], value)
		} else if i+1 < len(argv) {
			given[arg] = append(given[arg], argv[i+1])
		}
	}
	last := func(key string) string {
		values := slices.Concat([]string{""}, settings[key], given["--"+key])
		return values[len(values)-1]
	}
	agent := path.Join(cmp.Or(last("data-dir"), path.Join("/var/lib/rancher", name)), "agent")
	args := kubeletcfg.Args{"--kubeconfig=" + path.Join(agent, "kubelet.kubeconfig"), "--hostname-override=" + last("node-name")}
	if dir := path.Join(agent, "etc/kubelet.conf.d"); h.Exists(dir) {
		args = append(args, "--config-dir="+dir)
	}
	for _, arg := range slices.Concat(settings["kubelet-arg"], given["--kubelet-arg"]) {
		// These two are not passed on but copied into the directory above.
		arg = strings.TrimLeft(arg, "-")
		if flag, _, _ := strings.Cut(arg, "="); !h.Exists(path.Join(agent, "etc/kubelet.conf.d")) || flag != "config" && flag != "config-dir" {
			args = append(args, "--"+arg)
		}
	}
	return args, files
}

// addRancherSettings applies one config file: a key replaces earlier values,
// unless it ends in +.
func addRancherSettings(settings map[string][]string, doc *yaml.Node) {
	for _, e := range yamldoc.Entries(doc) {
		key, appends := strings.CutSuffix(e.Key.Value, "+")
		if !appends {
			delete(settings, key)
		}
		for _, item := range append([]*yaml.Node{e.Value}, e.Value.Content...) {
			if item.Kind == yaml.ScalarNode {
				settings[key] = append(settings[key], item.Value)
			}
		}
	}
}

// WritesAtStart reports whether kubelet's own process writes a drop-in, or their
// directory, before it reads them. Such a file is always newer than the process.
func (k Kubelet) WritesAtStart(name string) bool {
	inside, ok := strings.CutPrefix(name, k.PathFlag("config-dir"))
	first, _, _ := strings.Cut(strings.TrimPrefix(inside, "/"), "/")
	return k.embedded && ok && slices.Contains([]string{"", "00-k3s-defaults.conf", "10-cli-config.conf", "20-cli-config-dir"}, first)
}
