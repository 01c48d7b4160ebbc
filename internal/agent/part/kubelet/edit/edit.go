// Package edit takes the agent's edits of kubelet's files back, around what others
// have changed since.
package edit

import (
	"bytes"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// DropInName sorts after the numbered drop-ins of distributions, and LateDropInName after the others too.
const (
	DropInName     = "90-kubelet-cpu-agent.conf"
	LateDropInName = "zz-kubelet-cpu-agent.conf"
)

// IsDropIn reports whether a file is the agent's own drop-in.
func IsDropIn(name string) bool {
	return path.Base(name) == DropInName || path.Base(name) == LateDropInName
}

// WholeFileHeader begins a file that the agent has written whole.
const WholeFileHeader = "# Written by kubelet-cpu-agent for the role "

// Without returns a file's current content with an edit taken back, and
// others' later edits kept.
func Without(edit state.File, current []byte) ([]byte, error) {
	switch {
	case host.Same(current, edit.After) || IsDropIn(edit.Path) && edit.Before == nil && !isConfig(current):
		return edit.Before, nil
	case current == nil || edit.After == nil || host.Same(current, edit.Before) || host.Same(edit.After, edit.Before):
		return current, nil
	case bytes.HasPrefix(edit.After, []byte(WholeFileHeader)) && !bytes.HasPrefix(current, []byte(WholeFileHeader)):
		// Someone has written the file anew, and means even the values that match.
		return WithoutOwnKeys(edit, current, false)
	}
	blank := OrBlank(edit.Path, nil)
	undone, err := kubeletcfg.Undo(OrBlank(edit.Path, edit.Before), edit.After, current)
	if edit.Before == nil && bytes.Equal(undone, blank) {
		return nil, nil
	}
	return undone, err
}

// WithoutOwnKeys takes back only that part of an edit which reserves CPUs, or splits memory.
func WithoutOwnKeys(edit state.File, current []byte, splitsMemory bool) ([]byte, error) {
	written, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: edit.After}})
	own := []kubeletcfg.Key{
		kubeletcfg.SystemReservedCPU, kubeletcfg.KubeReservedCPU, kubeletcfg.ReservedSystemCPUs,
		kubeletcfg.CPUManagerPolicy, kubeletcfg.StrictCPUReservation,
	}
	// The Static memory manager does not start without its reservation.
	if splitsMemory && !written.HasStaticMemory() {
		own = append(own, kubeletcfg.SystemReservedMemory)
	}
	var keys []kubeletcfg.Assignment
	for _, key := range own {
		if value := written.Get(key).Value; value != "" {
			keys = append(keys, kubeletcfg.Assignment{Key: key, Value: value})
		}
	}
	before := OrBlank(edit.Path, edit.Before)
	after, err := kubeletcfg.Edit(before, keys...)
	if err != nil {
		return nil, err
	}
	return kubeletcfg.Undo(before, after, current)
}

func isConfig(data []byte) bool {
	_, found := kubeletcfg.Load(kubeletcfg.Sources{DropIns: []kubeletcfg.File{{Data: data}}})
	return !code.DropInInvalid.IsIn(found)
}

// OrBlank returns data, or else a config that sets nothing.
func OrBlank(name string, data []byte) []byte {
	switch {
	case data != nil:
		return data
	case IsDropIn(name):
		return []byte("# Written by kubelet-cpu-agent from the node's CPU pools.\n" + kubeletcfg.Header)
	case IsJSON(name):
		return []byte("{\n  \"apiVersion\": \"kubelet.config.k8s.io/v1beta1\",\n  \"kind\": \"KubeletConfiguration\"\n}\n")
	}
	return []byte(kubeletcfg.Header)
}

// IsJSON reports whether a file is to hold JSON, by its name.
func IsJSON(name string) bool { return strings.EqualFold(path.Ext(name), ".json") }
