package v1

import (
	"encoding/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// The names of the fences' records in format 2.
const podsFence, hostFence, irqFence = "pods-fence", "host-fence", "irq-fence"

// raw is a value that the two formats share.
type raw = json.RawMessage

// document is state.json in format 2. Format 1 has its keys from applied to outcome too.
type document struct {
	Version int      `json:"version"`
	Awaits  []string `json:"awaits,omitempty"`
	Applied *applied `json:"applied,omitempty"`
	Node    raw      `json:"node,omitempty"`
	Machine raw      `json:"machine,omitempty"`
	Outcome *outcome `json:"outcome,omitempty"`
	Canary  canary   `json:"canary,omitzero"`
	Turn    turn     `json:"turn,omitzero"`
	Parts   struct {
		Kubelet   kubelet `json:"kubelet,omitzero"`
		Nova      nova    `json:"nova,omitzero"`
		PodsFence raw     `json:"pods-fence,omitempty"`
		HostFence raw     `json:"host-fence,omitempty"`
		IRQFence  irq     `json:"irq-fence,omitzero"`
	} `json:"parts"`
}

type applied struct {
	Revision         string `json:"revision"`
	Source           string `json:"source"`
	Guessed          bool   `json:"guessed,omitempty"`
	DefaultConfig    bool   `json:"defaultConfig,omitempty"`
	Pools            raw    `json:"pools"`
	Reserve          string `json:"reserve"`
	KubeReserved     int64  `json:"kubeReservedMillicores"`
	SetsKubeReserved bool   `json:"setsKubeReserved,omitempty"`
	WholeFile        bool   `json:"wholeFile,omitempty"`
	Verified         bool   `json:"verified,omitempty"`
	// The rest is new in format 2.
	Template     string     `json:"template,omitempty"`
	Fences       string     `json:"fences,omitempty"`
	Memory       *ram.Split `json:"memory,omitempty"`
	MemoryIsLost bool       `json:"memoryIsLost,omitempty"`
}

type outcome struct {
	Status   raw    `json:"status"`
	Since    raw    `json:"since,omitempty"`
	Findings raw    `json:"findings,omitempty"`
	Handover string `json:"handover,omitempty"`
}

type canary struct {
	Started string `json:"started,omitempty"`
	Soak    raw    `json:"soak,omitempty"`
}

type turn struct {
	Slot       *slot  `json:"slot,omitempty"`
	Cordon     raw    `json:"cordon,omitempty"`
	Failure    string `json:"failure,omitempty"`
	NodeName   string `json:"nodeName,omitempty"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

type slot struct {
	Namespace string `json:"namespace"`
	Turn      string `json:"turn,omitempty"`
}

// kubelet has keys that format 1 has at the top of state.json.
type kubelet struct {
	Owned      []file      `json:"owned,omitempty"`
	Running    *running    `json:"running,omitempty"`
	Journal    *journal    `json:"journal,omitempty"`
	Unverified *unverified `json:"unverified,omitempty"`
	Failed     *failure    `json:"failed,omitempty"`
	Restarts   raw         `json:"restarts,omitempty"`
	Repairs    raw         `json:"repairs,omitempty"`
}

type file struct {
	Path   string `json:"path"`
	Before []byte `json:"before"`
	After  []byte `json:"after"`
}

type running struct {
	PID     int    `json:"pid"`
	ID      string `json:"id"`
	Version string `json:"version,omitempty"`
	Runtime raw    `json:"runtime"`
	Assumed bool   `json:"assumed,omitempty"`
	// Memory is new in format 2.
	Memory *kubeletMemory `json:"memory,omitempty"`
}

type kubeletMemory struct {
	Withheld    int64  `json:"withheldBytes"`
	Allocatable int64  `json:"allocatableBytes"`
	PerNode     string `json:"perNode,omitempty"`
	Rest        string `json:"rest,omitempty"`
}

type journal struct {
	Revision        string      `json:"revision"`
	Attempt         string      `json:"attempt"`
	Files           []file      `json:"files,omitempty"`
	Checkpoint      raw         `json:"checkpoint,omitempty"`
	Restart         raw         `json:"restart,omitempty"`
	Unverified      *unverified `json:"unverified,omitempty"`
	Applied         *applied    `json:"applied,omitempty"`
	Owned           []file      `json:"owned,omitempty"`
	Undoing         *failure    `json:"undoing,omitempty"`
	StoppedByOthers bool        `json:"stoppedByOthers,omitempty"`
	// The rest is new in format 2.
	Memory           *kubeletMemory `json:"memory,omitempty"`
	MemoryCheckpoint *file          `json:"memoryCheckpoint,omitempty"`
	Pods             raw            `json:"pods,omitempty"`
	Limits           raw            `json:"limits,omitempty"`
}

type unverified struct {
	KubeletID string   `json:"kubeletID"`
	Files     []file   `json:"files"`
	Applied   *applied `json:"applied,omitempty"`
	Owned     []file   `json:"owned,omitempty"`
}

type failure struct {
	Revision string `json:"revision"`
	Attempt  string `json:"attempt"`
	Time     raw    `json:"time,omitempty"`
	Cause    string `json:"cause"`
	Log      raw    `json:"log,omitempty"`
	Stuck    string `json:"stuck,omitempty"`
	LostPods raw    `json:"lostPods,omitempty"`
}

// nova has the keys of nova.json, and the offer that format 1 has in state.json.
type nova struct {
	Offer      *offer `json:"offer,omitempty"`
	Computes   raw    `json:"computes,omitempty"`
	Written    raw    `json:"written,omitempty"`
	PowersDown raw    `json:"powersDown,omitempty"`
	Before     raw    `json:"before,omitempty"`
	Handover   raw    `json:"handover,omitempty"`
	Failed     raw    `json:"failed,omitempty"`
}

type offer struct {
	// Offered has only the CPU sets in format 1.
	Offered   nodeapi.NovaSettings `json:"offered"`
	File      string               `json:"file,omitempty"`
	Changed   raw                  `json:"changed,omitempty"`
	Withdrawn string               `json:"withdrawn,omitempty"`
	Unsettled bool                 `json:"unsettled,omitempty"`
}

type irq struct {
	CPUs string `json:"cpus,omitempty"`
}
