package code

// The topics.
var (
	input         = &Group{Title: "Input"}
	pools         = &Group{Title: "Pools"}
	memory        = &Group{Title: "Memory"}
	kubeletConfig = &Group{Title: "Kubelet's config"}
	beforeRestart = &Group{Title: "Before a restart"}
	rollout       = &Group{Title: "The rollout"}
	change        = &Group{Title: "During and after a change"}
	fences        = &Group{Title: "Fences"}
	nova          = &Group{Title: "Nova"}
)

// Table holds every code that the agent gives. docs/findings.md is made from it.
var Table = []*Group{input, pools, memory, kubeletConfig, beforeRestart, rollout, change, fences, nova}

// The codes about the input.
var (
	SettingsInvalid        = input.add(Code{Name: "settings-invalid", Class: Refuse, Aside: "the config is invalid, so the last good one is in force", Meaning: "The agent's config is invalid or empty. A running daemon keeps the last good one, and only warns."})
	FileBusy               = input.add(Code{Name: "file-busy", Class: Wait, Meaning: "Another process still has the config, the facts or a kubelet file open for writing."})
	FactsMissing           = input.add(Code{Name: "facts-missing", Class: Wait, Meaning: "The config has no pools, and the file with the pools does not exist yet."})
	FactsUnreadable        = input.add(Code{Name: "facts-unreadable", Class: Refuse, Meaning: "The facts file cannot be read."})
	FactsInvalid           = input.add(Code{Name: "facts-invalid", Class: Refuse, Meaning: "The facts file does not describe pools."})
	SetListMismatch        = input.add(Code{Name: "set-list-mismatch", Class: Refuse, Meaning: "A pool's `set` and `list` name different CPUs."})
	SourceLost             = input.add(Code{Name: "source-lost", Class: Refuse, Meaning: "Something that the agent has applied before is now missing: the file with the pools, the config, or the setting `role`."})
	SourcesDisagree        = input.add(Code{Name: "sources-disagree", Class: Refuse, Meaning: "The config and the facts file both give pools, and those differ."})
	DefaultLeftOut         = input.add(Code{Name: "default-left-out", Class: Note, Meaning: "A saved host does not show its cgroups or its memory, so the plan lacks the fence or the split that the host itself would get."})
	PoolsGuessed           = input.add(Code{Name: "pools-guessed", Class: Note, Meaning: "Neither the config nor a file gives pools, so the agent guesses them from sysfs."})
	GuessLowersReservation = input.add(Code{Name: "guess-lowers-reservation", Class: Refuse, Overridable: true, Meaning: "The pools are only a guess, and applying it would raise allocatable CPU."})
	ProfileUnknown         = input.add(Code{Name: "profile-unknown", Class: Wait, Meaning: "The profile is not in the config, or the Node's labels are not known yet."})
	SeveralProfiles        = input.add(Code{Name: "several-profiles", Class: Refuse, Meaning: "More than one profile matches the Node."})
	SysfsUnreadable        = input.add(Code{Name: "sysfs-unreadable", Class: Refuse, Meaning: "The CPUs cannot be read from sysfs, or the memory that is to be split from procfs."})
	FileUnreadable         = input.add(Code{Name: "file-unreadable", Class: Refuse, Meaning: "A file of kubelet's or Nova's cannot be read."})
	UnitUnreadable         = input.add(Code{Name: "unit-unreadable", Class: Refuse, Meaning: "Kubelet's systemd unit cannot be read."})
	PodsInvalid            = input.add(Code{Name: "pods-invalid", Class: Refuse, Meaning: "The file given with `--pods` is not a list of this node's pods."})
	StateUnreadable        = input.add(Code{Name: "state-unreadable", Class: Refuse, Meaning: "The agent's state cannot be read. For `plan` this is a warning."})
	StateInvalid           = input.add(Code{Name: "state-invalid", Class: Refuse, Meaning: "A state file is damaged, and is left alone."})
	StateTooNew            = input.add(Code{Name: "state-too-new", Class: Refuse, Meaning: "A newer agent wrote a state file, which is left alone."})
)

