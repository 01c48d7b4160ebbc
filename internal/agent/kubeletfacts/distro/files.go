package distro

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// maxDropIns also bounds the depth of the walk, since directories count.
const maxDropIns = 256

// DropIns returns the files that kubelet reads from its --config-dir, and the
// directories that hold them. Like kubelet, it takes dot files and
// subdirectories, and follows links to files only.
func DropIns(h *host.Host, dir string) (files []kubeletcfg.File, dirs []string, err error) {
	total := 0
	for dirs = []string{dir}; len(dirs) > total; total++ {
		entries, err := h.List(dirs[total])
		if err != nil {
			return nil, dirs, err
		}
		for _, e := range entries {
			name := path.Join(dirs[total], e.Name())
			if e.IsDir() {
				dirs = append(dirs, name)
			} else if strings.HasSuffix(name, ".conf") {
				data, err := h.ReadInput(name)
				if err != nil {
					return nil, dirs, err
				}
				// A dangling link stops kubelet as an empty file does.
				if data != nil || e.Type() == fs.ModeSymlink {
					files = append(files, kubeletcfg.File{Path: name, Data: append([]byte{}, data...)})
				}
			}
			if len(files)+len(dirs) > maxDropIns || size(files) > 2*yamldoc.MaxSize {
				return nil, dirs, fmt.Errorf("%s is past the limit of %d drop-ins and %d KiB in all", dir, maxDropIns, 2*yamldoc.MaxSize>>10)
			}
		}
	}
	return files, dirs, nil
}

func size(files []kubeletcfg.File) int {
	total := 0
	for _, f := range files {
		total += len(f.Data)
	}
	return total
}

// StaticPods returns the pods of a manifest file or directory. Like kubelet, it
// passes over dot files and what it cannot parse.
func StaticPods(h *host.Host, name string) []corev1.Pod {
	files := []string{name}
	entries, _ := h.List(name)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), ".") {
			files = append(files, path.Join(name, e.Name()))
		}
	}
	var pods []corev1.Pod
	for _, file := range files {
		data, _ := h.Read(file)
		var pod corev1.Pod
		if err := parsePod(data, &pod); err == nil && pod.Kind == "Pod" {
			pods = append(pods, pod)
		}
	}
	return pods
}

func parsePod(data []byte, pod *corev1.Pod) error {
	if _, err := yamldoc.Parse(data); err != nil {
		return err
	}
	text := yamldoc.ToUTF8(data)
	if json.Valid(text) {
		if err := quantity.CheckJSON[corev1.Pod](text); err != nil {
			return err
		}
		return json.Unmarshal(text, pod)
	}
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil {
		return err
	}
	if err := quantity.CheckJSON[corev1.Pod](asJSON); err != nil {
		return err
	}
	// Unlike asJSON, this takes a number where the pod has a string.
	return yaml.Unmarshal(text, pod)
}
