package kubelet

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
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
			var whole []byte
			whole, found = o.wholeFileFor(l, name)
			if whole == nil {
				return e, found
			}
			mine, err = o.replace(name, whole)
		} else {
			mine, err = o.setKeys(name, keys, l.Record.WholeFile)
		}
		// The keys reach their new file before they leave the old, in case kubelet starts in between.
		writes = slices.Insert(writes, 0, state.File{Path: name, Before: o.Kubelet.Files[name], After: mine.After})
		e.owned = []state.File{mine}
	}
	if err != nil {
		return e, append(found, o.cannotEdit(err)...)
	}
	e.writes = slices.DeleteFunc(writes, func(w state.File) bool { return host.Same(w.Before, w.After) })

	next, faults := o.Kubelet.Config, o.Kubelet.ConfigFaults
	if len(e.writes) > 0 {
		next, faults = o.Kubelet.After(e.writes)
	}
	found = append(found, faults...)
	if o.Stops(faults) {
		return e, found
	}
	found = append(found, o.checkLastWord(next, name, keys)...)
	// A file that already means the same is not written, however it is spelt.
	isHeld := !slices.ContainsFunc(keys, func(a kubeletcfg.Assignment) bool { return !o.Kubelet.Config.Holds(a) })
	isMoving := slices.ContainsFunc(o.record.Owned, func(f state.File) bool { return f.Path == o.Kubelet.MainFile && name != o.Kubelet.MainFile })
	if l != nil && isHeld && !isMoving && len(o.Kubelet.ConfigFaults.Errors()) <= len(faults.Errors()) && (next == o.Kubelet.Config || o.Kubelet.RuntimeOf(o.Kubelet.Config) == o.Kubelet.RuntimeOf(next)) {
		e.writes, e.owned = nil, o.record.Owned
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
	edits := o.record.Owned
	if keep == "" {
		edits = o.edits()
	}
	for _, old := range edits {
		if old.Path == keep {
			continue
		}
		current := o.Kubelet.Files[old.Path]
		after, err := change.Without(o.Kubelet.Parser, old, current)
		if after == nil && current != nil && old.Path == o.Kubelet.MainFile && (o.running != nil || o.Kubelet.HasRunPods()) {
			// The agent made the file, but kubelet cannot start without it.
			after, err = change.WithoutOwnKeys(old, current, o.hasSplit())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", old.Path, err)
		}
		writes = append(writes, state.File{Path: old.Path, Before: current, After: after})
	}
	return writes, nil
}

// edits returns all that a revert takes back: what is recorded, and any drop-in of the agent's whose record was lost.
func (o *Observed) edits() []state.File {
	edits := slices.Clone(o.record.Owned)
	for _, f := range o.Kubelet.DropIns {
		if _, isRecorded := o.ownedEdit(f.Path); !isRecorded && change.IsOwnFile(f.Path, f.Data) {
			edits = append(edits, state.File{Path: f.Path, After: f.Data})
		}
	}
	return edits
}

// checkForgotten names a main file that the agent has written whole, and whose earlier content it no longer has.
func (o *Observed) checkForgotten() finding.List {
	name := o.Kubelet.MainFile
	if _, isRecorded := o.ownedEdit(name); isRecorded || !bytes.HasPrefix(o.Kubelet.Files[name], []byte(change.WholeFileHeader)) {
		return nil
	}
	return finding.List{code.SourceLost.Warning("the agent wrote "+name+", and has lost its record of what that held before, so the file stays",
		"Put your own config there, and restart kubelet.")}
}

func (o *Observed) ownedEdit(name string) (state.File, bool) {
	if i := slices.IndexFunc(o.record.Owned, func(f state.File) bool { return f.Path == name }); i >= 0 {
		return o.record.Owned[i], true
	}
	return state.File{}, false
}

// replace returns a file as it would be without the agent, and with the content given.
func (o *Observed) replace(name string, content []byte) (state.File, error) {
	mine := state.File{Path: name, Before: o.Kubelet.Files[name], After: content}
	if old, isOwned := o.ownedEdit(name); isOwned {
		before, err := change.Without(o.Kubelet.Parser, old, o.Kubelet.Files[name])
		if err != nil {
			return mine, fmt.Errorf("%s: %w", name, err)
		}
		mine.Before = before
	} else if change.IsOwnFile(name, mine.Before) {
		// Its record was lost.
		mine.Before = nil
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
	current := o.Kubelet.Files[name]
	start := change.OrBlank(name, current)
	if old, isOwned := o.ownedEdit(name); isOwned && isWhole && o.running != nil {
		// The template is not at hand, but the file that it last gave is.
		start = old.After
	} else if isOwned && !isWhole && current != nil {
		// Undoing only the difference lets the other keys keep their place.
		redone, err := o.Kubelet.Parser.Edit(change.OrBlank(name, old.Before), keys)
		if err == nil && bytes.Equal(redone, old.After) && bytes.Equal(current, old.After) {
			mine.After = current
			return mine, nil
		} else if err == nil {
			start, err = o.Kubelet.Parser.Undo(redone, old.After, current)
		}
		if err != nil {
			start = change.OrBlank(name, mine.Before)
		}
	}
	mine.After, err = o.Kubelet.Parser.Edit(start, keys)
	if err != nil {
		return mine, fmt.Errorf("%s: %w", name, err)
	}
	return mine, nil
}

func (o *Observed) cannotEdit(err error) finding.List {
	// Where the file is at fault, loading it has found better words.
	if o.Stops(o.Kubelet.ConfigFaults) {
		return o.Kubelet.ConfigFaults.Errors()
	}
	return finding.List{code.EditUnsafe.Error(err.Error(), "Change the file by hand; the agent has not touched it.")}
}

// checkMainFile keeps a file that holds only CPU keys from standing in for one that is lost.
func (o *Observed) checkMainFile(l *layout.Layout) finding.List {
	switch {
	case o.Kubelet.MainFile == "" || o.Kubelet.Files[o.Kubelet.MainFile] != nil || l == nil || l.Role != "":
		return nil
	case o.running != nil || o.Kubelet.HasRunPods():
		return finding.List{code.ConfigMissing.Error("kubelet's config "+o.Kubelet.MainFile+" is missing, so kubelet would not start again",
			cmp.Or(o.Kubelet.Distribution.RestoreStep, "Put it back."))}
	}
	return finding.List{code.ConfigMissing.Warning("kubelet's config "+o.Kubelet.MainFile+" does not exist yet",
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
		if after, err := change.Without(o.Kubelet.Parser, e, o.Kubelet.Files[e.Path]); err == nil {
			writes = append(writes, state.File{Path: e.Path, Before: o.Kubelet.Files[e.Path], After: after})
		}
	}
	return writes
}

// without returns the config that kubelet would have with edits taken back.
func (o *Observed) without(edits []state.File) *kubeletcfg.Config {
	if len(edits) == 0 {
		return o.Kubelet.Config
	}
	c, _ := o.Kubelet.After(o.undoing(edits))
	return c
}
