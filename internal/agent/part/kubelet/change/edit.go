package change

import (
	"bytes"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// WholeFileHeader begins a file that the agent has written whole.
const WholeFileHeader = "# Written by kubelet-cpu-agent for the role "

const dropInHeader = "# Written by kubelet-cpu-agent from the node's CPU pools.\n"

// IsOwnFile reports whether a drop-in is one that the agent has made, with no need for a record.
func IsOwnFile(name string, data []byte) bool {
	return kubeletfacts.IsOwnDropIn(name) && bytes.HasPrefix(data, []byte(dropInHeader))
}

// Without returns a file's current content with an edit taken back, and
// others' later edits kept.
func Without(parser *kubeletfacts.Parser, edit state.File, current []byte) ([]byte, error) {
	switch {
	case host.Same(current, edit.After) || kubeletfacts.IsOwnDropIn(edit.Path) && edit.Before == nil && !isConfig(current):
		return edit.Before, nil
	case current == nil || edit.After == nil || host.Same(current, edit.Before) || host.Same(edit.After, edit.Before):
		return current, nil
	case bytes.HasPrefix(edit.After, []byte(WholeFileHeader)) && !bytes.HasPrefix(current, []byte(WholeFileHeader)):
		// Someone has written the file anew, and means even the values that match.
		return WithoutOwnKeys(edit, current, false)
	}
	blank := OrBlank(edit.Path, nil)
	undone, err := parser.Undo(OrBlank(edit.Path, edit.Before), edit.After, current)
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
	case kubeletfacts.IsOwnDropIn(name):
		return []byte(dropInHeader + kubeletcfg.Header)
	case IsJSON(name):
		return []byte("{\n  \"apiVersion\": \"kubelet.config.k8s.io/v1beta1\",\n  \"kind\": \"KubeletConfiguration\"\n}\n")
	}
	return []byte(kubeletcfg.Header)
}

// IsJSON reports whether a file is to hold JSON, by its name.
func IsJSON(name string) bool { return strings.EqualFold(path.Ext(name), ".json") }
