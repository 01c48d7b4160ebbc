package code

// The codes of the rollout.
var (
	NodeUnknown = rollout.add(Code{
		Name: "node-unknown", Class: Wait, Overridable: true,
		Meaning: "The Node cannot be read, so it may be paused, and new pods cannot be kept off it.",
		Advice:  "Check the agent's credential and its way to the API server. The daemon goes ahead once it can read the Node.",
	})
	WaitingForSlot = rollout.add(Code{
		Name: "waiting-for-slot", Class: Wait, Routine: true,
		Meaning: "Other nodes are changing, or the Leases cannot be reached.",
		Advice:  "Nothing. The daemon goes ahead when its turn comes, and status shows who is changing.",
	})
	CannotTakeTurns = rollout.add(Code{
		Name: "cannot-take-turns", Class: Refuse,
		Meaning: "The daemon's credential cannot take the Leases with which nodes take turns.",
		Advice:  "For units, run kubectl apply -k deploy/unit once. Or run apply on one node after another, or set maxConcurrentRestarts to 0.",
	})
	NodeInMaintenance = rollout.add(Code{
		Name: "node-in-maintenance", Class: Wait, Overridable: true,
		Meaning: "Another tool is rebooting or draining the node.",
		Advice:  "Nothing. The daemon goes ahead when that is over.",
	})
	PodsUnready = rollout.add(Code{
		Name: "pods-unready", Class: Refuse,
		Meaning: "Pods were Ready before the node's change, and not after it. The change stays, and the rollout halts.",
		Advice:  "Undo or correct the edit. If it is not the cause, give the Node's retry annotation a new value, or delete its Lease.",
	})
	RolloutHalted = rollout.add(Code{
		Name: "rollout-halted", Class: Wait,
		Meaning: "A change failed on another node, or that node has gone silent.",
		Advice:  "Correct the config or the pools, or bring the node that the finding names back. To go on regardless, delete its Lease.",
	})
	WaitingForCanary = rollout.add(Code{
		Name: "waiting-for-canary", Class: Wait, Overridable: true, Routine: true,
		Meaning: "The canaries go first, and have not yet been healthy for long enough, or cannot be read just now.",
		Advice:  "Nothing, unless it outlasts the soak. Then check that the canaries have the very same config.",
	})
	CanaryFailed = rollout.add(Code{
		Name: "canary-failed", Class: Wait, Overridable: true,
		Meaning: "A canary is not healthy, so no other node starts on a change.",
		Advice:  "Correct the config, or repair the canary. The command status with its name shows what is wrong there.",
	})
	CanaryMissing = rollout.add(Code{
		Name: "canary-missing", Class: Refuse, Overridable: true,
		Meaning: "No Node has the canary's labels, one that has them has no agent, or the credential may not list Nodes.",
		Advice:  "Label a Node that runs the agent, correct canary in the config, or let units take turns with kubectl apply -k deploy/unit.",
	})
	Uncoordinated = rollout.add(Code{
		Name: "uncoordinated", Class: Note,
		Meaning: "A typed command could not take a turn, and did not wait for other nodes.",
		Advice:  "Let units take turns with kubectl apply -k deploy/unit, or change a few nodes at a time.",
	})
	CordonFailed = rollout.add(Code{
		Name: "cordon-failed", Class: Wait,
		Meaning: "The Node could be neither tainted nor cordoned for a restart.",
		Advice:  "Check that the agent's credential may patch its Node. The daemon tries again.",
	})
	CordonLeft = rollout.add(Code{
		Name: "cordon-left", Class: Refuse,
		Meaning: "The agent could not take its taint or its cordon away yet. The daemon and the guard keep trying.",
		Advice:  "Let the node reach the API server. Or take it away by hand, as the finding says.",
	})
	CordonKept = rollout.add(Code{
		Name: "cordon-kept", Class: Note,
		Meaning: "Someone drained the Node during the agent's cordon, so the cordon stays.",
		Advice:  "Run kubectl uncordon when the Node should take pods again.",
	})
)
