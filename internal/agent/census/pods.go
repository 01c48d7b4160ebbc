package census

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
)

// ErrNoPodList is the error of the pods of a census that was given no way to list them.
var ErrNoPodList = errors.New("there is no API server to ask")

// Pods are those that are bound to the Node.
type Pods []corev1.Pod

// Active returns the pods that hold their resources, oldest first.
func (pods Pods) Active() []*corev1.Pod { return activeAmong(pods) }

// Pods returns the list, or the error that listing gave.
func (c *Census) Pods() Seen[Pods] {
	return once(&c.pods, func() (Pods, error) {
		if c.listPods == nil {
			return nil, ErrNoPodList
		}
		return c.listPods()
	})
}

// Pod returns the pod that kubelet knows by this UID, or nil if the list has none.
func (c *Census) Pod(uid string) Seen[*corev1.Pod] {
	pods, err := c.Pods().Get()
	if c.byUID == nil {
		c.byUID = make(map[string]*corev1.Pod, len(pods))
		for i := range pods {
			c.byUID[LocalUID(&pods[i])] = &pods[i]
		}
	}
	return Saw(c.byUID[uid], err)
}

// PodProcesses returns the processes of each pod that has any, by its UID.
// Those among the pods' cgroups that are no one pod's are under "".
func (c *Census) PodProcesses() Seen[map[string][]*Process] {
	return once(&c.podProcesses, func() (map[string][]*Process, error) {
		processes, err := c.Processes().Get()
		byPod := map[string][]*Process{}
		for _, p := range processes {
			if p.InPod {
				byPod[p.PodUID] = append(byPod[p.PodUID], p)
			}
		}
		return byPod, err
	})
}

// HasPod reports whether the pod that kubelet knows by this UID has a process, or is active.
// Either is proof by itself, while a no needs both the processes and the list.
func (c *Census) HasPod(uid string) Seen[bool] {
	processes, unread := c.PodProcesses().Get()
	if len(processes[uid]) > 0 {
		return Saw(true, nil)
	}
	pod, unlisted := c.Pod(uid).Get()
	if pod != nil && IsActive(pod) {
		return Saw(true, nil)
	}
	return Saw(false, cmp.Or(unlisted, unread))
}

// KnownPodName returns namespace/name for the UID by which kubelet knows a pod, or "".
// It takes a name that the list lacks from the pod's log directory.
func (c *Census) KnownPodName(uid string) string {
	if pod, _ := c.Pod(uid).Get(); pod != nil {
		return NameOf(pod)
	}
	if c.loggedNames == nil {
		c.loggedNames = loggedPodNames(c.host)
	}
	return c.loggedNames[uid]
}

// PodName is KnownPodName with words for a pod whose name is not known.
func (c *Census) PodName(uid string) string {
	if name := c.KnownPodName(uid); name != "" {
		return name
	}
	return "the pod with UID " + uid
}
