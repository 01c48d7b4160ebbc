package distro

var eks = Distribution{
	Name:        "EKS",
	Rewrites:    "at each boot",
	RestoreStep: "Put it back by rebooting the node, at which nodeadm writes it.",
	FlagStep:    "Move the flag's values from spec.kubelet.flags to spec.kubelet.config in the NodeConfig.",
	signs:       []string{"/etc/eks/kubelet/environment"},
	// Any setting will do, and this one is kubelet's default.
	dropInStep: always("Put spec: {kubelet: {config: {registerNode: true}}} into the NodeConfig, so that nodeadm passes --config-dir from the next boot on."),
}
