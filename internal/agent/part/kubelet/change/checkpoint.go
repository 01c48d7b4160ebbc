package change

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// checkpoint is one of kubelet's that a change sets aside.
type checkpoint struct {
	*state.File
	// copyPath is where a copy is kept, for people to read.
	copyPath string
	// fitsOld reports whether the one on disk suits the old config. It may then
	// have pinned pods that the journal's copy lacks, and must stay.
	fitsOld func() bool
}

func (r *Runner) checkpoints(j *Journal) []checkpoint {
	var all []checkpoint
	if j.Checkpoint != nil {
		all = append(all, checkpoint{j.Checkpoint, state.OldCheckpoint, func() bool { return r.cpuCheckpointFitsOld(j) }})
	}
	if j.MemoryCheckpoint != nil {
		all = append(all, checkpoint{j.MemoryCheckpoint, state.OldMemoryCheckpoint, func() bool { return r.memoryCheckpointFitsOld(j.MemoryCheckpoint) }})
	}
	return all
}

// touchesCheckpoint reports whether the agent itself stops kubelet for the change.
func (r *Runner) touchesCheckpoint(j *Journal) bool { return len(r.checkpoints(j)) > 0 }

// setAside needs kubelet to be stopped.
func (r *Runner) setAside(checkpoints []checkpoint) error {
	for _, c := range checkpoints {
		if data, _ := r.Host.Read(c.Path); data != nil {
			_ = r.Host.Write(c.copyPath, bytes.NewReader(data), 0o600)
		}
		if err := r.Host.Remove(c.Path); err != nil {
			return state.WriteFailed(err)
		}
	}
	return nil
}

// misfits returns the checkpoints on disk that may not suit the old config.
func (r *Runner) misfits(j *Journal) []checkpoint {
	return slices.DeleteFunc(r.checkpoints(j), func(c checkpoint) bool { return c.fitsOld() })
}

// restoreCheckpoints leaves those that the old kubelet can start from. At worst that is
// none, from which kubelet always starts.
func (r *Runner) restoreCheckpoints(j *Journal) error {
	for _, c := range r.misfits(j) {
		if c.Before != nil && r.Host.Write(c.Path, bytes.NewReader(c.Before), 0o600) == nil {
			continue
		}
		if err := r.Host.Remove(c.Path); err != nil {
			return fmt.Errorf("cannot put the checkpoint back: %w", err)
		}
	}
	return nil
}

func (r *Runner) memoryCheckpointFitsOld(file *state.File) bool {
	data, _ := r.Host.Read(file.Path)
	onDisk, err := kubeletcfg.ParseMemoryCheckpoint(data)
	before, beforeErr := kubeletcfg.ParseMemoryCheckpoint(file.Before)
	return err == nil && beforeErr == nil && onDisk.IsLike(before)
}

func (r *Runner) cpuCheckpointFitsOld(j *Journal) bool {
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
