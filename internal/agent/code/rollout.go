package code

// The codes of the rollout.
var (
	NodeUnknown = rollout.add(Code{
		Name: "node-unknown", Class: Wait, Overridable: true,
		Meaning: "The Node cannot be read, so it may be paused, and it cannot be cordoned.",
		Advice:  "Check the agent's credential and its way to the API server. The daemon goes ahead once it can read the Node.",
	})
	WaitingForSlot = rollout.add(Code{
		Name: "waiting-for-slot", Class: Wait, Routine: true,
		Meaning: "Other nodes are changing, or the Leases cannot be reached.",
		Advice:  "Nothing. The daemon goes ahead when its turn comes, and status shows who is changing.",
	})
	Staggered = rollout.add(Code{
		Name: "staggered", Class: Wait, Routine: true,
		Meaning: "The daemon delays a change that it cannot coordinate.",
		Advice:  "Nothing. The daemon goes ahead after the delay.",
	})
	RolloutHalted = rollout.add(Code{
		Name: "rollout-halted", Class: Wait,
		Meaning: "A change failed on another node, or that node has gone silent.",
		Advice:  "Correct the config or the pools, or bring the node that the finding names back. To go on regardless, delete its Lease.",
	})
	WaitingForCanary = rollout.add(Code{
		Name: "waiting-for-canary", Class: Wait, Overridable: true, Routine: true,
		Meaning: "The config is new, and the canaries have not yet run it for long enough, or cannot be read just now.",
		Advice:  "Nothing, unless it outlasts the soak. Then check that the canaries have the very same config.",
	})
	CanaryFailed = rollout.add(Code{
		Name: "canary-failed", Class: Wait, Overridable: true,
		Meaning: "A canary has the new config and is not healthy, so no other node starts on it.",
		Advice:  "Correct the config, or repair the canary. The command status with its name shows what is wrong there.",
	})
	CanaryMissing = rollout.add(Code{
		Name: "canary-missing", Class: Refuse, Overridable: true,
		Meaning: "No Node has the canary's labels, one that has them has no agent, or the credential may not list Nodes.",
		Advice:  "Label a Node that runs the agent, correct canary in the config, or give the agent a credential that may list Nodes.",
	})
	Uncoordinated = rollout.add(Code{
		Name: "uncoordinated", Class: Note,
		Meaning: "The credential cannot take Leases, so nodes do not wait for each other.",
		Advice:  "Give the agent a credential that may take Leases, or change a few nodes at a time.",
	})
	CordonFailed = rollout.add(Code{
		Name: "cordon-failed", Class: Wait,
		Meaning: "The Node could not be cordoned.",
		Advice:  "Check that the agent's credential may patch its Node. The daemon tries again.",
	})
	CordonLeft = rollout.add(Code{
		Name: "cordon-left", Class: Refuse,
		Meaning: "The agent could not lift its cordon yet. The daemon and the guard keep trying.",
		Advice:  "Let the node reach the API server. Or run kubectl uncordon, and remove the annotation that the finding names.",
	})
	CordonKept = rollout.add(Code{
		Name: "cordon-kept", Class: Note,
		Meaning: "Someone drained the Node during the agent's cordon, so the cordon stays.",
		Advice:  "Run kubectl uncordon when the Node should take pods again.",
	})
)
