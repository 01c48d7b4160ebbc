package change

import (
	"bytes"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// setAside keeps a copy of the checkpoint, for people to read. Kubelet must not be running.
func (r *Runner) setAside(checkpoint *state.File) error {
	if data, _ := r.Host.Read(checkpoint.Path); data != nil {
		_ = r.Host.Write(state.OldCheckpoint, bytes.NewReader(data), 0o600)
	}
	if err := r.Host.Remove(checkpoint.Path); err != nil {
		return state.WriteFailed(err)
	}
	return nil
}

// restoreCheckpoint leaves one that the old kubelet can start from. At worst that is
// none, from which kubelet always starts.
func (r *Runner) restoreCheckpoint(j *state.Journal) error {
	checkpoint := j.Checkpoint
	if checkpoint == nil || r.checkpointFitsOld(j) {
		return nil
	}
	if checkpoint.Before != nil && r.Host.Write(checkpoint.Path, bytes.NewReader(checkpoint.Before), 0o600) == nil {
		return nil
	}
	if err := r.Host.Remove(checkpoint.Path); err != nil {
		return fmt.Errorf("cannot put the checkpoint back: %w", err)
	}
	return nil
}

// checkpointFitsOld reports whether the one on disk suits the old config. It may then
// have pinned pods that the journal's copy lacks, and must stay.
func (r *Runner) checkpointFitsOld(j *state.Journal) bool {
	topology, err := cpupool.ReadTopology(r.Host.FS())
	if err != nil {
		return false
	}
	old := j.Restart.Old.Runtime
	cpu := kubeletcfg.CPU{Static: old.Static, Strict: old.Strict}
	if podCPUs, _ := cpupool.ParseList(old.PodCPUs); !podCPUs.IsEmpty() {
		cpu.Reserved = topology.Online.Difference(podCPUs)
	}
	fits := func(data []byte) bool {
		checkpoint, err := kubeletcfg.ParseCheckpoint(data)
		return err == nil && checkpoint.Conflict(cpu, topology.Online) == nil
	}
	onDisk, _ := r.Host.Read(j.Checkpoint.Path)
	// The copy is known to have suited it, so it shows whether the CPUs are still the same.
	return fits(j.Checkpoint.Before) && fits(onDisk)
}
