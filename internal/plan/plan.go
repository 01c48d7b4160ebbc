// Package plan decides what to do on a node. Make is a pure function from what
// was observed to a Plan, which plan, apply, run and revert all share.
package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Plan is what should happen on a node, and why it may not.
type Plan struct {
	Topology *cpupool.Topology
	Kubelet  Kubelet
	// Layout is nil if the pools could not be read, and in a revert.
	Layout *cpupool.Layout
	// PoolsAreValid says that no error concerns the pools.
	PoolsAreValid bool
	// Applied is the input, as the state keeps it once the plan is carried out.
	Applied  *state.Applied
	Findings finding.List

	// Files are the kubelet files to write. Owned is the state's list afterwards.
	Files, Owned []state.File
	// Checkpoint is set if kubelet's cpu_manager_state must be set aside.
	Checkpoint *state.File
	// Repair says that the files only put back what someone else changed.
	Repair bool
	// Rendered is the whole kubelet config, with a role, and RenderFindings are
	// those that bear on its content.
	Rendered       []byte
	RenderFindings finding.List

	// Current and Next are kubelet's config before and after the writes.
	Current, Next *kubeletcfg.Config
	// Running is nil if no kubelet runs. Want is what it should run with.
	Running *state.Kubelet
	Want    state.Runtime
	// RestartRequired says that the two differ, and Shrinks that allocatable falls.
	RestartRequired, Shrinks bool
	// Reported says that the Node shows the wanted allocatable.
	Reported bool
	// Attempt identifies what a restart would try, whatever CPUs are online.
	Attempt string

	// Holding says that the plan only keeps the last applied input in place,
	// as while no kubelet runs that could verify a new one.
	Holding bool
	// Nova is what Nova should be told now, and NovaFile the write for that.
	Nova     *state.Nova
	NovaFile *state.File
	// Node and Machine are for the state to remember.
	Node    *state.Node
	Machine *state.Machine
	// NeedsWorkload asks for the plan to be made again with Input.Workload.
	NeedsWorkload bool
}

// planner is a plan in the making.
type planner struct {
	*Plan
	in *Input
	// pools are as their source gives them, offline CPUs included.
	pools cpupool.Pools
	// currentFindings are the faults of kubelet's config as it is.
	currentFindings finding.List
}

// Make returns the plan for what was observed.
func Make(in *Input) *Plan {
	p := &planner{in: in, Plan: &Plan{
		Topology: in.Topology, Kubelet: in.Kubelet, Findings: slices.Clone(in.Findings),
		Owned: in.State.Owned, Node: in.State.Node, Machine: in.State.Machine, Nova: in.State.Nova,
	}}
	p.readNode()
	if !in.Partial {
		p.Current, p.currentFindings = kubeletcfg.Load(p.sources(nil))
		p.seeRunning()
		if p.PoolsAreValid = p.choosePools(); p.PoolsAreValid && p.editFiles() {
			p.compare()
			p.planNova()
			p.checkHarm()
		}
	}
	p.applyOverrides()
	return p.Plan
}

// Refused reports whether some finding stops the plan.
func (p *Plan) Refused() bool { return len(p.Findings.Errors()) > 0 }

// Due reports whether kubelet or its files are not yet as planned.
func (p *Plan) Due() bool { return len(p.Files) > 0 || p.Checkpoint != nil || p.RestartRequired }

// Revision identifies the input, and is "" if that could not be read.
func (p *Plan) Revision() string {
	if p.Applied == nil {
		return ""
	}
	return p.Applied.Revision
}

// add records findings, and reports whether they are all mere warnings.
func (p *planner) add(found ...finding.Finding) bool {
	for _, f := range found {
		if !slices.Contains(p.Findings, f) {
			p.Findings = append(p.Findings, f)
		}
	}
	return len(finding.List(found).Errors()) == 0
}

func (p *planner) applyOverrides() {
	for i, f := range p.Findings {
		if f.Severity == finding.SeverityError && p.isOverridden(f) {
			p.Findings[i] = finding.Warning(f.Code, f.Message+" (overridden)", f.Remedy)
		}
	}
}

// seeRunning works out what the process runs with. The agent's record of that
// very process beats the files, which may have changed since it started, and
// the Node has the last word on allocatable.
func (p *planner) seeRunning() {
	k := p.in.Kubelet
	if k.Running == nil {
		return
	}
	running := state.Kubelet{PID: k.Running.PID, ID: k.Running.ID, Runtime: p.runtime(p.Current), Assumed: k.FilesAreNewer}
	if seen := p.in.State.Kubelet; seen != nil && seen.ID == running.ID {
		running = *seen
	}
	if running.Version = k.Version; p.in.NodeIsCurrent {
		running.Runtime.Allocatable, running.Assumed = kube.Allocatable(p.in.Node), false
	}
	p.Running = &running
}

// runtime returns what a kubelet that started now with c would run with.
func (p *planner) runtime(c *kubeletcfg.Config) state.Runtime {
	cpu, online := c.CPU(), p.Topology.Online
	r := state.Runtime{Allocatable: cpu.Allocatable(online), KubeReserved: cpu.KubeReserved, Static: cpu.Static, Strict: cpu.Strict, Rest: c.Digest()}
	r.Cgroups = fmt.Sprintf("cgroupDriver %q, cgroupRoot %q and cgroupsPerQOS %s",
		cmp.Or(c.Get("cgroupDriver").Value, "cgroupfs"), cmp.Or(c.Get("cgroupRoot").Value, "/"), cmp.Or(c.Get("cgroupsPerQOS").Value, "true"))
	if !cpu.Reserved.IsEmpty() {
		r.KubeReserved, r.PodCPUs = 0, online.Difference(cpu.Reserved).String()
	}
	return r
}

// compare decides on a restart by what runs, and not by what the files say.
func (p *planner) compare() {
	p.Want = p.runtime(p.Next)
	// Other settings are the agent's business only where it writes them.
	was := p.in.State.Applied
	own := func(r state.Runtime) state.Runtime {
		if p.in.Config.Role == "" && (was == nil || !was.WholeFile) {
			r.Cgroups, r.Rest = "", ""
		}
		return r
	}
	p.Attempt = digest(fmt.Sprint(own(p.Want)))
	p.Reported = p.in.NodeIsCurrent && kube.Allocatable(p.in.Node) == p.Want.Allocatable
	if p.Running == nil {
		p.Shrinks = !p.Holding && p.Want.Allocatable < p.runtime(p.Current).Allocatable
		return
	}
	running := p.Running.Runtime
	p.RestartRequired, p.Shrinks = own(running) != own(p.Want), p.Want.Allocatable < running.Allocatable
	if p.Running.Assumed && !p.Due() {
		p.add(finding.Warning("running-unknown",
			"kubelet's files changed after it started, and without its Node the agent cannot tell whether it runs with them",
			"Let the agent reach the API server, or restart kubelet once."))
	}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
