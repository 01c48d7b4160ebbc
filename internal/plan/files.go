package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// DropInName sorts after the drop-ins of distributions.
const DropInName = "90-kubelet-cpu-agent.conf"

// sources returns what kubelet would read after the writes.
func (p *planner) sources(writes []state.File) kubeletcfg.Sources {
	k := p.in.Kubelet
	s := kubeletcfg.Sources{Version: k.Version, Args: k.Args, DropIns: slices.Clone(k.DropIns)}
	main := p.in.Files[k.MainFile]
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

// target returns the file that takes the agent's keys.
func (p *planner) target() string {
	k := p.in.Kubelet
	// On 1.28 a drop-in resets each field that it omits.
	minor := k.Version.Minor()
	usable := k.DropInDir != "" && (minor >= 29 || minor == 0 && !k.AlphaDropIns)
	if k.MainFile == "" || usable && !p.Applied.WholeFile {
		return path.Join(k.DropInDir, DropInName)
	}
	return k.MainFile
}

// editFiles settles Files, Owned and Next, and reports whether it could.
func (p *planner) editFiles() bool {
	k := p.in.Kubelet
	if k.MainFile == "" && k.DropInDir == "" || p.Findings.Errors().Has("file-unreadable") {
		// Observing has said why.
		return false
	}
	var target string
	var want []kubeletcfg.Assignment
	if p.in.Purpose != Revert {
		target, want = p.target(), p.assignments()
	}
	var writes, owned []state.File
	// What the agent wrote for another layout or mode is taken back.
	for _, old := range p.in.State.Owned {
		if current := p.in.Files[old.Path]; old.Path != target {
			after, err := WithoutEdit(old, current)
			if after == nil && current != nil && old.Path == k.MainFile && (k.Running != nil || p.in.hasRunPods()) {
				// The agent made the file, but kubelet cannot start without it.
				after, err = withoutCPUKeys(old, current)
			}
			if err != nil {
				return p.cannotEdit(old.Path, err)
			}
			writes = append(writes, state.File{Path: old.Path, Before: current, After: after})
		}
	}
	if target != "" {
		mine, ok := p.editTarget(target, want)
		if !ok {
			return false
		}
		writes, owned = append(writes, state.File{Path: target, Before: p.in.Files[target], After: mine.After}), []state.File{mine}
	}
	writes = slices.DeleteFunc(writes, func(w state.File) bool { return host.Same(w.Before, w.After) })

	next, found := p.Current, p.currentFindings
	if len(writes) > 0 {
		next, found = kubeletcfg.Load(p.sources(writes))
	}
	p.Next = next
	if !p.add(found...) && len(slices.DeleteFunc(found.Errors(), p.isOverridden)) > 0 {
		p.Files = writes
		return false
	}
	p.checkOverrides(want)
	// A file that already means the same is not written, however it is spelt.
	if target == "" || len(p.currentFindings.Errors()) > len(found.Errors()) || p.runtime(p.Current) != p.runtime(next) ||
		slices.ContainsFunc(want, func(a kubeletcfg.Assignment) bool { return !p.Current.Holds(a) }) {
		p.Files, p.Owned = writes, owned
	}
	if was := p.in.State.Applied; was != nil && was.Revision == p.Revision() && len(p.Files) > 0 {
		p.Repair = slices.ContainsFunc(p.in.State.Owned, func(f state.File) bool { return !host.Same(f.After, p.in.Files[f.Path]) })
	}
	return p.checkMainFile()
}

func (p *planner) isOverridden(f finding.Finding) bool {
	return slices.Contains(p.in.Config.Override, f.Code)
}

// editTarget returns the target as it would be without the agent, and as it is
// to be.
func (p *planner) editTarget(target string, want []kubeletcfg.Assignment) (state.File, bool) {
	current := p.in.Files[target]
	mine := state.File{Path: target, Before: current}
	start := orBlank(target, current)
	if i := slices.IndexFunc(p.in.State.Owned, func(f state.File) bool { return f.Path == target }); i >= 0 {
		old := p.in.State.Owned[i]
		var err error
		if mine.Before, err = WithoutEdit(old, current); err != nil {
			return mine, p.cannotEdit(target, err)
		}
		if !p.Applied.WholeFile && current != nil {
			// Take back only the keys that are no longer wanted, so that the
			// others keep their place.
			redone, err := kubeletcfg.Edit(orBlank(target, old.Before), want...)
			if err == nil {
				start, err = kubeletcfg.Undo(redone, old.After, current)
			}
			if err != nil {
				start = orBlank(target, mine.Before)
			}
		}
	}
	if p.Applied.WholeFile && !p.Holding {
		ok := p.render(target, want)
		mine.After = p.Rendered
		return mine, ok
	}
	var err error
	if mine.After, err = kubeletcfg.Edit(start, want...); err != nil {
		return mine, p.cannotEdit(target, err)
	}
	return mine, true
}

func (p *planner) cannotEdit(name string, err error) bool {
	// Where the file is at fault, loading it has found better words.
	if faults := p.currentFindings.Errors(); len(faults) > 0 {
		return p.add(faults...)
	}
	return p.add(finding.Error("edit-unsafe", name+": "+err.Error(), "Change the file by hand; the agent has not touched it."))
}

// checkMainFile keeps a file that holds only CPU keys from standing in for one
// that is lost.
func (p *planner) checkMainFile() bool {
	k := p.in.Kubelet
	if k.MainFile == "" || p.in.Files[k.MainFile] != nil || p.Rendered != nil || p.in.Purpose == Revert {
		return true
	}
	if k.Running != nil || p.in.hasRunPods() {
		p.Files = nil
		return p.add(finding.Error("config-missing", "kubelet's config "+k.MainFile+" is missing, so kubelet would not start again",
			"Put it back, as with: kubeadm upgrade node phase kubelet-config."))
	}
	return p.add(finding.Warning("config-missing", "kubelet's config "+k.MainFile+" does not exist yet",
		"Pass --kubelet-config if it lies elsewhere. When an installer writes it, run puts the CPU keys back."))
}

// checkOverrides finds what would have the last word over the agent's keys.
func (p *planner) checkOverrides(want []kubeletcfg.Assignment) {
	for _, a := range want {
		switch s := p.Next.Get(a.Key); {
		case p.Next.Holds(a):
		case s.FromFlag():
			p.add(finding.Error("flag-overrides",
				fmt.Sprintf("%s overrides %s in every config file", p.describe(s), a.Key),
				"Move the flag's values into kubelet's config file, remove the flag, and restart kubelet."))
		default:
			p.add(finding.Error("drop-in-overrides",
				fmt.Sprintf("%s is read after %s and overrides %s", cmp.Or(s.Origin, "a drop-in that holds a null"), p.target(), a.Key),
				"Remove the key from that drop-in."))
		}
	}
}

// describe names the file or the flag that a setting comes from.
func (p *planner) describe(s kubeletcfg.Setting) string {
	if !s.FromFlag() {
		return s.Origin
	}
	if file := p.in.Kubelet.FlagFile(s.Origin); file != "" {
		return fmt.Sprintf("kubelet's flag %s, set in %s,", s.Origin, file)
	}
	return "kubelet's flag " + s.Origin
}
