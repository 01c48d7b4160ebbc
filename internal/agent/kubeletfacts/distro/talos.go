package distro

var talos = Distribution{
	Name:       "Talos",
	PasteInto:  "the machine config",
	PasteUnder: []string{"machine", "kubelet", "extraConfig"},
	osID:       "talos",
	sealed:     []string{"--config=/etc/kubernetes/kubelet.yaml"},
}
