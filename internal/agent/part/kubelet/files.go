package kubelet

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/edit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// fileEdit is the writes that give kubelet's files a layout's keys.
type fileEdit struct {
	// writes are the files to write, and owned is the state's list afterwards.
	writes, owned []state.File
	// next is kubelet's config after the writes, and nil if they must not be made.
	next *kubeletcfg.Config
	// template is the digest of the whole file that was rendered, or "".
	template string
}

// sources returns what kubelet would read after the writes.
func (o *Observed) sources(writes []state.File) kubeletcfg.Sources {
	s := kubeletcfg.Sources{Version: o.version, Args: o.Kubelet.Args, DropIns: slices.Clone(o.dropIns)}
	main := o.files[o.mainFile]
	for _, w := range writes {
		s.DropIns = slices.DeleteFunc(s.DropIns, func(f kubeletcfg.File) bool { return f.Path == w.Path })
		if w.Path == o.mainFile {
			main = w.After
		} else if w.After != nil && path.Dir(w.Path) == o.dropInDir {
			s.DropIns = append(s.DropIns, kubeletcfg.File{Path: w.Path, Data: w.After})
		}
	}
	if main != nil {
		s.Main = &kubeletcfg.File{Path: o.mainFile, Data: main}
	}
	return s
}

// editFiles returns the writes for a layout, or for nil those that take the agent's keys away.
func (o *Observed) editFiles(l *layout.Layout) (fileEdit, finding.List) {
	if owned := o.checkOwner(l); len(owned) > 0 {
		return fileEdit{}, owned
	}
	var e fileEdit
	var name string
	var keys []kubeletcfg.Assignment
	var found finding.List
	if l != nil {
		name, keys = o.fileFor(l), o.assignments(l)
	}
	writes, err := o.releaseOthers(name)
	if err == nil && l != nil {
		var mine state.File
		if l.Role != "" {
			whole, faults := o.wholeFileFor(l, name)
			found = faults
			if whole.data == nil {
				return e, found
			}
			e.template = whole.digest
			mine, err = o.replace(name, whole.data)
		} else {
			mine, err = o.setKeys(name, keys, l.Record.WholeFile)
		}
		// The keys reach their new file before they leave the old, in case kubelet starts in between.
		writes = slices.Insert(writes, 0, state.File{Path: name, Before: o.files[name], After: mine.After})
		e.owned = []state.File{mine}
	}
	if err != nil {
		return e, append(found, o.cannotEdit(err)...)
	}
	e.writes = slices.DeleteFunc(writes, func(w state.File) bool { return host.Same(w.Before, w.After) })

	next, faults := o.current, o.currentFaults
	if len(e.writes) > 0 {
		next, faults = o.parser.load(o.sources(e.writes))
	}
	found = append(found, faults...)
	if o.stops(faults) {
		return e, found
	}
	found = append(found, o.checkLastWord(next, name, keys)...)
	// A file that already means the same is not written, however it is spelt.
	isHeld := !slices.ContainsFunc(keys, func(a kubeletcfg.Assignment) bool { return !o.current.Holds(a) })
	isMoving := slices.ContainsFunc(o.State.Owned, func(f state.File) bool { return f.Path == o.mainFile && name != o.mainFile })
	if l != nil && isHeld && !isMoving && len(o.currentFaults.Errors()) <= len(faults.Errors()) && (next == o.current || o.runtime(o.current) == o.runtime(next)) {
		e.writes, e.owned = nil, o.State.Owned
	}
	missing := o.checkMainFile(l)
	if code.Stops(missing...) {
		return fileEdit{}, append(found, missing...)
	}
	e.next = next
	return e, append(found, missing...)
}

// releaseOthers takes back what the agent wrote into any file but one, as for another layout or mode.
func (o *Observed) releaseOthers(keep string) ([]state.File, error) {
	var writes []state.File
	for _, old := range o.State.Owned {
		if old.Path == keep {
			continue
		}
		current := o.files[old.Path]
		after, err := edit.Without(old, current)
		if after == nil && current != nil && old.Path == o.mainFile && (o.running != nil || o.hasRunPods()) {
			// The agent made the file, but kubelet cannot start without it.
			after, err = edit.WithoutOwnKeys(old, current, o.lastSplit() != nil)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", old.Path, err)
		}
		writes = append(writes, state.File{Path: old.Path, Before: current, After: after})
	}
	return writes, nil
}

func (o *Observed) ownedEdit(name string) (state.File, bool) {
	if i := slices.IndexFunc(o.State.Owned, func(f state.File) bool { return f.Path == name }); i >= 0 {
		return o.State.Owned[i], true
	}
	return state.File{}, false
}

