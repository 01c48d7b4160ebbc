package code

// The codes about the pools.
var (
	PoolOverlap = pools.add(Code{
		Name: "pool-overlap", Class: Refuse,
		Meaning: "Two pools have the same CPU.",
		Advice:  "Give each CPU to one pool.",
	})
	UnknownCPU = pools.add(Code{
		Name: "unknown-cpu", Class: Refuse,
		Meaning: "A pool names a CPU that the machine does not have.",
		Advice:  "Correct the pool, or give machines of this kind a profile of their own.",
	})
	PoolRequest = pools.add(Code{
		Name: "pool-request", Class: Refuse,
		Meaning: "The machine cannot give a pool what it asks for.",
		Advice:  "Ask for fewer cores, or give machines of this kind a profile of their own.",
	})
	NoDefaultPool = pools.add(Code{
		Name: "no-default-pool", Class: Refuse,
		Meaning: "No pool is for ordinary pods.",
		Advice:  "Give one pool the role default. For a node that is to run no ordinary pods, set allowNoDefaultPool: true.",
	})
	SeveralDefaultPools = pools.add(Code{
		Name: "several-default-pools", Class: Refuse,
		Meaning: "More than one pool is for ordinary pods.",
		Advice:  "Choose one in the setting defaultPool.",
	})
	NegativeReservation = pools.add(Code{
		Name: "negative-reservation", Class: Refuse,
		Meaning: "The default pool and kube-reserved are more than the machine has.",
		Advice:  "Lower kubeReserved, or make the default pool smaller.",
	})
	CPUsPromisedTwice = pools.add(Code{
		Name: "cpus-promised-twice", Class: Note, Shortfall: true,
		Meaning: "Nova, a guest or a poll thread has CPUs of someone else's pool, and the agent cannot take them away.",
		Advice:  "Give Nova the sets that the finding names, move the guest or the poll thread, or change the pools to match what runs.",
	})
	NoRoomToSwap = pools.add(Code{
		Name: "no-room-to-swap", Class: Refuse,
		Meaning: "Pods must leave a CPU to the switch before they get one of its own, and they cannot.",
		Advice:  "Leave pods a CPU that stays theirs. Under reserve: strict, turn the pods' fence on. Or move the CPUs in two changes.",
	})
	PollThreadPinned = pools.add(Code{
		Name: "poll-thread-pinned", Class: Refuse, Overridable: true,
		Meaning: "A poll thread of Open vSwitch spins on a CPU that is to go to pods or to Nova.",
		Advice:  "Put those CPUs into a pool with the role dpdk, or give the switch a pool with the role pmd, to which the agent then moves its threads.",
	})
	UnassignedCPUs = pools.add(Code{
		Name: "unassigned-cpus", Class: Note,
		Meaning: "Some CPUs are in no pool.",
		Advice:  "Add them to a pool, or let one pool be rest. Until then they count as reserved.",
	})
	OfflineCPU = pools.add(Code{
		Name: "offline-cpu", Class: Note,
		Meaning: "A pool has offline CPUs, which are left out.",
		Advice:  "Bring them online, or take them out of the pool.",
	})
	SplitCore = pools.add(Code{
		Name: "split-core", Class: Note,
		Meaning: "The threads of one core are in different pools.",
		Advice:  "Give each pool whole cores, so that two tenants never share one.",
	})
	IsolatedInDefault = pools.add(Code{
		Name: "isolated-in-default", Class: Note,
		Meaning: "The default pool has CPUs that the kernel isolates.",
		Advice:  "Move them to another pool, or take them out of isolcpus. The kernel balances no load on them.",
	})
	UnseenCPUs = pools.add(Code{
		Name: "unseen-cpus", Class: Note,
		Meaning: "Some CPUs have never been seen online, so pools that ask for a number of cores may change when they come online.",
		Advice:  "Bring them online once, or list the pools' CPUs. If they are off for good, nothing is needed.",
	})
)
