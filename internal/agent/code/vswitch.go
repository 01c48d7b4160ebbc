package code

// The codes about a pool with the role pmd.
var (
	MaskUnfit = vswitch.add(Code{
		Name: "mask-unfit", Class: Refuse,
		Meaning: "On the pool's CPUs, the switch would leave a queue unpolled, drop a pinned queue's CPU, poll a port from another NUMA node, or fail to pin a thread.",
		Advice:  "Change the pool, or what the finding names in the switch.",
	})
	PortsRestart = vswitch.add(Code{
		Name: "ports-restart", Class: Refuse, Overridable: true,
		Meaning: "The number of poll threads is to change, for which the switch stops and restarts each of its physical ports.",
		Advice:  "Allow it on a node when a short loss of its traffic suits you. A swap of as many CPUs restarts nothing.",
	})
	SwitchSilent = vswitch.add(Code{
		Name: "switch-silent", Class: Wait, Shortfall: true, Overridable: true,
		Meaning: "Open vSwitch does not answer. It keeps the CPUs that it had, and only a change that needs those waits.",
		Advice:  "Start it, or look for the cause in its log. The daemon tries again.",
	})
	MaskContested = vswitch.add(Code{
		Name: "mask-contested", Class: Note, Shortfall: true,
		Meaning: "Another program has overwritten pmd-cpu-mask a second time, so the agent leaves it alone.",
		Advice:  "Take the mask out of the deployer's settings, and ask for a retry. Or give the pool the role dpdk and the deployer's CPUs.",
	})
	MaskRolledBack = vswitch.add(Code{
		Name: "mask-rolled-back", Class: Undone,
		Meaning: "Under the new mask a poll thread was not on its CPU, or a queue was not polled. The agent restores the old mask as soon as the switch's database answers.",
		Advice:  "Look into ovs-vswitchd's log. To try the same CPUs again, run apply --retry, or give the Node's retry annotation a new value.",
	})
)
