package kubeletfacts

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// readFiles returns the names of the files and directories that kubelet reads.
func (k *Kubelet) readFiles() (inputs []string, found finding.List) {
	h := k.in.Host
	note := func(err error) {
		if err != nil {
			found = append(found, unreadable(err))
		}
	}
	k.Files = map[string][]byte{}
	if k.DropInDir != "" {
		files, dirs, err := distro.DropIns(h, k.DropInDir)
		note(err)
		k.DropIns, inputs = files, dirs
		for _, dir := range dirs {
			k.Watch = append(k.Watch, dir+"/")
		}
		for _, f := range files {
			k.Files[f.Path], inputs = f.Data, append(inputs, f.Path)
		}
	}
	var names []string
	if k.MainFile != "" {
		names, inputs = append(names, k.MainFile), append(inputs, k.MainFile)
	}
	for _, name := range slices.Compact(append(names, k.in.Edited...)) {
		data, err := h.ReadInput(name)
		note(err)
		k.Files[name], k.Watch = data, append(k.Watch, name)
	}
	k.MemoryState, k.MemoryStateFaults = k.readCheckpoint("memory_manager_state")
	var unread finding.List
	k.CPUState, unread = k.readCheckpoint("cpu_manager_state")
	return inputs, append(found, unread...)
}

func (k *Kubelet) readCheckpoint(name string) (kubeletcfg.File, finding.List) {
	name = path.Join(k.RootDir(), name)
	data, err := k.in.Host.Read(name)
	file := kubeletcfg.File{Path: name, Data: data}
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, fs.ErrPermission) && k.in.ReadOnly:
		// Kubelet keeps it for root, and anyone may plan.
		return file, code.AsWarnings(unreadable(err))
	}
	return file, finding.List{unreadable(err)}
}

func unreadable(err error) finding.Finding {
	return host.ReadFailed(err, code.FileUnreadable, "Run the agent as root, and check the file.")
}

// Sources returns what kubelet would read after the writes.
func (k *Kubelet) Sources(writes []state.File) kubeletcfg.Sources {
	s := kubeletcfg.Sources{Version: k.Version, Args: k.Args, DropIns: slices.Clone(k.DropIns)}
	main := k.Files[k.MainFile]
	for _, w := range writes {
		s.DropIns = slices.DeleteFunc(s.DropIns, func(f kubeletcfg.File) bool { return f.Path == w.Path })
		if w.Path == k.MainFile {
			main = w.After
		} else if w.After != nil && path.Dir(w.Path) == k.DropInDir {
			s.DropIns = append(s.DropIns, kubeletcfg.File{Path: w.Path, Data: w.After})
		}
	}
	if main != nil {
		s.Main = &kubeletcfg.File{Path: k.MainFile, Data: main}
	}
	return s
}

// After returns the config that kubelet would load after the writes, and its faults.
func (k *Kubelet) After(writes []state.File) (*kubeletcfg.Config, finding.List) {
	return k.Parser.Load(k.Sources(writes))
}