// The codes about the pools.
var (
	PoolOverlap         = pools.add(Code{Name: "pool-overlap", Class: Refuse, Meaning: "Two pools have the same CPU."})
	UnknownCPU          = pools.add(Code{Name: "unknown-cpu", Class: Refuse, Meaning: "A pool names a CPU that the machine does not have."})
	PoolRequest         = pools.add(Code{Name: "pool-request", Class: Refuse, Meaning: "The machine cannot give a pool what it asks for."})
	NoDefaultPool       = pools.add(Code{Name: "no-default-pool", Class: Refuse, Meaning: "No pool is for ordinary pods."})
	SeveralDefaultPools = pools.add(Code{Name: "several-default-pools", Class: Refuse, Meaning: "More than one pool is for ordinary pods."})
	NegativeReservation = pools.add(Code{Name: "negative-reservation", Class: Refuse, Meaning: "The default pool and kube-reserved are more than the machine has."})
	CPUsPromisedTwice   = pools.add(Code{Name: "cpus-promised-twice", Class: Note, Shortfall: true, Meaning: "Nova, a guest or a poll thread has CPUs of someone else's pool, and the agent cannot take them away."})
	PollThreadPinned    = pools.add(Code{Name: "poll-thread-pinned", Class: Refuse, Overridable: true, Meaning: "A poll thread of Open vSwitch spins on a CPU that is to go to pods or to Nova."})
	UnassignedCPUs      = pools.add(Code{Name: "unassigned-cpus", Class: Note, Meaning: "Some CPUs are in no pool."})
	OfflineCPU          = pools.add(Code{Name: "offline-cpu", Class: Note, Meaning: "A pool has offline CPUs, which are left out."})
	SplitCore           = pools.add(Code{Name: "split-core", Class: Note, Meaning: "The threads of one core are in different pools."})
	IsolatedInDefault   = pools.add(Code{Name: "isolated-in-default", Class: Note, Meaning: "The default pool has CPUs that the kernel isolates."})
	UnseenCPUs          = pools.add(Code{Name: "unseen-cpus", Class: Note, Meaning: "Some CPUs have never been seen online, so pools that ask for a number of cores will shift when they come online."})
)

// The codes about memory.
var (
	MemoryPromisedTwice = memory.add(Code{Name: "memory-promised-twice", Class: Note, Shortfall: true, Meaning: "Pods and guests can be given the same memory: no split fits both, Nova does not run with its share, or the kernel does not keep pods to theirs."})
	MemorySplit         = memory.add(Code{Name: "memory-split", Class: Refuse, Meaning: "The shares or the huge pages do not add up on this machine, or do not cover what kubelet reserves for itself."})
	MemoryUnassigned    = memory.add(Code{Name: "memory-unassigned", Class: Note, Meaning: "A GiB or more is in no share, and stays with the host."})
	MemoryInUse         = memory.add(Code{Name: "memory-in-use", Class: Refuse, Overridable: true, Meaning: "Pods use more memory, with a margin, than kubelet would limit them to, and the kernel would kill some of them."})
	MemoryUseUnknown    = memory.add(Code{Name: "memory-use-unknown", Class: Wait, Overridable: true, Meaning: "Kubelet would lower the pods' limit, and their use cannot be measured. On a saved host this is a warning."})
	GuestsDoNotFit      = memory.add(Code{Name: "guests-do-not-fit", Class: Refuse, Overridable: true, Meaning: "Nova's guests, running or shut off, have more memory or huge pages than the split would leave them."})
	PodsHoldNovaPages   = memory.add(Code{Name: "pods-hold-nova-pages", Class: Refuse, Overridable: true, Shortfall: true, Meaning: "Pods use huge pages that are to go to Nova. For pages that are already Nova's this is a warning."})
	NovaHoldsMemory     = memory.add(Code{Name: "nova-holds-memory", Class: Wait, Overridable: true, Meaning: "Nova may still offer memory that is to go to pods, or its guests have it."})
)

