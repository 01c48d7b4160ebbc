package report

import (
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Document is the JSON output of plan, apply and revert. Every key is there even
// after a refusal, and no list or map is null.
type Document struct {
	Topology Topology `json:"topology"`
	Kubelet  Kubelet  `json:"kubelet"`
	// Distribution is "" for a kubelet that shows no sign of one.
	Distribution string              `json:"distribution"`
	Source       string              `json:"source"`
	Pools        nodeapi.Pools       `json:"pools"`
	Reservation  nodeapi.Reservation `json:"reservation"`
	// NUMAMemory is the memory split on each NUMA node, if there are several.
	NUMAMemory []ram.Cell `json:"numaMemory,omitempty"`
	Changes    []Change   `json:"changes"`
	// Steps are those that were taken, or for plan those that apply would take.
	Steps           []outcome.Step `json:"steps"`
	RestartRequired bool           `json:"restartRequired"`
	// Restart is how the restart ended, if there was one.
	Restart  outcome.Restart `json:"restart"`
	Findings finding.List    `json:"findings"`
	Status   nodeapi.Status  `json:"status"`
}

// Topology describes the online CPUs.
type Topology struct {
	Online    string            `json:"online"`
	Isolated  string            `json:"isolated"`
	CPUs      int               `json:"cpus"`
	Cores     int               `json:"cores"`
	Sockets   int               `json:"sockets"`
	NUMANodes map[string]string `json:"numaNodes"`
	Siblings  []string          `json:"siblings"`
}

// Kubelet is what discovery found.
type Kubelet struct {
	Running   bool   `json:"running"`
	Unit      string `json:"unit"`
	Version   string `json:"version"`
	Config    string `json:"config"`
	ConfigDir string `json:"configDir"`
}

// Change is one file's unified diff.
type Change struct {
	Path string `json:"path"`
	Diff string `json:"diff"`
}

// NewDocument describes an outcome.
func NewDocument(o *outcome.Outcome) Document {
	k := o.Before
	d := Document{
		Topology:     Topology{NUMANodes: map[string]string{}, Siblings: []string{}},
		Kubelet:      Kubelet{Running: k.IsRunning(), Unit: k.Unit, Version: string(k.Version), Config: k.MainFile, ConfigDir: k.DropInDir},
		Distribution: k.Distribution, Pools: nodeapi.Pools{}, Changes: []Change{}, Steps: append([]outcome.Step{}, o.Steps...), RestartRequired: k.RestartRequired,
		Restart: o.Restart, Findings: append(finding.List{}, o.Findings...), Status: o.Status,
	}
	for _, f := range o.Changes() {
		d.Changes = append(d.Changes, Change{Path: f.Path, Diff: Diff(f)})
	}
	if o.Topology != nil {
		d.Topology.fill(o.Topology)
	}
	if l := o.Layout; l != nil {
		d.Source, d.Pools, d.Reservation = l.Record.Source, layout.PoolsAnnotation(l.Online.Pools), l.ReservationAnnotation()
		d.NUMAMemory = l.Cells
	}
	return d
}

func (d *Topology) fill(t *cpupool.Topology) {
	d.Online, d.Isolated, d.CPUs, d.Cores, d.Sockets = t.Online.String(), t.Isolated.String(), t.Online.Size(), len(t.Cores), t.Sockets
	for node, cpus := range t.Nodes {
		d.NUMANodes[strconv.Itoa(node)] = cpus.String()
	}
	for _, core := range t.Cores {
		d.Siblings = append(d.Siblings, core.CPUs.String())
	}
}
