package distro

var openShift = Distribution{
	Name:        "OpenShift",
	Owner:       "the Machine Config Operator owns it, and degrades a node whose files differ",
	RestoreStep: "Have the Machine Config Operator write it again.",
	FlagStep:    "OpenShift always passes this flag. Set reserve: cpuset, whose key beats it.",
	PasteInto:   "a KubeletConfig for the node's machine config pool",
	PasteUnder:  []string{"spec", "kubeletConfig"},
	signs:       []string{"/etc/machine-config-daemon"},
}