// The codes about kubelet's config.
var (
	SeveralKubelets    = kubeletConfig.add(Code{Name: "several-kubelets", Class: Refuse, Meaning: "More than one kubelet runs."})
	KubeletUnmanaged   = kubeletConfig.add(Code{Name: "kubelet-unmanaged", Class: Refuse, Meaning: "Kubelet runs on Talos, in a container or outside any service. `render` prints the keys to paste."})
	KubeletUnseen      = kubeletConfig.add(Code{Name: "kubelet-unseen", Class: Wait, Meaning: "Kubelet's unit runs, and the agent sees no kubelet in it."})
	FlagsUnknown       = kubeletConfig.add(Code{Name: "flags-unknown", Class: Wait, Meaning: "The unit does not tell which flags kubelet gets. If its config file is known, this is a warning."})
	ConfigManaged      = kubeletConfig.add(Code{Name: "config-managed", Class: Refuse, Meaning: "The distribution manages kubelet's main file, and kubelet has no drop-in directory."})
	DropInAdvised      = kubeletConfig.add(Code{Name: "drop-in-advised", Class: Note, Meaning: "The distribution rewrites the file that takes the agent's keys, and a drop-in would last."})
	WrongUnit          = kubeletConfig.add(Code{Name: "wrong-unit", Class: Refuse, Meaning: "Kubelet does not run in the unit that the settings name."})
	NoConfigFile       = kubeletConfig.add(Code{Name: "no-config-file", Class: Refuse, Meaning: "Kubelet reads no file that the agent could write."})
	ConfigNotRead      = kubeletConfig.add(Code{Name: "config-not-read", Class: Refuse, Meaning: "Kubelet does not read the file or directory that the settings name."})
	ConfigMissing      = kubeletConfig.add(Code{Name: "config-missing", Class: Refuse, Meaning: "Kubelet's main file is gone. On a node that has had no pods this is a warning."})
	ConfigInvalid      = kubeletConfig.add(Code{Name: "config-invalid", Class: Refuse, Meaning: "Kubelet could not load its main file."})
	DropInInvalid      = kubeletConfig.add(Code{Name: "drop-in-invalid", Class: Refuse, Meaning: "Kubelet could not load a drop-in."})
	ConfigRejected     = kubeletConfig.add(Code{Name: "config-rejected", Class: Refuse, Overridable: true, Meaning: "Kubelet would load the config, and then reject a value or a feature gate."})
	IgnoredKey         = kubeletConfig.add(Code{Name: "ignored-key", Class: Note, Meaning: "Kubelet ignores a misspelt key."})
	DropInsIgnored     = kubeletConfig.add(Code{Name: "drop-ins-ignored", Class: Note, Meaning: "Kubelet ignores a drop-in directory behind a link."})
	EditUnsafe         = kubeletConfig.add(Code{Name: "edit-unsafe", Class: Refuse, Meaning: "The key cannot be changed alone, as when it shares a YAML anchor."})
	FlagOverrides      = kubeletConfig.add(Code{Name: "flag-overrides", Class: Refuse, Meaning: "A flag of kubelet's would override the agent's key."})
	DropInOverrides    = kubeletConfig.add(Code{Name: "drop-in-overrides", Class: Refuse, Meaning: "A later drop-in would override the agent's key."})
	StaticPolicy       = kubeletConfig.add(Code{Name: "static-policy", Class: Refuse, Meaning: "Kubelet's config has the static CPU manager policy, which would pin pods to other pools' CPUs under `reserve: count`."})
	ReservedCPUsSet    = kubeletConfig.add(Code{Name: "reserved-cpus-set", Class: Refuse, Meaning: "Kubelet's config has `reservedSystemCPUs`, which overrides the number that `reserve: count` writes."})
	ReservedCgroup     = kubeletConfig.add(Code{Name: "reserved-cgroup", Class: Refuse, Meaning: "Kubelet's config names a reserved cgroup, and kubelet does not start with that under `cpuset` or `strict`."})
	StrictUnsupported  = kubeletConfig.add(Code{Name: "strict-unsupported", Class: Refuse, Meaning: "Kubelet is too old for `strict`, or its version is not known."})
	ReservedCPUOffline = kubeletConfig.add(Code{Name: "reserved-cpu-offline", Class: Refuse, Overridable: true, Meaning: "A pooled CPU is offline on entering `cpuset` or `strict`. Afterwards this is a warning."})
	StrictFencesPool   = kubeletConfig.add(Code{Name: "strict-fences-pool", Class: Refuse, Overridable: true, Meaning: "`strict` would keep pods out of their `exclusive` or `shared` pool."})
	StrictFencesTask   = kubeletConfig.add(Code{Name: "strict-fences-task", Class: Refuse, Overridable: true, Meaning: "`strict` would move a pod's pinned task."})
	StrictNeedsUnit    = kubeletConfig.add(Code{Name: "strict-needs-unit", Class: Refuse, Overridable: true, Meaning: "`strict` needs the agent's systemd unit to be enabled."})
	TemplateMissing    = kubeletConfig.add(Code{Name: "template-missing", Class: Refuse, Meaning: "The settings have only one of `role` and a `kubelet` section."})
	TemplateInvalid    = kubeletConfig.add(Code{Name: "template-invalid", Class: Refuse, Meaning: "The `kubelet` section does not give a config that kubelet could load."})
	InterfaceMissing   = kubeletConfig.add(Code{Name: "interface-missing", Class: Refuse, Meaning: "The `addressInterface` is missing or has no address."})
	AddressMissing     = kubeletConfig.add(Code{Name: "address-missing", Class: Refuse, Overridable: true, Meaning: "No interface has the address that kubelet would listen on."})
	CgroupChange       = kubeletConfig.add(Code{Name: "cgroup-change", Class: Refuse, Overridable: true, Meaning: "Kubelet's cgroup settings would change under its pods."})
	GateDropped        = kubeletConfig.add(Code{Name: "gate-dropped", Class: Note, Meaning: "A feature gate of the template is left out, because this kubelet would reject it."})
	AlwaysAllow        = kubeletConfig.add(Code{Name: "always-allow", Class: Note, Meaning: "The template has an unsafe authorization mode."})
)

