package code

// The codes of the fences.
var (
	FenceMissing = fences.add(Code{
		Name: "fence-missing", Class: Note, Shortfall: true,
		Meaning: "The pools have CPUs for guests, and the pods cannot be fenced off them. The finding says what is in the way.",
		Advice:  "Remove what is in the way, as the finding says. To accept the risk, set fence: [].",
	})
	FenceOpen = fences.add(Code{
		Name: "fence-open", Class: Note, Shortfall: true,
		Meaning: "The host fence has a gap: a cgroup that it cannot enclose, a later drop-in that widens it, or a kubelet that opens it at each start.",
		Advice:  "Close the gap as the finding says. To accept it, leave host out of the fence setting.",
	})
	FenceUnsupported = fences.add(Code{
		Name: "fence-unsupported", Class: Refuse,
		Meaning: "The host has cgroup v1, or kubelet does not put pods into slices under kubepods.slice. The mode strict still works there.",
		Advice:  "Move the host to cgroup v2 and kubelet's systemd driver, or set reserve: strict and leave the fence out.",
	})
	FenceConflict = fences.add(Code{
		Name: "fence-conflict", Class: Refuse,
		Meaning: "The pools, or someone else's setting, would leave a fence no CPU.",
		Advice:  "Change the pools or that setting, or leave the fence out.",
	})
	FenceCoversGuest = fences.add(Code{
		Name: "fence-covers-guest", Class: Refuse, Overridable: true,
		Meaning: "A guest of Nova's runs inside a pod or a service, or libvirt would start it there, so the fence would move it.",
		Advice:  "Let libvirt write to the host's cgroups, so that it starts guests in machine.slice. Then migrate or hard-reboot those guests.",
	})
	FenceMovesTask = fences.add(Code{
		Name: "fence-moves-task", Class: Refuse, Overridable: true,
		Meaning: "A thread of a pod or a service is pinned to CPUs outside its fence.",
		Advice:  "Pin it inside the fence, or take it out of the fenced cgroup as docs/pools.md shows.",
	})
	FenceBreaksUnit = fences.add(Code{
		Name: "fence-breaks-unit", Class: Refuse, Overridable: true,
		Meaning: "A service, running or stopped, names CPUs outside the fence in its unit.",
		Advice:  "Give the service a slice of its own, with Slice=pinned.slice in a drop-in, or change its CPUs.",
	})
	FenceSharesPins = fences.add(Code{
		Name: "fence-shares-pins", Class: Refuse, Overridable: true, Aside: "pods share exclusive CPUs",
		Meaning: "Guaranteed pods hold every CPU inside the fence, so other pods run on theirs. Once the fence is on, this is a warning.",
		Advice:  "Move one of those pods off the node. Then give a DaemonSet's pod a small CPU request, which keeps one CPU shared.",
	})
	FenceFailed = fences.add(Code{
		Name: "fence-failed", Class: Refuse,
		Meaning: "Systemd or the kernel did not do as it was asked. The daemon tries again.",
		Advice:  "Check that D-Bus runs, and look for the cause in systemd's log.",
	})
	FenceHoldsCPUs = fences.add(Code{
		Name: "fence-holds-cpus", Class: Wait,
		Meaning: "A CPU is to go to Nova or to the switch, and pods, services or interrupts can still run on it.",
		Advice:  "Nothing, unless it lasts. Another finding then says why the fence does not move.",
	})
	FencePending = fences.add(Code{
		Name: "fence-pending", Class: Note, Shortfall: true,
		Meaning: "A fence waits for a restart of kubelet that is left to you, or was written on a saved host.",
		Advice:  "Restart kubelet when it suits you. For a saved host, run the agent on the host itself.",
	})
	IRQUnmovable = fences.add(Code{
		Name: "irq-unmovable", Class: Note,
		Meaning: "The kernel keeps some interrupts on the guests' CPUs. The finding gives the boot parameter that helps.",
		Advice:  "Add that boot parameter if the guests must never be interrupted.",
	})
	IRQBalanceUnreachable = fences.add(Code{
		Name: "irqbalance-unreachable", Class: Refuse,
		Meaning: "Irqbalance would move interrupts back, and cannot be told through its socket. The finding gives the setting for it.",
		Advice:  "Give irqbalance that setting and restart it, or stop it.",
	})
)
