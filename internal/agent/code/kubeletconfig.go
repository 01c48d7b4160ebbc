package code

// The codes about kubelet's config.
var (
	SeveralKubelets = kubeletConfig.add(Code{
		Name: "several-kubelets", Class: Refuse,
		Meaning: "More than one kubelet runs.",
		Advice:  "Stop the one that does not belong, or name the right one's unit in the setting kubeletUnit.",
	})
	KubeletUnmanaged = kubeletConfig.add(Code{
		Name: "kubelet-unmanaged", Class: Refuse,
		Meaning: "Kubelet runs on Talos, in a container or outside any service. render prints the keys to paste.",
		Advice:  "Run render, and put its keys where that system keeps kubelet's config.",
	})
	KubeletUnseen = kubeletConfig.add(Code{
		Name: "kubelet-unseen", Class: Wait,
		Meaning: "Kubelet's unit runs, and the agent sees no kubelet in it.",
		Advice:  "Run the agent as root, and in a pod with hostPID.",
	})
	FlagsUnknown = kubeletConfig.add(Code{
		Name: "flags-unknown", Class: Wait,
		Meaning: "The unit does not tell which flags kubelet gets. If its config file is known, this is a warning.",
		Advice:  "Start kubelet, so that the agent can read its process, or name its config in the setting kubeletConfig.",
	})
	ConfigManaged = kubeletConfig.add(Code{
		Name: "config-managed", Class: Refuse,
		Meaning: "The distribution manages kubelet's main file, and kubelet has no drop-in directory.",
		Advice:  "Give kubelet a drop-in directory, in the way that the finding describes for this distribution.",
	})
	DropInAdvised = kubeletConfig.add(Code{
		Name: "drop-in-advised", Class: Note,
		Meaning: "The distribution rewrites the file that takes the agent's keys, and a drop-in would last.",
		Advice:  "Give kubelet a drop-in directory. The agent then moves its keys there.",
	})
	WrongUnit = kubeletConfig.add(Code{
		Name: "wrong-unit", Class: Refuse,
		Meaning: "Kubelet does not run in the unit that the settings name.",
		Advice:  "Correct the setting kubeletUnit, or leave it out.",
	})
	NoConfigFile = kubeletConfig.add(Code{
		Name: "no-config-file", Class: Refuse,
		Meaning: "Kubelet reads no file that the agent could write.",
		Advice:  "Start kubelet with --config or --config-dir.",
	})
	ConfigNotRead = kubeletConfig.add(Code{
		Name: "config-not-read", Class: Refuse,
		Meaning: "Kubelet does not read the file or directory that the settings name.",
		Advice:  "Correct the setting kubeletConfig or kubeletConfigDir, or leave it out.",
	})
	ConfigMissing = kubeletConfig.add(Code{
		Name: "config-missing", Class: Refuse,
		Meaning: "Kubelet's main file is gone. On a node that has had no pods this is a warning.",
		Advice:  "Put the file back. If it lies elsewhere, name it in the setting kubeletConfig.",
	})
	ConfigInvalid = kubeletConfig.add(Code{
		Name: "config-invalid", Class: Refuse,
		Meaning: "Kubelet could not load its main file.",
		Advice:  "Correct the file before kubelet next starts.",
	})
	DropInInvalid = kubeletConfig.add(Code{
		Name: "drop-in-invalid", Class: Refuse,
		Meaning: "Kubelet could not load a drop-in.",
		Advice:  "Correct or remove the drop-in before kubelet next starts.",
	})
	ConfigRejected = kubeletConfig.add(Code{
		Name: "config-rejected", Class: Refuse, Overridable: true,
		Meaning: "Kubelet would load the config, and then reject a value or a feature gate.",
		Advice:  "Correct or remove the value that the finding names.",
	})
	IgnoredKey = kubeletConfig.add(Code{
		Name: "ignored-key", Class: Note,
		Meaning: "Kubelet ignores a misspelt key.",
		Advice:  "Correct the key, or remove it.",
	})
	DropInsIgnored = kubeletConfig.add(Code{
		Name: "drop-ins-ignored", Class: Note,
		Meaning: "Kubelet ignores a drop-in directory behind a link.",
		Advice:  "End the value of kubelet's --config-dir with a slash.",
	})
	EditUnsafe = kubeletConfig.add(Code{
		Name: "edit-unsafe", Class: Refuse,
		Meaning: "The key cannot be changed alone, as when it shares a YAML anchor.",
		Advice:  "Give the key a value of its own by hand. The agent has not touched the file.",
	})
	FlagOverrides = kubeletConfig.add(Code{
		Name: "flag-overrides", Class: Refuse,
		Meaning: "A flag of kubelet's would override the agent's key.",
		Advice:  "Move the flag's values into kubelet's config file, remove the flag, and restart kubelet.",
	})
	DropInOverrides = kubeletConfig.add(Code{
		Name: "drop-in-overrides", Class: Refuse,
		Meaning: "A later drop-in would override the agent's key.",
		Advice:  "Remove the key from that drop-in.",
	})
	StaticPolicy = kubeletConfig.add(Code{
		Name: "static-policy", Class: Refuse,
		Meaning: "Kubelet's config has the static CPU manager policy, which would pin pods to other pools' CPUs under reserve: count.",
		Advice:  "Take reserve: count out of the settings, or set reserve: cpuset.",
	})
	ReservedCPUsSet = kubeletConfig.add(Code{
		Name: "reserved-cpus-set", Class: Refuse,
		Meaning: "Kubelet's config has reservedSystemCPUs, which overrides the number that reserve: count writes.",
		Advice:  "Set reserve: cpuset, with which the agent keeps that key, or remove the key.",
	})
	ReservedCgroup = kubeletConfig.add(Code{
		Name: "reserved-cgroup", Class: Refuse,
		Meaning: "Kubelet's config names a reserved cgroup, and kubelet does not start with that under cpuset or strict.",
		Advice:  "Remove the reserved cgroup from kubelet's config, or set reserve: count.",
	})
	StrictUnsupported = kubeletConfig.add(Code{
		Name: "strict-unsupported", Class: Refuse,
		Meaning: "Kubelet is too old for strict, or its version is not known.",
		Advice:  "Upgrade kubelet to 1.32, give its version in the setting kubeletVersion, or use the fence around pods instead.",
	})
	ReservedCPUOffline = kubeletConfig.add(Code{
		Name: "reserved-cpu-offline", Class: Refuse, Overridable: true,
		Meaning: "A pooled CPU is offline on entering cpuset or strict. Afterwards this is a warning.",
		Advice:  "Keep pooled CPUs online, as by turning Nova's cpu_power_management off, or set reserve: count.",
	})
	StrictFencesPool = kubeletConfig.add(Code{
		Name: "strict-fences-pool", Class: Refuse, Overridable: true,
		Meaning: "strict would keep pods out of their exclusive or shared pool.",
		Advice:  "Set reserve: cpuset or count on this node.",
	})
	StrictFencesTask = kubeletConfig.add(Code{
		Name: "strict-fences-task", Class: Refuse, Overridable: true,
		Meaning: "strict would move a pod's pinned task.",
		Advice:  "Set reserve: cpuset, or run that workload on the host.",
	})
	StrictNeedsUnit = kubeletConfig.add(Code{
		Name: "strict-needs-unit", Class: Refuse, Overridable: true,
		Meaning: "strict needs the agent's systemd unit to be enabled.",
		Advice:  "Install and enable the agent's systemd unit.",
	})
	TemplateMissing = kubeletConfig.add(Code{
		Name: "template-missing", Class: Refuse,
		Meaning: "The settings have only one of role and a kubelet section.",
		Advice:  "Set both, or remove both to have the agent write only its own keys.",
	})
	TemplateInvalid = kubeletConfig.add(Code{
		Name: "template-invalid", Class: Refuse,
		Meaning: "The kubelet section does not give a config that kubelet could load.",
		Advice:  "Correct the kubelet section. The command render shows what it gives.",
	})
	InterfaceMissing = kubeletConfig.add(Code{
		Name: "interface-missing", Class: Refuse,
		Meaning: "The addressInterface is missing or has no address.",
		Advice:  "Correct addressInterface, or bring the interface up.",
	})
	AddressMissing = kubeletConfig.add(Code{
		Name: "address-missing", Class: Refuse, Overridable: true,
		Meaning: "No interface has the address that kubelet would listen on.",
		Advice:  "Set address for this node, or use addressInterface.",
	})
	CgroupChange = kubeletConfig.add(Code{
		Name: "cgroup-change", Class: Refuse, Overridable: true,
		Meaning: "Kubelet's cgroup settings would change under its pods.",
		Advice:  "Keep the present values, or remove all pods from the node first.",
	})
	GateDropped = kubeletConfig.add(Code{
		Name: "gate-dropped", Class: Note,
		Meaning: "A feature gate of the template is left out, because this kubelet would reject it.",
		Advice:  "Remove the gate from the kubelet section once no node needs it.",
	})
	AlwaysAllow = kubeletConfig.add(Code{
		Name: "always-allow", Class: Note,
		Meaning: "The template has an unsafe authorization mode.",
		Advice:  "Remove authorization.mode from the kubelet section, so that kubelet asks the API server.",
	})
)