// The codes that come before a restart.
var (
	Paused              = beforeRestart.add(Code{Name: "paused", Class: Pause, Meaning: "Someone has stopped all changes on the node."})
	Locked              = beforeRestart.add(Code{Name: "locked", Class: Wait, Meaning: "Another agent is at work on the node."})
	PodsDoNotFit        = beforeRestart.add(Code{Name: "pods-do-not-fit", Class: Refuse, Overridable: true, Meaning: "Kubelet would fail running pods that no longer fit: in CPU, memory, huge pages, ephemeral storage or number."})
	PodsUnknown         = beforeRestart.add(Code{Name: "pods-unknown", Class: Wait, Overridable: true, Meaning: "The node's pods cannot be listed."})
	TasksUnknown        = beforeRestart.add(Code{Name: "tasks-unknown", Class: Wait, Overridable: true, Meaning: "A process, a thread or a cgroup cannot be read, so the agent cannot tell whether the change would harm it."})
	PodSelectorStale    = beforeRestart.add(Code{Name: "pod-selector-stale", Class: Refuse, Overridable: true, Meaning: "Kubelet would fail a pod that selects a label which the Node no longer has."})
	PodCannotPin        = beforeRestart.add(Code{Name: "pod-cannot-pin", Class: Refuse, Overridable: true, Meaning: "Kubelet would fail a Guaranteed pod to which it cannot give CPUs of its own."})
	NodePressure        = beforeRestart.add(Code{Name: "node-pressure", Class: Wait, Overridable: true, Meaning: "The node is short of memory, disk or process IDs, so kubelet would reject running pods."})
	PodNotTolerating    = beforeRestart.add(Code{Name: "pod-not-tolerating", Class: Wait, Overridable: true, Meaning: "Kubelet would fail a pod that does not tolerate a `NoExecute` taint of the Node."})
	DevicePodNotRunning = beforeRestart.add(Code{Name: "device-pod-not-running", Class: Wait, Overridable: true, Meaning: "Kubelet would fail a pod in which a container that has a plugin's device is not running."})
	MemoryCheckpoint    = beforeRestart.add(Code{Name: "memory-checkpoint", Class: Refuse, Overridable: true, Meaning: "Kubelet would not start from its `memory_manager_state`."})
	PinnedPods          = beforeRestart.add(Code{Name: "pinned-pods", Class: Refuse, Overridable: true, Meaning: "Resetting kubelet's checkpoint, by the agent or by kubelet's unit, would take pinned CPUs or memory from a pod."})
	CheckpointNeedsStop = beforeRestart.add(Code{Name: "checkpoint-needs-stop", Class: Refuse, Meaning: "Kubelet must be stopped to reset its CPU manager's checkpoint, and `restart: never` rules that out."})
	PendingEdits        = beforeRestart.add(Code{Name: "pending-edits", Class: Refuse, Overridable: true, Meaning: "The restart would also bring someone else's edit of kubelet's config into effect."})
	BinaryReplaced      = beforeRestart.add(Code{Name: "binary-replaced", Class: Refuse, Overridable: true, Meaning: "The restart would also bring a new kubelet binary."})
	FlagsChanged        = beforeRestart.add(Code{Name: "flags-changed", Class: Refuse, Overridable: true, Meaning: "The restart would also bring new flags, or new settings of the distribution."})
	SharedUnit          = beforeRestart.add(Code{Name: "shared-unit", Class: Refuse, Meaning: "Kubelet's systemd unit runs other programs too, so the agent restarts it only if `kubeletUnit` names it."})
	StartNeedsAPI       = beforeRestart.add(Code{Name: "start-needs-api", Class: Wait, Meaning: "The unit would not start kubelet again while the API server is out of reach."})
	KubeletUnsettled    = beforeRestart.add(Code{Name: "kubelet-unsettled", Class: Wait, Meaning: "Kubelet is starting or stopping."})
	KubeletUnhealthy    = beforeRestart.add(Code{Name: "kubelet-unhealthy", Class: Refuse, Overridable: true, Meaning: "Kubelet is already failing."})
	RestartLimit        = beforeRestart.add(Code{Name: "restart-limit", Class: Refuse, Overridable: true, Meaning: "The agent has restarted kubelet too often within the hour."})
	Fight               = beforeRestart.add(Code{Name: "fight", Class: Refuse, Overridable: true, Meaning: "Something keeps undoing the agent's writes. It is a warning while the agent only slows down."})
	BusUnavailable      = beforeRestart.add(Code{Name: "bus-unavailable", Class: Refuse, Meaning: "The agent cannot reach systemd."})
	BusDenied           = beforeRestart.add(Code{Name: "bus-denied", Class: Refuse, Meaning: "Systemd would deny the restart."})
	GuardFailed         = beforeRestart.add(Code{Name: "guard-failed", Class: Refuse, Overridable: true, Meaning: "The agent cannot start its rollback guard, so it does not restart kubelet."})
)

