package code

// The codes that come before a restart.
var (
	Paused = beforeRestart.add(Code{
		Name: "paused", Class: Pause,
		Meaning: "Someone has stopped all changes on the node.",
		Advice:  "Once the config is right, run resume on the node, or remove the Node's pause annotation.",
	})
	Locked = beforeRestart.add(Code{
		Name: "locked", Class: Wait,
		Meaning: "Another agent is at work on the node.",
		Advice:  "Wait until its change is over. Of two daemons on one node, the second does nothing until the first ends.",
	})
	PodsDoNotFit = beforeRestart.add(Code{
		Name: "pods-do-not-fit", Class: Refuse, Overridable: true,
		Meaning: "Kubelet would fail running pods that no longer fit: in CPU, memory, huge pages, ephemeral storage or number.",
		Advice:  "Move the pods that the finding names off the node, or leave pods more. The daemon then goes ahead.",
	})
	PodsUnknown = beforeRestart.add(Code{
		Name: "pods-unknown", Class: Wait, Overridable: true,
		Meaning: "The node's pods cannot be listed.",
		Advice:  "Let the agent reach the API server. On a saved host, give it the pods with --pods.",
	})
	TasksUnknown = beforeRestart.add(Code{
		Name: "tasks-unknown", Class: Wait, Overridable: true,
		Meaning: "A process, a thread or a cgroup cannot be read, so the agent cannot tell whether the change would harm it.",
		Advice:  "Run the agent as root, with the host's /proc and /sys.",
	})
	PodSelectorStale = beforeRestart.add(Code{
		Name: "pod-selector-stale", Class: Refuse, Overridable: true,
		Meaning: "Kubelet would fail a pod that selects a label which the Node no longer has.",
		Advice:  "Put the label back, or move the pod.",
	})
	PodCannotPin = beforeRestart.add(Code{
		Name: "pod-cannot-pin", Class: Refuse, Overridable: true,
		Meaning: "Kubelet would fail a Guaranteed pod to which it cannot give CPUs of its own.",
		Advice:  "Move that pod off the node, or give the default pool more whole cores on one NUMA node.",
	})
	NodePressure = beforeRestart.add(Code{
		Name: "node-pressure", Class: Wait, Overridable: true,
		Meaning: "The node is short of memory, disk or process IDs, so kubelet would reject running pods.",
		Advice:  "Free memory, disk space or process IDs. The daemon goes ahead once the pressure has ended.",
	})
	PodNotTolerating = beforeRestart.add(Code{
		Name: "pod-not-tolerating", Class: Wait, Overridable: true,
		Meaning: "Kubelet would fail a pod that does not tolerate a NoExecute taint of the Node.",
		Advice:  "Remove the taint, or wait until the pod is evicted.",
	})
	DevicePodNotRunning = beforeRestart.add(Code{
		Name: "device-pod-not-running", Class: Wait, Overridable: true,
		Meaning: "Kubelet would fail a pod in which a container that has a plugin's device is not running.",
		Advice:  "Wait until the container runs. If it has ended for good, move its pod off the node.",
	})
	MemoryCheckpoint = beforeRestart.add(Code{
		Name: "memory-checkpoint", Class: Refuse, Overridable: true,
		Meaning: "Kubelet would not start from its memory_manager_state.",
		Advice:  "Drain the node, stop kubelet, remove that file, run apply, and start kubelet.",
	})
	PinnedPods = beforeRestart.add(Code{
		Name: "pinned-pods", Class: Refuse, Overridable: true,
		Meaning: "Resetting kubelet's checkpoint, by the agent or by kubelet's unit, would take pinned CPUs or memory from a pod.",
		Advice:  "Move those pods off the node. The daemon then goes ahead.",
	})
	CheckpointNeedsStop = beforeRestart.add(Code{
		Name: "checkpoint-needs-stop", Class: Refuse,
		Meaning: "Kubelet must be stopped to reset its CPU manager's checkpoint, and restart: never rules that out.",
		Advice:  "Set restart: auto, or stop kubelet and run apply.",
	})
	PendingEdits = beforeRestart.add(Code{
		Name: "pending-edits", Class: Refuse, Overridable: true,
		Meaning: "The restart would also bring someone else's edit of kubelet's config into effect.",
		Advice:  "Restart kubelet yourself, or take the edit back.",
	})
	BinaryReplaced = beforeRestart.add(Code{
		Name: "binary-replaced", Class: Refuse, Overridable: true,
		Meaning: "The restart would also bring a new kubelet binary.",
		Advice:  "Finish kubelet's upgrade by restarting it yourself.",
	})
	FlagsChanged = beforeRestart.add(Code{
		Name: "flags-changed", Class: Refuse, Overridable: true,
		Meaning: "The restart would also bring new flags, or new settings of the distribution.",
		Advice:  "Restart kubelet yourself, or take that change back.",
	})
	SharedUnit = beforeRestart.add(Code{
		Name: "shared-unit", Class: Refuse,
		Meaning: "Kubelet's systemd unit runs other programs too, so the agent restarts it only if kubeletUnit names it.",
		Advice:  "Name the unit in the setting kubeletUnit if its other programs may be restarted too. Otherwise set restart: never.",
	})
	StartNeedsAPI = beforeRestart.add(Code{
		Name: "start-needs-api", Class: Wait,
		Meaning: "The unit would not start kubelet again while the API server is out of reach.",
		Advice:  "Nothing. The daemon goes ahead once the API server answers.",
	})
	KubeletUnsettled = beforeRestart.add(Code{
		Name: "kubelet-unsettled", Class: Wait,
		Meaning: "Kubelet is starting or stopping.",
		Advice:  "Nothing, unless it lasts. Then look for the cause in kubelet's log.",
	})
	KubeletUnhealthy = beforeRestart.add(Code{
		Name: "kubelet-unhealthy", Class: Refuse, Overridable: true,
		Meaning: "Kubelet is already failing.",
		Advice:  "Look for the cause in kubelet's log, and mend that first.",
	})
	RestartLimit = beforeRestart.add(Code{
		Name: "restart-limit", Class: Refuse, Overridable: true,
		Meaning: "The agent has restarted kubelet too often within the hour.",
		Advice:  "Wait for the time that the finding gives, or raise the setting maxRestartsPerHour.",
	})
	Fight = beforeRestart.add(Code{
		Name: "fight", Class: Refuse, Overridable: true,
		Meaning: "Something keeps undoing the agent's writes. It is a warning while the agent only slows down.",
		Advice:  "Find the other writer, and have it leave these keys alone. With a drop-in directory for kubelet, each has a file of its own.",
	})
	BusUnavailable = beforeRestart.add(Code{
		Name: "bus-unavailable", Class: Refuse,
		Meaning: "The agent cannot reach systemd.",
		Advice:  "Check that D-Bus runs, and in a pod that the host's /run/dbus is mounted under the host root.",
	})
	BusDenied = beforeRestart.add(Code{
		Name: "bus-denied", Class: Refuse,
		Meaning: "Systemd would deny the restart.",
		Advice:  "Run the agent as root, or grant it org.freedesktop.systemd1.manage-units. In a pod, check AppArmor and SELinux.",
	})
	GuardFailed = beforeRestart.add(Code{
		Name: "guard-failed", Class: Refuse, Overridable: true,
		Meaning: "The agent cannot start its rollback guard, so it does not restart kubelet.",
		Advice:  "Make the state directory and /etc/systemd/system writable, and let programs run from the first.",
	})
)
