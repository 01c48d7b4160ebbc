package verdict

// Code is one kind of finding.
type Code struct {
	Name string
	// Class is that of an error with this code.
	Class Class
	// Overridable marks a hazard that an operator may know better. The others
	// leave nothing right to write.
	Overridable bool
	// Routine marks a wait that is part of every rollout, and so is no Event.
	Routine bool
	// Aside is what a warning with this code adds to the node's status.
	Aside   string
	Meaning string
}

// Group is the codes of one topic.
type Group struct {
	Title string
	Codes []Code
}

// Table holds every code that the agent gives. docs/findings.md is made from it.
var Table = []Group{
	{"Input", []Code{
		{Name: "settings-invalid", Class: Refuse, Aside: "the config is invalid, so the last good one is in force", Meaning: "The agent's config is invalid or empty. A running daemon keeps the last good one, and only warns."},
		{Name: "file-busy", Class: Wait, Meaning: "Another process still has the config, the facts or a kubelet file open for writing."},
		{Name: "facts-missing", Class: Wait, Meaning: "There is no source of pools yet."},
		{Name: "facts-unreadable", Class: Refuse, Meaning: "The facts file cannot be read."},
		{Name: "facts-invalid", Class: Refuse, Meaning: "The facts file does not describe pools."},
		{Name: "set-list-mismatch", Class: Refuse, Meaning: "A pool's `set` and `list` name different CPUs."},
		{Name: "source-lost", Class: Refuse, Meaning: "The pools' source, the config or its `role` was applied before and is now gone."},
		{Name: "pools-guessed", Class: Note, Meaning: "There is no source, so the pools are a guess."},
		{Name: "guess-lowers-reservation", Class: Refuse, Overridable: true, Meaning: "That guess would raise allocatable."},
		{Name: "profile-unknown", Class: Wait, Meaning: "The profile is not in the config, or the Node's labels are not known yet."},
		{Name: "several-profiles", Class: Refuse, Meaning: "More than one profile matches the Node."},
		{Name: "sysfs-unreadable", Class: Refuse, Meaning: "The CPUs cannot be read from sysfs."},
		{Name: "file-unreadable", Class: Refuse, Meaning: "A file of kubelet's or Nova's cannot be read."},
		{Name: "unit-unreadable", Class: Refuse, Meaning: "Kubelet's systemd unit cannot be read."},
		{Name: "pods-invalid", Class: Refuse, Meaning: "The file given with `--pods` is not a list of this node's pods."},
		{Name: "state-unreadable", Class: Refuse, Meaning: "The agent's state cannot be read. For `plan` this is a warning."},
		{Name: "state-invalid", Class: Refuse, Meaning: "A state file is damaged, and is left alone."},
		{Name: "state-too-new", Class: Refuse, Meaning: "A newer agent wrote a state file, which is left alone."},
	}},
	{"Pools", []Code{
		{Name: "pool-overlap", Class: Refuse, Meaning: "Two pools have the same CPU."},
		{Name: "unknown-cpu", Class: Refuse, Meaning: "A pool names a CPU that the machine does not have."},
		{Name: "pool-request", Class: Refuse, Meaning: "The machine cannot give a pool what it asks for."},
		{Name: "no-default-pool", Class: Refuse, Meaning: "No pool is for ordinary pods."},
		{Name: "several-default-pools", Class: Refuse, Meaning: "More than one pool is for ordinary pods."},
		{Name: "negative-reservation", Class: Refuse, Meaning: "The default pool and kube-reserved are more than the machine has."},
		{Name: "unassigned-cpus", Class: Note, Meaning: "Some CPUs are in no pool."},
		{Name: "offline-cpu", Class: Note, Meaning: "A pool has offline CPUs, which are left out."},
		{Name: "split-core", Class: Note, Meaning: "The threads of one core are in different pools."},
		{Name: "isolated-in-default", Class: Note, Meaning: "The default pool has CPUs that the kernel isolates."},
		{Name: "unseen-cpus", Class: Note, Meaning: "Counted pools will shift when these offline CPUs first come online."},
	}},
	{"Kubelet's config", []Code{
		{Name: "several-kubelets", Class: Refuse, Meaning: "More than one kubelet runs."},
		{Name: "kubelet-unmanaged", Class: Refuse, Meaning: "Kubelet runs on Talos, in a container or outside any service. `render` prints the keys to paste."},
		{Name: "kubelet-unseen", Class: Wait, Meaning: "Kubelet's unit runs, and the agent sees no kubelet in it."},
		{Name: "flags-unknown", Class: Wait, Meaning: "The unit does not tell which flags kubelet gets. If its config file is known, this is a warning."},
		{Name: "config-managed", Class: Refuse, Meaning: "Kubelet's main file is the distribution's alone, and kubelet has no drop-in directory."},
		{Name: "drop-in-advised", Class: Note, Meaning: "The distribution rewrites the file that takes the agent's keys, and a drop-in would last."},
		{Name: "wrong-unit", Class: Refuse, Meaning: "Kubelet does not run in the unit that the settings name."},
		{Name: "no-config-file", Class: Refuse, Meaning: "Kubelet reads no file that the agent could write."},
		{Name: "config-not-read", Class: Refuse, Meaning: "Kubelet does not read the file or directory that the settings name."},
		{Name: "config-missing", Class: Refuse, Meaning: "Kubelet's main file is gone. On a node that has had no pods this is a warning."},
		{Name: "config-invalid", Class: Refuse, Meaning: "Kubelet could not load its main file."},
		{Name: "drop-in-invalid", Class: Refuse, Meaning: "Kubelet could not load a drop-in."},
		{Name: "config-rejected", Class: Refuse, Overridable: true, Meaning: "Kubelet would load the config, and then reject a value or a feature gate."},
		{Name: "ignored-key", Class: Note, Meaning: "Kubelet ignores a misspelt key."},
		{Name: "drop-ins-ignored", Class: Note, Meaning: "Kubelet ignores a drop-in directory behind a link."},
		{Name: "edit-unsafe", Class: Refuse, Meaning: "The key cannot be changed alone, as when it shares a YAML anchor."},
		{Name: "flag-overrides", Class: Refuse, Meaning: "A flag of kubelet's would override the agent's key."},
		{Name: "drop-in-overrides", Class: Refuse, Meaning: "A later drop-in would override the agent's key."},
		{Name: "static-policy", Class: Refuse, Meaning: "Someone else's static CPU manager policy defeats a count."},
		{Name: "reserved-cpus-set", Class: Refuse, Meaning: "Someone else's `reservedSystemCPUs` defeats a count."},
		{Name: "reserved-cgroup", Class: Refuse, Meaning: "A reserved cgroup rules out `cpuset` and `strict`."},
		{Name: "strict-unsupported", Class: Refuse, Meaning: "Kubelet is too old for `strict`, or its version is not known."},
		{Name: "reserved-cpu-offline", Class: Refuse, Overridable: true, Meaning: "A pooled CPU is offline on entering `cpuset` or `strict`. Afterwards this is a warning."},
		{Name: "strict-fences-pool", Class: Refuse, Overridable: true, Meaning: "`strict` would keep pods out of their `exclusive` or `shared` pool."},
		{Name: "strict-fences-task", Class: Refuse, Overridable: true, Meaning: "`strict` would move a pod's pinned task."},
		{Name: "strict-needs-unit", Class: Refuse, Overridable: true, Meaning: "`strict` needs the agent's systemd unit to be enabled."},
		{Name: "pods-not-fenced", Class: Note, Meaning: "Under `cpuset`, pods can still run on reserved CPUs."},
		{Name: "template-missing", Class: Refuse, Meaning: "`role` is set, and the config has no `kubelet` section."},
		{Name: "template-invalid", Class: Refuse, Meaning: "The `kubelet` section does not give a config that kubelet could load."},
		{Name: "interface-missing", Class: Refuse, Meaning: "The `addressInterface` is missing or has no address."},
		{Name: "address-missing", Class: Refuse, Overridable: true, Meaning: "No interface has the address that kubelet would listen on."},
		{Name: "cgroup-change", Class: Refuse, Overridable: true, Meaning: "Kubelet's cgroup settings would change under its pods."},
		{Name: "gate-dropped", Class: Note, Meaning: "A feature gate of the template is left out, because this kubelet would reject it."},
		{Name: "always-allow", Class: Note, Meaning: "The template has an unsafe authorization mode."},
	}},
	{"Before a restart", []Code{
		{Name: "paused", Class: Pause, Meaning: "Someone has stopped all changes on the node."},
		{Name: "locked", Class: Wait, Meaning: "Another agent is at work on the node."},
		{Name: "pods-do-not-fit", Class: Refuse, Overridable: true, Meaning: "Kubelet would fail running pods that no longer fit: in CPU, memory, huge pages, ephemeral storage or number."},
		{Name: "pods-unknown", Class: Wait, Overridable: true, Meaning: "The node's pods cannot be listed."},
		{Name: "pod-selector-stale", Class: Refuse, Overridable: true, Meaning: "Kubelet would fail a pod that selects a label which the Node no longer has."},
		{Name: "pod-cannot-pin", Class: Refuse, Overridable: true, Meaning: "Kubelet would fail a Guaranteed pod to which it cannot give CPUs of its own."},
		{Name: "node-pressure", Class: Wait, Overridable: true, Meaning: "The node is short of memory, disk or process IDs, so kubelet would reject running pods."},
		{Name: "pod-not-tolerating", Class: Wait, Overridable: true, Meaning: "Kubelet would fail a pod that does not tolerate a `NoExecute` taint of the Node."},
		{Name: "device-pod-not-running", Class: Wait, Overridable: true, Meaning: "Kubelet would fail a pod in which a container that has a plugin's device is not running."},
		{Name: "memory-checkpoint", Class: Refuse, Overridable: true, Meaning: "Kubelet would not start from its `memory_manager_state`."},
		{Name: "pinned-pods", Class: Refuse, Overridable: true, Meaning: "Resetting kubelet's checkpoint, by the agent or by kubelet's unit, would take pinned CPUs from a pod."},
		{Name: "checkpoint-needs-stop", Class: Refuse, Meaning: "The checkpoint must be reset, which `restart: never` rules out."},
		{Name: "pending-edits", Class: Refuse, Overridable: true, Meaning: "The restart would also bring someone else's edit of kubelet's config into effect."},
		{Name: "binary-replaced", Class: Refuse, Overridable: true, Meaning: "The restart would also bring a new kubelet binary."},
		{Name: "flags-changed", Class: Refuse, Overridable: true, Meaning: "The restart would also bring new flags, or new settings of the distribution."},
		{Name: "shared-unit", Class: Refuse, Meaning: "Kubelet's unit holds more than kubelet."},
		{Name: "start-needs-api", Class: Wait, Meaning: "The unit would not start kubelet again while the API server is out of reach."},
		{Name: "kubelet-unsettled", Class: Wait, Meaning: "Kubelet is starting or stopping."},
		{Name: "kubelet-unhealthy", Class: Refuse, Overridable: true, Meaning: "Kubelet is already failing."},
		{Name: "restart-limit", Class: Refuse, Overridable: true, Meaning: "The agent has restarted kubelet too often within the hour."},
		{Name: "fight", Class: Refuse, Overridable: true, Meaning: "Something keeps undoing the agent's writes. It is a warning while the agent only slows down."},
		{Name: "bus-unavailable", Class: Refuse, Meaning: "The agent cannot reach systemd."},
		{Name: "bus-denied", Class: Refuse, Meaning: "Systemd would deny the restart."},
		{Name: "guard-failed", Class: Refuse, Overridable: true, Meaning: "The rollback guard cannot be armed."},
	}},
	{"The rollout", []Code{
		{Name: "node-unknown", Class: Wait, Overridable: true, Meaning: "The Node cannot be read, so it may be paused, and it cannot be cordoned."},
		{Name: "waiting-for-slot", Class: Wait, Routine: true, Meaning: "Other nodes are changing, or the Leases cannot be reached."},
		{Name: "staggered", Class: Wait, Routine: true, Meaning: "The daemon delays a change that it cannot coordinate."},
		{Name: "rollout-halted", Class: Wait, Meaning: "A change failed on another node, or that node has gone silent."},
		{Name: "uncoordinated", Class: Note, Meaning: "The credential cannot take Leases, so nodes do not wait for each other."},
		{Name: "cordon-failed", Class: Wait, Meaning: "The Node could not be cordoned."},
		{Name: "cordon-left", Class: Refuse, Meaning: "The agent could not lift its cordon yet. The daemon and the guard keep trying."},
		{Name: "cordon-kept", Class: Note, Meaning: "Someone drained the Node during the agent's cordon, so the cordon stays."},
	}},
	{"During and after a change", []Code{
		{Name: "write-failed", Class: Refuse, Meaning: "A file could not be written."},
		{Name: "edit-conflict", Class: Wait, Meaning: "Someone edited a file between the plan and the write, and that edit was kept."},
		{Name: "restart-failed", Class: Refuse, Meaning: "Systemd did not restart kubelet, and the files are as they were."},
		{Name: "rolled-back", Class: RolledBack, Meaning: "Kubelet failed on the new config, or failed a pod, and runs with the old one."},
		{Name: "rollback-waits", Class: RolledBack, Meaning: "The change failed and the old files are back, but a second restart would fail more pods. The guard makes it once it would not."},
		{Name: "rollback-failed", Class: RolledBack, Meaning: "Kubelet does not run with the old config either. The finding has its last log lines."},
		{Name: "change-unfinished", Class: Wait, Meaning: "A change is open. The daemon and the guard keep trying to end it."},
		{Name: "no-progress", Class: Note, Meaning: "A step is due again right after it was taken, and waits for the next round."},
		{Name: "kubelet-down", Class: Note, Meaning: "No kubelet runs, so the daemon applies nothing new."},
		{Name: "restart-due", Class: Note, Meaning: "Kubelet does not run with its files, and `restart: never` leaves it so."},
		{Name: "running-unknown", Class: Note, Meaning: "Kubelet's files are newer than kubelet, so it may not run with them."},
		{Name: "checkpoint-stale", Class: Note, Meaning: "Kubelet would not start again from its checkpoint."},
		{Name: "publish-failed", Class: Note, Meaning: "The Node is behind. For `revert` this is an error."},
		{Name: "label-kept", Class: Note, Meaning: "A pool's label stays, because a pod selects it."},
	}},
	{"Nova", []Code{
		{Name: "guest-pinned", Class: Refuse, Overridable: true, Meaning: "A guest, running or shut off, is pinned to a CPU that is to leave Nova. For a CPU that has gone offline this is a warning."},
		{Name: "guest-needs-pool", Class: Refuse, Overridable: true, Meaning: "Nova has unpinned guests, and would not start without a shared set."},
		{Name: "guest-floating", Class: Wait, Overridable: true, Aside: "guests run outside the shared set", Meaning: "An unpinned guest still runs on CPUs that have left the shared set. It is a warning while nobody waits for those CPUs."},
		{Name: "guest-move-failed", Class: Refuse, Meaning: "Libvirt cannot be reached, or did not move an unpinned guest."},
		{Name: "guests-unknown", Class: Refuse, Overridable: true, Meaning: "Libvirt's definitions of the guests cannot be read."},
		{Name: "nova-holds-cpus", Class: Wait, Overridable: true, Meaning: "Nova may still put a guest on a CPU that is to go to pods."},
		{Name: "nova-conflict", Class: Refuse, Meaning: "Nova would not start with the agent's sets, or would not use them. Once the sets are given, this is a warning."},
		{Name: "nova-restart-due", Class: Note, Aside: "nova-compute needs a restart", Meaning: "Nova-compute runs with other CPU sets than the pools give."},
		{Name: "nova-not-wired", Class: Note, Aside: "nova-compute does not get its CPU sets", Meaning: "Nothing hands the Node's CPU sets to nova-compute, so a restart would not help."},
		{Name: "nova-restart-unguarded", Class: Note, Meaning: "The agent restarts the host's nova-compute, which can fail a build that is under way."},
		{Name: "waiting-for-nova", Class: Wait, Routine: true, Meaning: "Nova-compute is starting with new sets, or has not yet stayed up with them for long enough."},
		{Name: "waiting-for-controller", Class: Wait, Overridable: true, Routine: true, Meaning: "The controller has yet to disable or enable the compute service, replace the pod, or confirm Placement's totals. The finding says why."},
		{Name: "nova-rolled-back", Class: RolledBack, Meaning: "Nova-compute did not come back with new sets, or a guest slipped onto a CPU that they lack. The earlier sets are restored."},
		{Name: "nova-rollback-failed", Class: RolledBack, Meaning: "Nova-compute did not come back with the earlier sets either."},
		{Name: "nova-unmanaged", Class: Note, Meaning: "Nova's CPU sets no longer follow the pools."},
	}},
}