// The codes of the rollout.
var (
	NodeUnknown      = rollout.add(Code{Name: "node-unknown", Class: Wait, Overridable: true, Meaning: "The Node cannot be read, so it may be paused, and it cannot be cordoned."})
	WaitingForSlot   = rollout.add(Code{Name: "waiting-for-slot", Class: Wait, Routine: true, Meaning: "Other nodes are changing, or the Leases cannot be reached."})
	Staggered        = rollout.add(Code{Name: "staggered", Class: Wait, Routine: true, Meaning: "The daemon delays a change that it cannot coordinate."})
	RolloutHalted    = rollout.add(Code{Name: "rollout-halted", Class: Wait, Meaning: "A change failed on another node, or that node has gone silent."})
	WaitingForCanary = rollout.add(Code{Name: "waiting-for-canary", Class: Wait, Overridable: true, Routine: true, Meaning: "The config is new, and the canaries have not yet run it for long enough, or cannot be read just now."})
	CanaryFailed     = rollout.add(Code{Name: "canary-failed", Class: Wait, Overridable: true, Meaning: "A canary has the new config and is not healthy, so no other node starts on it."})
	CanaryMissing    = rollout.add(Code{Name: "canary-missing", Class: Refuse, Overridable: true, Meaning: "No Node has the canary's labels, one that has them has no agent, or the credential may not list Nodes."})
	Uncoordinated    = rollout.add(Code{Name: "uncoordinated", Class: Note, Meaning: "The credential cannot take Leases, so nodes do not wait for each other."})
	CordonFailed     = rollout.add(Code{Name: "cordon-failed", Class: Wait, Meaning: "The Node could not be cordoned."})
	CordonLeft       = rollout.add(Code{Name: "cordon-left", Class: Refuse, Meaning: "The agent could not lift its cordon yet. The daemon and the guard keep trying."})
	CordonKept       = rollout.add(Code{Name: "cordon-kept", Class: Note, Meaning: "Someone drained the Node during the agent's cordon, so the cordon stays."})
)

