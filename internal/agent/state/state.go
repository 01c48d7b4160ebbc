// Package state is what the agent remembers on the host: one document with the last applied
// layout, the node's turn, and a record for each part.
//
// It is one file, so that ending a change and recording its result is one atomic write.
package state

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Document is what the state file holds beside the parts' records.
type Document struct {
	// Applied is the last layout that passed every gate and was written.
	Applied *Applied
	// Node stands in for the Node while the API server cannot be reached.
	Node Node
	// Machine is kept for pools by intent, since an offline CPU has no topology.
	Machine *Machine
	// DerivedMemory is the last memory split that the agent has worked out. It is kept from before its first step, so that load does not move it.
	DerivedMemory *ram.Derived
	// Chosen holds the CPUs that counted pools are on their way to, so that guests which come and go do not move them.
	Chosen nodeapi.Pools
	// Outcome is the result of the last round, for status --local.
	Outcome *Outcome
	Canary  Canary
	Turn    Turn
}

// Applied is enough to make a plan again without the config or the facts.
type Applied struct {
	Revision string `json:"revision"`
	// Source says where the pools came from, and Guessed that nobody chose them.
	Source  string `json:"source"`
	Guessed bool   `json:"guessed,omitempty"`
	// DefaultConfig says that the config file at the default path was in use.
	DefaultConfig bool `json:"defaultConfig,omitempty"`
	// Pools holds the offline CPUs too.
	Pools        nodeapi.Pools      `json:"pools"`
	Reserve      string             `json:"reserve"`
	KubeReserved cpupool.Millicores `json:"kubeReservedMillicores"`
	// SetsKubeReserved says that the settings gave it, and not kubelet's config.
	SetsKubeReserved bool `json:"setsKubeReserved,omitempty"`
	WholeFile        bool `json:"wholeFile,omitempty"`
	// Template is the digest of what the settings put into that file.
	Template string `json:"template,omitempty"`
	// Fences are those that the layout asks for, as in "pods,host".
	Fences string `json:"fences,omitempty"`
	// Memory is nil if the layout splits none, or if MemoryIsLost says that its split is not known.
	Memory       *ram.Split `json:"memory,omitempty"`
	MemoryIsLost bool       `json:"memoryIsLost,omitempty"`
	// Verified says that a kubelet has run with this or an earlier input.
	Verified bool `json:"verified,omitempty"`
}

// Split returns the layout's split, or nil. The layout may be nil too.
func (a *Applied) Split() *ram.Split {
	if a == nil {
		return nil
	}
	return a.Memory
}

// File is a file before and after the agent's edit. Nil means no file.
type File struct {
	Path   string `json:"path"`
	Before []byte `json:"before"`
	After  []byte `json:"after"`
}

// Failure is a change that did not work.
type Failure struct {
	Revision string    `json:"revision"`
	Attempt  string    `json:"attempt"`
	Time     time.Time `json:"time"`
	Cause    string    `json:"cause"`
	// Log holds kubelet's last lines.
	Log []string `json:"log,omitempty"`
	// Stuck says why kubelet did not come back after the rollback either.
	Stuck string `json:"stuck,omitempty"`
	// LostPods are those that the change has cost.
	LostPods []types.UID `json:"lostPods,omitempty"`
}

// Finding describes the failure.
func (f *Failure) Finding() finding.Finding {
	log := ""
	if len(f.Log) > 0 {
		log = "\nkubelet's last log lines:\n" + strings.Join(f.Log, "\n")
	}
	if f.Stuck != "" {
		return code.RollbackFailed.Error(
			fmt.Sprintf("the change to revision %s failed: %s. The previous config is restored, but kubelet does not start with it: %s%s", f.Revision, f.Cause, f.Stuck, log),
			"Fix the error in kubelet's log, and start kubelet. To try the change again afterwards, run apply --retry.")
	}
	return code.RolledBack.Error(fmt.Sprintf("revision %s was rolled back: %s%s", f.Revision, f.Cause, log),
		"Correct the config or the pools. To try the same change again, "+nodeapi.HowToRetry)
}

