package code

// The codes that come during and after a change.
var (
	WriteFailed = change.add(Code{
		Name: "write-failed", Class: Refuse,
		Meaning: "A file could not be written.",
		Advice:  "Run the agent as root, and check that the file system is writable and has space.",
	})
	EditConflict = change.add(Code{
		Name: "edit-conflict", Class: Wait,
		Meaning: "Someone edited a file between the plan and the write, and that edit was kept.",
		Advice:  "Nothing under the daemon, which tries again. If you ran a command, run it again.",
	})
	RestartFailed = change.add(Code{
		Name: "restart-failed", Class: Refuse,
		Meaning: "Systemd did not restart kubelet, and the files are as they were.",
		Advice:  "Look for the cause in systemd's log. The daemon tries again.",
	})
	RolledBack = change.add(Code{
		Name: "rolled-back", Class: Undone,
		Meaning: "Kubelet did not work with the new config, or it failed a pod. It runs with the old config again.",
		Advice:  "Correct the config or the pools. To try the same change again, run apply --retry, or give the Node's retry annotation a new value.",
	})
	RollbackWaits = change.add(Code{
		Name: "rollback-waits", Class: Undone,
		Meaning: "The change failed and the old files are restored, but a second restart would fail more pods. The rollback guard restarts kubelet once that is safe.",
		Advice:  "Remove what the finding names, and the agent restarts kubelet. To go ahead regardless, restart kubelet yourself.",
	})
	RollbackFailed = change.add(Code{
		Name: "rollback-failed", Class: Undone,
		Meaning: "Kubelet does not run with the old config either. The finding has its last log lines.",
		Advice:  "Log in to the node, mend what kubelet's log names, and start kubelet. docs/troubleshooting.md has the steps.",
	})
	ChangeUnfinished = change.add(Code{
		Name: "change-unfinished", Class: Wait,
		Meaning: "A change of kubelet was interrupted. The daemon and the rollback guard keep trying to finish or undo it.",
		Advice:  "Nothing, unless it lasts. Then run status --local on the node to see how far it is.",
	})
	NoProgress = change.add(Code{
		Name: "no-progress", Class: Note,
		Meaning: "A step is still to be taken, or is needed again right after the agent took it. The daemon takes it a little later.",
		Advice:  "Nothing under the daemon. If you ran a command, run it again.",
	})
	KubeletDown = change.add(Code{
		Name: "kubelet-down", Class: Note,
		Meaning: "No kubelet runs, so the daemon applies nothing new.",
		Advice:  "Start kubelet, or look for the cause in its log. The agent then checks and applies the new pools.",
	})
	RestartDue = change.add(Code{
		Name: "restart-due", Class: Note,
		Meaning: "Kubelet has not been restarted since the agent wrote its config, and restart: never leaves that to you.",
		Advice:  "Restart kubelet when it suits you.",
	})
	RunningUnknown = change.add(Code{
		Name: "running-unknown", Class: Note,
		Meaning: "Kubelet's files are newer than kubelet, so it may not run with them.",
		Advice:  "Restart kubelet once. With reserve: count it is enough for the agent to reach the API server.",
	})
	CheckpointStale = change.add(Code{
		Name: "checkpoint-stale", Class: Note,
		Meaning: "Kubelet would not start again from its checkpoint.",
		Advice:  "Keep the daemon running, which repairs the file as soon as kubelet is down. Keep one CPU of the default pool free of pinned pods.",
	})
	PublishFailed = change.add(Code{
		Name: "publish-failed", Class: Note,
		Meaning: "The agent could not update the Node's annotations or labels. For revert this is an error.",
		Advice:  "Check the agent's credential and its way to the API server. The daemon catches up by itself.",
	})
	HistoryFailed = change.add(Code{
		Name: "history-failed", Class: Note,
		Meaning: "The list of the node's last changes cannot be read or written.",
		Advice:  "Free space in the state directory, or remove history.json there.",
	})
	RescueFailed = change.add(Code{
		Name: "rescue-failed", Class: Note,
		Meaning: "The daemon cannot leave its config or its program on the host, for commands over SSH.",
		Advice:  "Free space in the state directory.",
	})
	LabelKept = change.add(Code{
		Name: "label-kept", Class: Note,
		Meaning: "A pool's label stays, because a pod selects it.",
		Advice:  "Move the pod off the node, and the agent then removes the label.",
	})
)
