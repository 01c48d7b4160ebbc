package code

// The codes about Nova.
var (
	GuestPinned = nova.add(Code{
		Name: "guest-pinned", Class: Refuse, Overridable: true,
		Meaning: "A guest, running or shut off, is pinned to a CPU that is to leave Nova. For a CPU that has gone offline this is a warning.",
		Advice:  "Migrate, shelve or delete those guests, or leave Nova those CPUs. Stopping a guest does not free them.",
	})
	GuestNeedsPool = nova.add(Code{
		Name: "guest-needs-pool", Class: Refuse, Overridable: true,
		Meaning: "An unpinned guest needs more of a shared set than Nova would have: any at all, a CPU for each of its virtual CPUs, or one on each of its NUMA nodes. For the sum of all guests this is a warning.",
		Advice:  "Give the role vm-shared those CPUs, or migrate, shelve or delete those guests.",
	})
	RestartStallsGuests = nova.add(Code{
		Name: "restart-stalls-guests", Class: Refuse, Overridable: true, Shortfall: true,
		Meaning: "Nova-compute needs a restart, and under cpu_power_management that switches off or slows down the CPUs of running guests. If only a memory split that nobody wrote needs it, this is a warning.",
		Advice:  "Migrate or stop the pinned guests, or turn cpu_power_management off. If you allow the restart, hard-reboot those guests after it.",
	})
	SlowCPU = nova.add(Code{
		Name: "slow-cpu", Class: Note,
		Meaning: "A CPU outside Nova's dedicated set has the low governor that Nova gives to idle ones.",
		Advice:  "Give it the governor of the other CPUs.",
	})
	GuestFloating = nova.add(Code{
		Name: "guest-floating", Class: Wait, Overridable: true, Shortfall: true,
		Meaning: "An unpinned guest still runs on CPUs that have left the shared set. It is a warning while nobody waits for those CPUs.",
		Advice:  "Once nova-compute has the new sets, hard-reboot, migrate or shelve those guests. With automatic restarts the agent moves them itself.",
	})
	GuestMoveFailed = nova.add(Code{
		Name: "guest-move-failed", Class: Refuse,
		Meaning: "Libvirt cannot be reached, or did not move an unpinned guest.",
		Advice:  "Check that libvirt runs and has its socket in the host's /run/libvirt. Or hard-reboot or migrate the guest.",
	})
	GuestsUnknown = nova.add(Code{
		Name: "guests-unknown", Class: Refuse, Overridable: true,
		Meaning: "Libvirt's definitions of the guests cannot be read.",
		Advice:  "Run the agent as root. If a definition is damaged, restore it or move it away.",
	})
	NovaHoldsCPUs = nova.add(Code{
		Name: "nova-holds-cpus", Class: Wait, EndsWithRestart: true, Overridable: true,
		Meaning: "Nova may still put a guest on a CPU that is to go to pods.",
		Advice:  "Restart nova-compute once it has been given the smaller sets, unless such restarts are automatic. The daemon then goes ahead.",
	})
	NovaConflict = nova.add(Code{
		Name: "nova-conflict", Class: Refuse,
		Meaning: "Nova would not start with the agent's sets, or would not use them. Once the sets are given, this is a warning.",
		Advice:  "Change Nova's own config or its command line as the finding says.",
	})
	NovaRestartDue = nova.add(Code{
		Name: "nova-restart-due", Class: Note, Shortfall: true,
		Meaning: "Nova-compute runs with other CPU sets or memory settings than the agent gives.",
		Advice:  "Restart nova-compute when no guest is being built or migrated on the host.",
	})
	NovaRestartUnguarded = nova.add(Code{
		Name: "nova-restart-unguarded", Class: Note,
		Meaning: "The agent restarts the host's nova-compute, which can fail a build that is under way.",
		Advice:  "To rule that out, disable the compute service before you change the pools, or set novaRestart: never.",
	})
	WaitingForNova = nova.add(Code{
		Name: "waiting-for-nova", Class: Wait, Routine: true,
		Meaning: "Nova-compute is starting with new sets, or has not yet stayed up with them for long enough.",
		Advice:  "Nothing. The daemon goes ahead by itself.",
	})
	WaitingForController = nova.add(Code{
		Name: "waiting-for-controller", Class: Wait, Overridable: true, Routine: true,
		Meaning: "The controller has yet to disable or enable the compute service, replace the pod, or confirm Placement's totals. The finding says why.",
		Advice:  "Nothing, unless it lasts. Then check that the controller runs, and read the status of its NovaWorkloadPolicy.",
	})
	NovaRolledBack = nova.add(Code{
		Name: "nova-rolled-back", Class: Undone,
		Meaning: "Nova-compute did not come back with new sets, or a guest slipped onto a CPU that they lack. The earlier sets are restored.",
		Advice:  "Remove the cause, or change the pools. To try the same sets again, run apply --retry, or give the Node's retry annotation a new value.",
	})
	NovaRollbackFailed = nova.add(Code{
		Name: "nova-rollback-failed", Class: Undone,
		Meaning: "Nova-compute did not come back with the earlier sets either.",
		Advice:  "Mend what nova-compute's log names, and start it.",
	})
	NovaUnmanaged = nova.add(Code{
		Name: "nova-unmanaged", Class: Note,
		Meaning: "Nova keeps the settings that the agent last gave it, after a revert or under nova: false.",
		Advice:  "Move those settings into Nova's own config, and then remove the agent's file or annotation. Or let the agent manage Nova again.",
	})
)