// Node is what the agent last took from its Node.
type Node struct {
	// Profile is "" if none matched, and nil if none was ever looked for.
	Profile *string `json:"profile,omitempty"`
	Paused  bool    `json:"paused,omitempty"`
	// Retry is the value of the retry annotation.
	Retry string `json:"retry,omitempty"`
	// Allow is the value of the allow annotation.
	Allow string `json:"allow,omitempty"`
}

// Machine is the topology of every CPU that was seen online while these were present.
type Machine struct {
	Present  string `json:"present"`
	Isolated string `json:"isolated,omitempty"`
	Cores    []Core `json:"cores"`
}

// Core is a cpupool.Core.
type Core struct {
	CPUs string `json:"cpus"`
	Node int    `json:"node"`
}

// Outcome is how a reconcile ended.
type Outcome struct {
	Status   nodeapi.Status `json:"status"`
	Since    time.Time      `json:"since"`
	Findings finding.List   `json:"findings,omitempty"`
	// Handover is the step that the round ended at, if one is under way.
	Handover nodeapi.HandoverStep `json:"handover,omitempty"`
}

// Canary is empty while the config names no canary.
type Canary struct {
	// Started is the ID of the config, and Revision that of the layout, which the node has begun to apply.
	// It waits for no canary with these.
	Started  string `json:"started,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Noticed is a layout that the facts or a label have brought since.
	Noticed Notice `json:"noticed,omitzero"`
	// Soak is set on a canary while it is healthy.
	Soak Soak `json:"soak,omitzero"`
}

// Notice says since when the node has wanted a layout, by the host's clock.
type Notice struct {
	Revision string    `json:"revision"`
	Since    time.Time `json:"since"`
}

// Soak says since when one kubelet process has been healthy under one config and layout, by the host's clock.
type Soak struct {
	Config    string    `json:"config"`
	Revision  string    `json:"revision,omitempty"`
	KubeletID string    `json:"kubeletID"`
	Since     time.Time `json:"since"`
}

// Turn is the node's part in a rollout.
type Turn struct {
	// Slot and Closure are set for as long as the node may have one.
	Slot    *Slot    `json:"slot,omitempty"`
	Closure *Closure `json:"cordon,omitempty"`
	// Failure is why the node's last change has failed. It halts the rollout,
	// and stays until a change works or a person deletes the slot.
	Failure string `json:"failure,omitempty"`
	// UnreadyUnder is the revision of a change whose Failure is that pods have lost their readiness.
	UnreadyUnder string `json:"unreadyUnder,omitempty"`
	// NodeName and Kubeconfig lead the rollback guard to the Node, with kubelet's credential.
	NodeName   string `json:"nodeName,omitempty"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

// Slot is the Lease that the node may hold.
type Slot struct {
	Namespace string `json:"namespace"`
	// Turn tells this holding of the Lease from every other.
	Turn string `json:"turn,omitempty"`
	// ReadyPods were Ready before the turn's first step, and have yet to be seen so after its last.
	ReadyPods []types.UID `json:"readyPods,omitempty"`
}

// Closure is the agent's taint, or its cordon.
type Closure struct {
	// Namespace has the pods whose token can remove the taint.
	Namespace string `json:"namespace,omitempty"`
	// Pods are those that a drain would have evicted when it began.
	Pods []types.UID `json:"pods,omitempty"`
}

// LastHour returns those of the times that lie in the hour before now.
func LastHour(times []time.Time, now time.Time) []time.Time {
	var recent []time.Time
	for _, t := range times {
		// A time far ahead comes from a clock that has since been set back.
		if now.Sub(t).Abs() < time.Hour {
			recent = append(recent, t)
		}
	}
	return recent
}
