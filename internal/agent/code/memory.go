package code

// The codes about memory.
var (
	MemoryPromisedTwice = memory.add(Code{
		Name: "memory-promised-twice", Class: Note, Shortfall: true,
		Meaning: "Pods and guests can be given the same memory: no split fits both, guests overfill a NUMA node, Nova does not run with its share, or the kernel does not keep pods to theirs.",
		Advice:  "Move pods or guests off the node if no split fits. If Nova lacks its settings, give it those that the finding names. To accept the risk, set memory: off.",
	})
	MemorySplit = memory.add(Code{
		Name: "memory-split", Class: Refuse,
		Meaning: "The shares or the huge pages do not add up on this machine, or do not cover what kubelet reserves for itself. If they cover that, but not what QEMU needs too, this is a warning.",
		Advice:  "Correct the key memory or hugePages. One share may be rest.",
	})
	MemoryUnassigned = memory.add(Code{
		Name: "memory-unassigned", Class: Note,
		Meaning: "A GiB or more is in no share, and stays with the host.",
		Advice:  "Set one of the shares to rest.",
	})
	MemoryInUse = memory.add(Code{
		Name: "memory-in-use", Class: Refuse, Overridable: true,
		Meaning: "Pods use more memory, with a margin, than kubelet would limit them to, and the kernel would kill some of them.",
		Advice:  "Move the largest pods off the node, or leave pods more. The daemon then goes ahead.",
	})
	MemoryUseUnknown = memory.add(Code{
		Name: "memory-use-unknown", Class: Wait, Overridable: true,
		Meaning: "Kubelet would lower the pods' limit, and their use cannot be measured. On a saved host this is a warning.",
		Advice:  "Check that the agent sees the host's /sys/fs/cgroup, and that the memory controller is on.",
	})
	GuestsDoNotFit = memory.add(Code{
		Name: "guests-do-not-fit", Class: Refuse, Overridable: true,
		Meaning: "Nova's guests, running or shut off, have more memory or huge pages than the split would leave them, in all or on one NUMA node.",
		Advice:  "Migrate, shelve or delete guests, or leave them more. Stopping a guest does not free its memory.",
	})
	GuestsUnprotected = memory.add(Code{
		Name: "guests-unprotected", Class: Note, Shortfall: true,
		Meaning: "The agent cannot read or lower the oom_score_adj of a guest or of libvirt, so the kernel may kill a guest before any pod.",
		Advice:  "Run the agent as root, with this version's systemd unit or DaemonSet.",
	})
	PodsHoldNovaPages = memory.add(Code{
		Name: "pods-hold-nova-pages", Class: Refuse, Overridable: true, Shortfall: true,
		Meaning: "Pods use huge pages that are to go to Nova. For pages that are already Nova's this is a warning.",
		Advice:  "Move those pods, or give them the pages with the key hugePages.",
	})
	NovaHoldsMemory = memory.add(Code{
		Name: "nova-holds-memory", Class: Wait, EndsWithRestart: true, Overridable: true,
		Meaning: "Nova may still offer memory that is to go to pods, or its guests have it.",
		Advice:  "Restart nova-compute once the agent has lowered its share, unless such restarts are automatic. The daemon then goes ahead.",
	})
)
