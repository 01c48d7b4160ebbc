package census

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// hostServices are the directories through which a pod reaches the host's libvirt, Nova or switch.
var hostServices = []string{"/run/libvirt", "/var/lib/nova", "/run/openvswitch"}

// IsTenants reports whether a pod is an ordinary one, and so can be no part of the host's Nova or switch,
// whatever runs in it. Anyone can copy names, labels and variables, but not the namespace or a mount of the host.
func (c *Census) IsTenants(pod *corev1.Pod) bool {
	return pod.Namespace != c.NovaNamespace && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && reachesHostService(v.HostPath.Path)
	})
}

func reachesHostService(mount string) bool {
	mount = strings.TrimSuffix(path.Clean(mount), "/") + "/"
	if rest, isOldName := strings.CutPrefix(mount, "/var/run/"); isOldName {
		mount = "/run/" + rest
	}
	return slices.ContainsFunc(hostServices, func(dir string) bool {
		return strings.HasPrefix(dir+"/", mount) || strings.HasPrefix(mount, dir+"/")
	})
}

// IsTenants reports whether the process is known to be in an ordinary pod. One whose pod is not listed may be the host's.
func (p *Process) IsTenants() bool {
	if !p.InPod {
		return false
	}
	pod, _ := p.census.Pod(p.PodUID).Get()
	return pod != nil && p.census.IsTenants(pod)
}
