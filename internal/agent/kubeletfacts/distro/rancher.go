package distro

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// rancher returns what k3s and RKE2 have in common.
func rancher(title string, units ...string) Distribution {
	name := strings.ToLower(title)
	dir := path.Join("/etc/rancher", name, "kubelet.conf.d")
	return Distribution{
		Name:     title,
		FlagStep: "Take the flag out of kubelet-arg, put its values into a drop-in, and restart " + title + ".",
		signs:    []string{path.Join("/var/lib/rancher", name, "agent")},
		units:    units,
		daemon: &daemon{
			matches: func(argv []string) bool { return rancherRole(name, argv) != "" },
			start:   func(h *host.Host, c systemd.Command) (start, error) { return rancherStart(h, name, c) },
		},
		dropInStep: always(fmt.Sprintf(`From 1.32, %s makes a drop-in directory when it starts. On an older one, run mkdir -p %s, put kubelet-arg+: ["config-dir=%[2]s"] into /etc/rancher/%s/config.yaml.d/kubelet.yaml, and restart it.`,
			title, dir, name)),
	}
}

// rancherRole returns "server" or "agent" for the command line of a daemon, and else "".
func rancherRole(name string, argv []string) string {
	program, role, _ := strings.Cut(path.Base(argv[0]), "-")
	// Global flags may come before the command.
	for _, word := range append([]string{role}, argv[1:]...) {
		switch {
		case program != name || word == "kubectl" || word == "crictl" || word == "ctr":
			return ""
		case word == "server" || word == "agent":
			return word
		}
	}
	return ""
}

// rancherStart works out the flags that k3s or RKE2 give their kubelet.
func rancherStart(h *host.Host, name string, c systemd.Command) (start, error) {
	variable := func(suffix string) string { return c.Env[strings.ToUpper(name)+"_"+suffix] }
	config := cmp.Or(variable("CONFIG_FILE"), last(flagValues(c.Argv, "config", "c")), path.Join("/etc/rancher", name, "config.yaml"))
	s := start{program: c.Argv[0], workDir: c.WorkDir, env: c.Env, needsAPI: rancherRole(name, c.Argv) == "agent"}
	if strings.Contains(config, "://") {
		return s, fmt.Errorf("%s fetches its settings from a URL", name)
	}
	config = absolute(c.WorkDir, config)
	files := rancherFiles(h, config)
	s.settings = append([]string{config + ".d"}, files...)
	argv, err := rancherFlags(h, files)
	if err != nil {
		return s, err
	}
	argv = append(argv, c.Argv...)

	dataDir := cmp.Or(last(flagValues(argv, "data-dir", "d")), variable("DATA_DIR"), path.Join("/var/lib/rancher", name))
	agent := path.Join(absolute(c.WorkDir, dataDir), "agent")
	node := cmp.Or(last(flagValues(argv, "node-name")), variable("NODE_NAME"))
	if slices.Contains(argv, "--with-node-id") || slices.Contains(argv, "--with-node-id=true") {
		id, _ := h.Read("/etc/rancher/node/id")
		node = cmp.Or(node, h.Hostname()) + "-" + strings.TrimSpace(string(id))
	}
	s.args = kubeletcfg.Args{"--kubeconfig=" + path.Join(agent, "kubelet.kubeconfig"), "--hostname-override=" + node}
	for _, arg := range flagValues(argv, "kubelet-arg") {
		s.extra = append(s.extra, "--"+strings.TrimLeft(arg, "-"))
	}
	if dir := path.Join(agent, "etc/kubelet.conf.d"); h.Exists(dir) {
		s = withManagedDir(s, dir, name)
	}
	s.args = append(s.args, s.extra...)
	return s, nil
}

// withManagedDir is for 1.32 and later, which do not pass config and config-dir on, but copy what they name.
func withManagedDir(s start, dir, name string) start {
	s.args, s.copies = append(s.args, "--config-dir="+dir), map[string]string{}
	s.generated = []string{path.Join(dir, "00-"+name+"-defaults.conf")}
	for flag, copied := range map[string]string{"config": "10-cli-config.conf", "config-dir": "20-cli-config-dir"} {
		s.generated = append(s.generated, path.Join(dir, copied))
		if original := s.extra.Value(flag); original != "" && !strings.HasPrefix(original, dir) {
			s.copies[path.Join(dir, copied)] = path.Clean(absolute(s.workDir, original))
		}
		s.extra = slices.DeleteFunc(s.extra, func(arg string) bool { return strings.HasPrefix(arg, "--"+flag+"=") })
	}
	return s
}

// rancherFiles returns the config file, and the YAML files in the directory beside it.
func rancherFiles(h *host.Host, config string) []string {
	files := []string{config}
	entries, _ := h.List(config + ".d")
	for _, e := range entries {
		if ext := strings.ToLower(path.Ext(e.Name())); !e.IsDir() && (ext == ".yaml" || ext == ".yml") {
			files = append(files, path.Join(config+".d", e.Name()))
		}
	}
	return files
}

// rancherFlags returns the files' settings as flags. A key replaces earlier values, unless it ends in +.
func rancherFlags(h *host.Host, files []string) ([]string, error) {
	var flags []string
	for _, file := range files {
		data, err := h.Read(file)
		if err != nil {
			return nil, err
		}
		docs, err := yamldoc.Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if len(docs) == 0 {
			continue
		}
		for _, e := range yamldoc.Entries(docs[0]) {
			key, appends := strings.CutSuffix(e.Key.Value, "+")
			if !appends {
				flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--"+key+"=") })
			}
			for _, value := range scalars(e.Value) {
				flags = append(flags, "--"+key+"="+value)
			}
		}
	}
	return flags, nil
}

// scalars returns a value, or the items of a list.
func scalars(node *yaml.Node) []string {
	var values []string
	for _, item := range append([]*yaml.Node{node}, cmp.Or(node.Alias, node).Content...) {
		if item = cmp.Or(item.Alias, item); item.Kind == yaml.ScalarNode && item.Tag != "!!null" {
			values = append(values, item.Value)
		}
	}
	return values
}
