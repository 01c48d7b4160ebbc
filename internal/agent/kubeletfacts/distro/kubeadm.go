package distro

import (
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

var kubeadm = Distribution{
	Name:        "kubeadm",
	Rewrites:    "at each upgrade",
	RestoreStep: "Put it back, as with: kubeadm upgrade node phase kubelet-config.",
	signs:       []string{"/var/lib/kubelet/kubeadm-flags.env"},
	dropInStep: func(k Kubelet) string {
		// The deb and the rpm package each have their own file for a site's flags.
		file, rpmFile := "/etc/default/kubelet", "/etc/sysconfig/kubelet"
		if slices.ContainsFunc(k.service.sources, func(f kubeletcfg.File) bool { return f.Path == rpmFile }) {
			file = rpmFile
		}
		return "Run mkdir -p " + usualDropInDir + ", add --config-dir=" + usualDropInDir + " to KUBELET_EXTRA_ARGS in " + file + ", and restart kubelet."
	},
}
