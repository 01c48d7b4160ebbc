package nova

import (
	"bytes"
	"fmt"
	"path"
	"regexp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const header = "# Written by kubelet-cpu-agent from the node's CPU pools.\n"

var (
	// Nova refuses to start with one of these beside the two sets.
	rivalKeys = regexp.MustCompile(`(?m)^(vcpu_pin_set|reserved_host_cpus)[ \t]*[=:][ \t]*["']?(?:[1-9^]|0[-,])`)
	ownKeys   = regexp.MustCompile(`(?m)^(cpu_dedicated_set|cpu_shared_set)[ \t]*[=:]`)
)

// render returns the file that gives Nova the sets, or nil if they are empty.
func render(s sets) []byte {
	if s.all().IsEmpty() {
		return nil
	}
	// An empty value is written too, to beat one in nova.conf that could overlap.
	text := fmt.Appendf(nil, "%s[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", header, s.dedicated, s.shared)
	return bytes.ReplaceAll(text, []byte(" \n"), []byte("\n"))
}

// fileIsForeign reports a file that someone else has written, or has made their own.
func (o *Observed) fileIsForeign() bool {
	return o.file != nil && !bytes.HasPrefix(o.file, []byte(header))
}

// fileHasDrifted reports that the file which the agent wrote no longer has the offered sets.
func (o *Observed) fileHasDrifted() bool {
	return o.fileName != "" && o.fileName == o.was.File && !host.Same(o.file, render(o.offered))
}

// writes returns the write that puts the sets into the file, if one is needed.
func (o *Observed) writes(s sets) []state.File {
	if after := render(s); o.fileName != "" && !host.Same(o.file, after) {
		return []state.File{{Path: o.fileName, Before: o.file, After: after}}
	}
	return nil
}

// readNeighbours reads nova.conf and the other files of the nova.conf.d that holds name.
func readNeighbours(h *host.Host, name string) []kubeletcfg.File {
	dir := path.Dir(name)
	names := []string{path.Join(path.Dir(dir), "nova.conf"), path.Join(path.Dir(dir), "nova-compute.conf")}
	entries, _ := h.List(dir)
	for _, e := range entries {
		if other := path.Join(dir, e.Name()); other != name && path.Ext(other) == ".conf" {
			names = append(names, other)
		}
	}
	var files []kubeletcfg.File
	for _, other := range names {
		if data, _ := h.Read(other); data != nil {
			files = append(files, kubeletcfg.File{Path: other, Data: data})
		}
	}
	return files
}

func conflict(message, remedy string) finding.Finding {
	return finding.Error("nova-conflict", message, remedy)
}

// checkFile finds why the agent may not write the file at all.
func (o *Observed) checkFile() finding.List {
	switch {
	case o.was.File != "" && o.was.File != o.fileName:
		return finding.List{conflict("the agent wrote Nova's sets to "+o.was.File+", and novaConfig no longer names that file", "Keep the name, or run revert first.")}
	case o.unreadable != nil:
		return finding.List{finding.Error("file-unreadable", o.unreadable.Error(), "Run the agent as root, and check the file.")}
	case o.fileIsForeign():
		return finding.List{conflict(o.fileName+" exists and is not the agent's", "Give novaConfig a name that is free.")}
	}
	return nil
}

// checkNeighbours finds what would stop Nova beside the sets, or override them.
func (o *Observed) checkNeighbours() finding.List {
	var found finding.List
	for _, other := range o.neighbours {
		if key := rivalKeys.FindSubmatch(other.Data); key != nil {
			found = append(found, conflict(fmt.Sprintf("%s sets %s, and Nova does not start with that beside its CPU sets", other.Path, key[1]), "Remove the key."))
		}
		if key := ownKeys.FindSubmatch(other.Data); key != nil && path.Dir(other.Path) == path.Dir(o.fileName) && other.Path > o.fileName {
			found = append(found, conflict(fmt.Sprintf("%s is read after %s and overrides %s", other.Path, o.fileName, key[1]), "Remove the key."))
		}
	}
	return found
}