// The codes that come during and after a change.
var (
	WriteFailed      = change.add(Code{Name: "write-failed", Class: Refuse, Meaning: "A file could not be written."})
	EditConflict     = change.add(Code{Name: "edit-conflict", Class: Wait, Meaning: "Someone edited a file between the plan and the write, and that edit was kept."})
	RestartFailed    = change.add(Code{Name: "restart-failed", Class: Refuse, Meaning: "Systemd did not restart kubelet, and the files are as they were."})
	RolledBack       = change.add(Code{Name: "rolled-back", Class: Undone, Meaning: "Kubelet did not work with the new config, or it failed a pod. It runs with the old config again."})
	RollbackWaits    = change.add(Code{Name: "rollback-waits", Class: Undone, Meaning: "The change failed and the old files are restored, but a second restart would fail more pods. The rollback guard restarts kubelet once that is safe."})
	RollbackFailed   = change.add(Code{Name: "rollback-failed", Class: Undone, Meaning: "Kubelet does not run with the old config either. The finding has its last log lines."})
	ChangeUnfinished = change.add(Code{Name: "change-unfinished", Class: Wait, Meaning: "A change of kubelet was interrupted. The daemon and the rollback guard keep trying to finish or undo it."})
	NoProgress       = change.add(Code{Name: "no-progress", Class: Note, Meaning: "A step is still to be taken, or is needed again right after the agent took it. The daemon takes it a little later."})
	KubeletDown      = change.add(Code{Name: "kubelet-down", Class: Note, Meaning: "No kubelet runs, so the daemon applies nothing new."})
	RestartDue       = change.add(Code{Name: "restart-due", Class: Note, Meaning: "Kubelet has not been restarted since the agent wrote its config, and `restart: never` leaves that to you."})
	RunningUnknown   = change.add(Code{Name: "running-unknown", Class: Note, Meaning: "Kubelet's files are newer than kubelet, so it may not run with them."})
	CheckpointStale  = change.add(Code{Name: "checkpoint-stale", Class: Note, Meaning: "Kubelet would not start again from its checkpoint."})
	PublishFailed    = change.add(Code{Name: "publish-failed", Class: Note, Meaning: "The agent could not update the Node's annotations or labels. For `revert` this is an error."})
	HistoryFailed    = change.add(Code{Name: "history-failed", Class: Note, Meaning: "The list of the node's last changes cannot be read or written."})
	RescueFailed     = change.add(Code{Name: "rescue-failed", Class: Note, Meaning: "The daemon cannot leave its config or its program on the host, for commands over SSH."})
	LabelKept        = change.add(Code{Name: "label-kept", Class: Note, Meaning: "A pool's label stays, because a pod selects it."})
)

// The codes of the fences.
var (
	FenceMissing          = fences.add(Code{Name: "fence-missing", Class: Note, Shortfall: true, Meaning: "The pools have CPUs for guests, and the pods cannot be fenced off them. The finding says what is in the way."})
	FenceUnsupported      = fences.add(Code{Name: "fence-unsupported", Class: Refuse, Meaning: "The host has cgroup v1, or kubelet does not put pods into slices under `kubepods.slice`. The mode `strict` still works there."})
	FenceConflict         = fences.add(Code{Name: "fence-conflict", Class: Refuse, Meaning: "The pools, or someone else's setting, would leave a fence no CPU."})
	FenceCoversGuest      = fences.add(Code{Name: "fence-covers-guest", Class: Refuse, Overridable: true, Meaning: "A guest of Nova's runs inside a pod or a service, or libvirt would start it there, so the fence would move it."})
	FenceMovesTask        = fences.add(Code{Name: "fence-moves-task", Class: Refuse, Overridable: true, Meaning: "A thread of a pod or a service is pinned to CPUs outside its fence."})
	FenceBreaksUnit       = fences.add(Code{Name: "fence-breaks-unit", Class: Refuse, Overridable: true, Meaning: "A service, running or stopped, has `CPUAffinity` or `AllowedCPUs` outside the fence."})
	FenceSharesPins       = fences.add(Code{Name: "fence-shares-pins", Class: Refuse, Overridable: true, Aside: "pods share exclusive CPUs", Meaning: "Guaranteed pods hold every CPU inside the fence, so other pods run on theirs. Once the fence is on, this is a warning."})
	FenceFailed           = fences.add(Code{Name: "fence-failed", Class: Refuse, Meaning: "Systemd or the kernel did not do as it was asked. The daemon tries again."})
	FenceHoldsCPUs        = fences.add(Code{Name: "fence-holds-cpus", Class: Wait, Meaning: "A CPU is to go to Nova, and pods, services or interrupts can still run on it."})
	FencePending          = fences.add(Code{Name: "fence-pending", Class: Note, Shortfall: true, Meaning: "A fence waits for a restart of kubelet that is left to you, or was written on a saved host."})
	IRQUnmovable          = fences.add(Code{Name: "irq-unmovable", Class: Note, Meaning: "The kernel keeps some interrupts on the guests' CPUs. The finding gives the boot parameter that helps."})
	IRQBalanceUnreachable = fences.add(Code{Name: "irqbalance-unreachable", Class: Refuse, Meaning: "Irqbalance would move interrupts back, and has no socket. The finding gives the setting for it."})
)

