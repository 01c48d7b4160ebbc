package v1

import (
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// changeID is how a side file names the journal that it belongs to. It is "" if there is no journal.
func (m *migration) changeID() string {
	j := m.Parts.Kubelet.Journal
	if j == nil {
		return ""
	}
	if restart, _ := decode[*struct{ Old running }](j.Restart); restart != nil {
		return restart.Old.ID + " " + j.Attempt
	}
	return j.Attempt
}

func (m *migration) isOfJournal(change string) bool { return change != "" && change == m.changeID() }

func (m *migration) isRestarting() bool {
	j := m.Parts.Kubelet.Journal
	return j != nil && j.Restart != nil
}

func (m *migration) mergePods(data []byte) error {
	stored, err := decode[struct {
		Change  string
		Running raw
	}](data)
	if err == nil && m.isOfJournal(stored.Change) {
		m.Parts.Kubelet.Journal.Pods = stored.Running
	}
	return err
}

func (m *migration) mergeLimits(data []byte) error {
	stored, err := decode[struct {
		Change string
		Limits raw
	}](data)
	switch j := m.Parts.Kubelet.Journal; {
	case err != nil || j == nil:
	case m.isUnusable:
		// No use can be measured against this one, so a rollback waits as long as kubelet works.
		j.Limits = raw(`[{"who": "pods"}]`)
	case m.isOfJournal(stored.Change):
		j.Limits = stored.Limits
	default:
		j.Limits = nil
	}
	return err
}

func (m *migration) mergeMemory(data []byte) error {
	stored, err := decode[struct {
		Splits  map[string]*ram.Split
		Kubelet *struct {
			ID string
			kubeletMemory
		}
		Change *struct {
			Change     string
			New        *kubeletMemory
			Checkpoint *file
		}
	}](data)
	if err != nil {
		return err
	}
	k := &m.Parts.Kubelet
	for l, owned := range m.layouts() {
		l.Memory = stored.Splits[l.Revision]
		l.MemoryIsLost = data == nil && splitsMemory(l, owned)
	}
	if seen := stored.Kubelet; seen != nil && k.Running != nil && seen.ID == k.Running.ID {
		k.Running.Memory = &seen.kubeletMemory
	}
	switch j := k.Journal; {
	case stored.Change != nil && m.isOfJournal(stored.Change.Change):
		j.Memory, j.MemoryCheckpoint = stored.Change.New, stored.Change.Checkpoint
	case j != nil && (m.isUnusable || m.Applied.hasLostMemory() || j.Applied.hasLostMemory()) && changesKey(j.Files, kubeletcfg.SystemReservedMemory):
		undoUnverifiable(j)
	}
	return nil
}

func (a *applied) hasLostMemory() bool { return a != nil && a.MemoryIsLost }

// splitsMemory tells from the agent's edits whether a layout has a split. In a whole file the key may be
// the template's, but the agent never takes a key out of that without the template at hand.
func splitsMemory(l *applied, owned []file) bool {
	return !l.WholeFile && changesKey(owned, kubeletcfg.SystemReservedMemory)
}

// undoUnverifiable has a change of memory rolled back, as nothing says what it was to reach.
func undoUnverifiable(j *journal) {
	if j.Undoing == nil {
		j.Undoing = &failure{Revision: j.Revision, Attempt: j.Attempt, Cause: "its record in memory.json is lost, so it cannot be verified"}
	}
	if changesKey(j.Files, kubeletcfg.ReservedMemory) {
		// The old kubelet would refuse the one that the new kubelet has written.
		j.MemoryCheckpoint = &file{Path: "memory_manager_state"}
	}
}

func changesKey(files []file, key kubeletcfg.Key) bool {
	return slices.ContainsFunc(files, func(f file) bool { return load(f.Before).Get(key).Value != load(f.After).Get(key).Value })
}

func load(data []byte) *kubeletcfg.Config {
	c, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: data}})
	return c
}

// layouts returns each layout that the state names, with the files that carry it.
func (m *migration) layouts() map[*applied][]file {
	k := m.Parts.Kubelet
	all := map[*applied][]file{m.Applied: k.Owned}
	ways := []*unverified{k.Unverified}
	if j := k.Journal; j != nil {
		all[j.Applied], ways = j.Owned, append(ways, j.Unverified)
	}
	for _, u := range ways {
		if u != nil {
			all[u.Applied] = u.Owned
		}
	}
	delete(all, nil)
	return all
}

// completeLayouts adds what format 1 had only in a layout's revision, which is a hash.
// A layout that the settings still ask for is then not new, and keeps that revision.
func (m *migration) completeLayouts() {
	var on []string
	for _, name := range []string{"pods", "host"} {
		record := map[string]raw{"pods": m.Parts.PodsFence, "host": m.Parts.HostFence}[name]
		if fence, _ := decode[*struct{ IsLifting bool }](record); fence != nil && !fence.IsLifting {
			on = append(on, name)
		}
	}
	if m.Parts.IRQFence.CPUs != "" {
		on = append(on, "irq")
	}
	for l, owned := range m.layouts() {
		l.Fences = strings.Join(on, ",")
		if l.WholeFile && len(owned) > 0 {
			l.Template = load(owned[0].After).TemplateDigest(l.Reserve == "strict", l.Memory != nil)
		}
	}
}
