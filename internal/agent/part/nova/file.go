package nova

import (
	"bytes"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// render returns the file that gives Nova the sets, or nil if they are empty.
func render(s sets) []byte {
	if s.isEmpty() {
		return nil
	}
	// An empty value is written too, to beat one in nova.conf that could overlap.
	text := fmt.Appendf(nil, "%s[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", novaconf.Header, s.dedicated, s.shared)
	return append(bytes.ReplaceAll(text, []byte(" \n"), []byte("\n")), s.memory.Conf()...)
}

// fileIsForeign reports a file that someone else has written, or has made their own.
func (o *Observed) fileIsForeign() bool {
	return o.file != nil && !bytes.HasPrefix(o.file, []byte(novaconf.Header))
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

func conflict(message, remedy string) finding.Finding {
	return code.NovaConflict.Error(message, remedy)
}

// checkFile finds why the agent may not write the file at all.
func (o *Observed) checkFile() finding.List {
	switch {
	case o.was.File != "" && o.was.File != o.fileName:
		return finding.List{conflict("the agent wrote Nova's sets to "+o.was.File+", and novaConfig no longer names that file", "Keep the name, or run revert first.")}
	case o.unreadable != nil:
		return finding.List{code.FileUnreadable.Error(o.unreadable.Error(), "Run the agent as root, and check the file.")}
	case o.fileIsForeign():
		return finding.List{conflict(o.fileName+" exists and is not the agent's", "Give novaConfig a name that is free.")}
	}
	return nil
}
