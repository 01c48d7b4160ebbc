package plan

import (
	"bytes"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// WithoutEdit returns a file's current content with an edit taken back, and
// others' later edits kept.
func WithoutEdit(edit state.File, current []byte) ([]byte, error) {
	switch {
	case host.Same(current, edit.After) || path.Base(edit.Path) == DropInName && edit.Before == nil && !isConfig(current):
		return edit.Before, nil
	case current == nil || edit.After == nil || host.Same(current, edit.Before) || host.Same(edit.After, edit.Before):
		return current, nil
	case bytes.HasPrefix(edit.After, []byte(wholeFileHeader)) && !bytes.HasPrefix(current, []byte(wholeFileHeader)):
		// Someone has written the file anew, and means even the values that match.
		return withoutCPUKeys(edit, current)
	}
	blank := orBlank(edit.Path, nil)
	undone, err := kubeletcfg.Undo(orBlank(edit.Path, edit.Before), edit.After, current)
	if edit.Before == nil && bytes.Equal(undone, blank) {
		return nil, nil
	}
	return undone, err
}

// withoutCPUKeys takes back only that part of an edit which reserves CPUs.
func withoutCPUKeys(edit state.File, current []byte) ([]byte, error) {
	written, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: edit.After}})
	var keys []kubeletcfg.Assignment
	for _, key := range []kubeletcfg.Key{
		kubeletcfg.SystemReservedCPU, kubeletcfg.KubeReservedCPU, kubeletcfg.ReservedSystemCPUs,
		kubeletcfg.CPUManagerPolicy, kubeletcfg.StrictCPUReservation,
	} {
		if value := written.Get(key).Value; value != "" {
			keys = append(keys, kubeletcfg.Assignment{Key: key, Value: value})
		}
	}
	before := orBlank(edit.Path, edit.Before)
	after, err := kubeletcfg.Edit(before, keys...)
	if err != nil {
		return nil, err
	}
	return kubeletcfg.Undo(before, after, current)
}

func isConfig(data []byte) bool {
	_, found := kubeletcfg.Load(kubeletcfg.Sources{DropIns: []kubeletcfg.File{{Data: data}}})
	return !found.Has("drop-in-invalid")
}

// orBlank returns data, or else a config that sets nothing.
func orBlank(name string, data []byte) []byte {
	switch {
	case data != nil:
		return data
	case path.Base(name) == DropInName:
		return []byte("# Written by kubelet-cpu-agent from the node's CPU pools.\n" + kubeletcfg.Header)
	case isJSON(name):
		return []byte("{\n  \"apiVersion\": \"kubelet.config.k8s.io/v1beta1\",\n  \"kind\": \"KubeletConfiguration\"\n}\n")
	}
	return []byte(kubeletcfg.Header)
}

func isJSON(name string) bool { return strings.EqualFold(path.Ext(name), ".json") }
