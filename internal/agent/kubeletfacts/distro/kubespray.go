package distro

var kubespray = Distribution{
	Name:        "Kubespray",
	Rewrites:    "at each run of its playbooks",
	RestoreStep: "Put it back by running Kubespray's playbook for this node.",
	signs:       []string{"/etc/kubernetes/kubelet-config.yaml"},
	dropInStep: always("Run mkdir -p " + usualDropInDir + `, put kubelet_custom_flags: ["--config-dir=` + usualDropInDir +
		`"] into the inventory, and run the playbook.`),
}