// The codes about Nova.
var (
	GuestPinned          = nova.add(Code{Name: "guest-pinned", Class: Refuse, Overridable: true, Meaning: "A guest, running or shut off, is pinned to a CPU that is to leave Nova. For a CPU that has gone offline this is a warning."})
	GuestNeedsPool       = nova.add(Code{Name: "guest-needs-pool", Class: Refuse, Overridable: true, Meaning: "Nova has unpinned guests, and would not start without a shared set."})
	GuestFloating        = nova.add(Code{Name: "guest-floating", Class: Wait, Overridable: true, Shortfall: true, Meaning: "An unpinned guest still runs on CPUs that have left the shared set. It is a warning while nobody waits for those CPUs."})
	GuestMoveFailed      = nova.add(Code{Name: "guest-move-failed", Class: Refuse, Meaning: "Libvirt cannot be reached, or did not move an unpinned guest."})
	GuestsUnknown        = nova.add(Code{Name: "guests-unknown", Class: Refuse, Overridable: true, Meaning: "Libvirt's definitions of the guests cannot be read."})
	NovaHoldsCPUs        = nova.add(Code{Name: "nova-holds-cpus", Class: Wait, Overridable: true, Meaning: "Nova may still put a guest on a CPU that is to go to pods."})
	NovaConflict         = nova.add(Code{Name: "nova-conflict", Class: Refuse, Meaning: "Nova would not start with the agent's sets, or would not use them. Once the sets are given, this is a warning."})
	NovaRestartDue       = nova.add(Code{Name: "nova-restart-due", Class: Note, Shortfall: true, Meaning: "Nova-compute runs with other CPU sets or memory settings than the agent gives."})
	NovaRestartUnguarded = nova.add(Code{Name: "nova-restart-unguarded", Class: Note, Meaning: "The agent restarts the host's nova-compute, which can fail a build that is under way."})
	WaitingForNova       = nova.add(Code{Name: "waiting-for-nova", Class: Wait, Routine: true, Meaning: "Nova-compute is starting with new sets, or has not yet stayed up with them for long enough."})
	WaitingForController = nova.add(Code{Name: "waiting-for-controller", Class: Wait, Overridable: true, Routine: true, Meaning: "The controller has yet to disable or enable the compute service, replace the pod, or confirm Placement's totals. The finding says why."})
	NovaRolledBack       = nova.add(Code{Name: "nova-rolled-back", Class: Undone, Meaning: "Nova-compute did not come back with new sets, or a guest slipped onto a CPU that they lack. The earlier sets are restored."})
	NovaRollbackFailed   = nova.add(Code{Name: "nova-rollback-failed", Class: Undone, Meaning: "Nova-compute did not come back with the earlier sets either."})
	NovaUnmanaged        = nova.add(Code{Name: "nova-unmanaged", Class: Note, Meaning: "Nova keeps the settings that the agent last gave it, after a revert or under `nova: false`."})
)