// replace returns a file as it would be without the agent, and with the content given.
func (o *Observed) replace(name string, content []byte) (state.File, error) {
	mine := state.File{Path: name, Before: o.files[name], After: content}
	if old, isOwned := o.ownedEdit(name); isOwned {
		before, err := edit.Without(old, o.files[name])
		if err != nil {
			return mine, fmt.Errorf("%s: %w", name, err)
		}
		mine.Before = before
	}
	return mine, nil
}

// setKeys is replace with the file's present content and the keys. It takes back the
// agent's earlier keys that are no longer wanted, unless the whole file is the agent's.
func (o *Observed) setKeys(name string, keys []kubeletcfg.Assignment, isWhole bool) (state.File, error) {
	mine, err := o.replace(name, nil)
	if err != nil {
		return mine, err
	}
	current := o.files[name]
	start := edit.OrBlank(name, current)
	if old, isOwned := o.ownedEdit(name); isOwned && isWhole && o.running != nil {
		// The template is not at hand, but the file that it last gave is.
		start = old.After
	} else if isOwned && !isWhole && current != nil {
		// Undoing only the difference lets the other keys keep their place.
		redone, err := o.parser.edit(edit.OrBlank(name, old.Before), keys)
		if err == nil && bytes.Equal(redone, old.After) && bytes.Equal(current, old.After) {
			mine.After = current
			return mine, nil
		} else if err == nil {
			start, err = o.parser.undo(redone, old.After, current)
		}
		if err != nil {
			start = edit.OrBlank(name, mine.Before)
		}
	}
	mine.After, err = o.parser.edit(start, keys)
	if err != nil {
		return mine, fmt.Errorf("%s: %w", name, err)
	}
	return mine, nil
}

func (o *Observed) cannotEdit(err error) finding.List {
	// Where the file is at fault, loading it has found better words.
	if o.stops(o.currentFaults) {
		return o.currentFaults.Errors()
	}
	return finding.List{code.EditUnsafe.Error(err.Error(), "Change the file by hand; the agent has not touched it.")}
}

// checkMainFile keeps a file that holds only CPU keys from standing in for one that is lost.
func (o *Observed) checkMainFile(l *layout.Layout) finding.List {
	switch {
	case o.mainFile == "" || o.files[o.mainFile] != nil || l == nil || l.Role != "":
		return nil
	case o.running != nil || o.hasRunPods():
		return finding.List{code.ConfigMissing.Error("kubelet's config "+o.mainFile+" is missing, so kubelet would not start again",
			cmp.Or(o.Kubelet.Distribution.RestoreStep, "Put it back."))}
	}
	return finding.List{code.ConfigMissing.Warning("kubelet's config "+o.mainFile+" does not exist yet",
		"If it lies elsewhere, name it in the setting kubeletConfig. When an installer writes it, the daemon adds the CPU keys.")}
}

// checkLastWord finds what would override the keys that the agent writes into a file.
func (o *Observed) checkLastWord(next *kubeletcfg.Config, name string, keys []kubeletcfg.Assignment) finding.List {
	var found finding.List
	for _, a := range keys {
		switch s := next.Get(a.Key); {
		case next.Holds(a):
		case s.FromFlag():
			found = append(found, code.FlagOverrides.Error(
				fmt.Sprintf("%s overrides %s in every config file", o.origin(s), a.Key),
				cmp.Or(o.Kubelet.Distribution.FlagStep, "Move the flag's values into kubelet's config file, remove the flag, and restart kubelet.")))
		default:
			found = append(found, code.DropInOverrides.Error(
				fmt.Sprintf("%s is read after %s and overrides %s", cmp.Or(s.Origin, "a drop-in that holds a null"), name, a.Key),
				"Remove the key from that drop-in."))
		}
	}
	return found
}

// origin names the file or the flag that a setting comes from.
func (o *Observed) origin(s kubeletcfg.Setting) string {
	if !s.FromFlag() {
		return s.Origin
	}
	return o.Kubelet.DescribeFlag(s.Origin)
}

// undoing returns the writes that take edits back from the files as they are now.
func (o *Observed) undoing(edits []state.File) []state.File {
	var writes []state.File
	for _, e := range edits {
		if after, err := edit.Without(e, o.files[e.Path]); err == nil {
			writes = append(writes, state.File{Path: e.Path, Before: o.files[e.Path], After: after})
		}
	}
	return writes
}

// without returns the config that kubelet would have with edits taken back.
func (o *Observed) without(edits []state.File) *kubeletcfg.Config {
	if len(edits) == 0 {
		return o.current
	}
	c, _ := o.parser.load(o.sources(o.undoing(edits)))
	return c
}
