// Package census is one look at what runs on a node: processes and their threads, cgroups, guests,
// pods and interrupts. What has vanished is absent. What cannot be read is unseen, with an error
// that names the file.
//
// Guests come from libvirt's definitions and from QEMU's processes. Libvirt ends when it is idle, so its usual directories, the
// snap's and Kolla's volume are read too. If nova-compute runs and none of those exists, the guests are unseen. A virtual
// machine that runs in a pod and is not Nova's belongs to that pod.
package census

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Census reads each thing at its first use, and keeps the answer. Callers share those
// answers and must not change them. It is for one goroutine.
type Census struct {
	// NovaNamespace holds Nova's own pods. It may be set before the first question.
	NovaNamespace string

	host     *host.Host
	listPods func() ([]corev1.Pod, error)
	lists    host.CPULists

	processes    Seen[[]*Process]
	byPID        map[int]Seen[*Process]
	podProcesses Seen[map[string][]*Process]
	guests       Seen[[]Guest]
	homes        Seen[[]Home]
	interrupts   Seen[[]*Interrupt]

	pods  Seen[Pods]
	byUID map[string]*corev1.Pod
	// loggedNames are the pods' names by UID, as their log directories have them.
	loggedNames map[string]string

	tops      Seen[[]string]
	effective map[string]Seen[Cpuset]
	asked     map[string]Seen[CPUList]
	slices    map[string]Seen[[]string]
}

// New reads nothing. ListPods returns the pods that are bound to the Node; if it is nil, they are unseen.
func New(h *host.Host, listPods func() ([]corev1.Pod, error)) *Census {
	return &Census{
		NovaNamespace: nodeapi.DefaultNovaNamespace,
		host:          h, listPods: listPods, lists: host.CPULists{}, byPID: map[int]Seen[*Process]{},
		effective: map[string]Seen[Cpuset]{}, asked: map[string]Seen[CPUList]{}, slices: map[string]Seen[[]string]{},
	}
}

// Again returns a later look at the same node. It shares only the parsed sets,
// which makes it cheap enough to read one process or cgroup a second time.
func (c *Census) Again() *Census {
	later := New(c.host, c.listPods)
	later.NovaNamespace, later.lists = c.NovaNamespace, c.lists
	return later
}
