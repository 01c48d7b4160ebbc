package code

// The codes about the input.
var (
	SettingsInvalid = input.add(Code{
		Name: "settings-invalid", Class: Refuse, Aside: "the config is invalid, so the last good one is in force",
		Meaning: "The agent's config is invalid or empty. A running daemon keeps the last good one, and only warns.",
		Advice:  "Correct the line that the finding names. The command validate checks a config without a node.",
	})
	FileBusy = input.add(Code{
		Name: "file-busy", Class: Wait,
		Meaning: "Another process still has the config, the facts or a kubelet file open for writing.",
		Advice:  "Nothing, unless it lasts. Then find the writer, with lsof for example, and let it finish.",
	})
	FactsMissing = input.add(Code{
		Name: "facts-missing", Class: Wait,
		Meaning: "The config has no pools, and the file with the pools does not exist yet.",
		Advice:  "Write that file, give the config pools, or set facts: sysfs to accept a guess.",
	})
	FactsUnreadable = input.add(Code{
		Name: "facts-unreadable", Class: Refuse,
		Meaning: "The facts file cannot be read.",
		Advice:  "Make the file readable for the agent, and keep it under 1 MiB.",
	})
	FactsInvalid = input.add(Code{
		Name: "facts-invalid", Class: Refuse,
		Meaning: "The facts file does not describe pools.",
		Advice:  "Correct the file, or the program that writes it. docs/pools.md has its format.",
	})
	SetListMismatch = input.add(Code{
		Name: "set-list-mismatch", Class: Refuse,
		Meaning: "A pool's set and list name different CPUs.",
		Advice:  "Make the two agree, or keep only one of them.",
	})
	SourceLost = input.add(Code{
		Name: "source-lost", Class: Refuse,
		Meaning: "Something that the agent has applied before is now missing: the file with the pools, the config, or the setting role.",
		Advice:  "Put it back. If the change is meant, name the new source in the config, or run revert first.",
	})
	SourcesDisagree = input.add(Code{
		Name: "sources-disagree", Class: Refuse,
		Meaning: "The config and the facts file both give pools, and those differ. Or nothing gives any, and two of the node's own settings claim one CPU.",
		Advice:  "To go by the config, set facts: off. To go by the file, take the pools out of the config. Otherwise mend one of the two settings.",
	})
	DefaultLeftOut = input.add(Code{
		Name: "default-left-out", Class: Note,
		Meaning: "A saved host does not show its cgroups or its memory, so the plan lacks the fence or the split that the host itself would get.",
		Advice:  "Save /sys/fs/cgroup and /proc/meminfo too, or run plan on the host itself.",
	})
	PoolsAdopted = input.add(Code{
		Name: "pools-adopted", Class: Note,
		Meaning: "Neither the config nor a file gives pools, so the node has those that Nova's sets, its poll threads and kubelet's reservation showed.",
		Advice:  "Run import, or import --fleet, and ship what it prints as the config.",
	})
	PoolsGuessed = input.add(Code{
		Name: "pools-guessed", Class: Note,
		Meaning: "Neither the config nor a file gives pools, so the agent guesses them from sysfs.",
		Advice:  "Write the pools down, or set facts: sysfs to accept the guess.",
	})
	GuessLowersReservation = input.add(Code{
		Name: "guess-lowers-reservation", Class: Refuse, Overridable: true,
		Meaning: "The pools are only a guess, and applying it would raise allocatable CPU.",
		Advice:  "Wait for the file with the pools, or set facts: sysfs to accept the guess.",
	})
	ProfileUnknown = input.add(Code{
		Name: "profile-unknown", Class: Wait,
		Meaning: "The profile is not in the config, or the Node's labels are not known yet.",
		Advice:  "Correct the setting profile, or let the agent read its Node.",
	})
	SeveralProfiles = input.add(Code{
		Name: "several-profiles", Class: Refuse,
		Meaning: "More than one profile matches the Node.",
		Advice:  "Change the Node's labels or the profiles so that only one matches.",
	})
	SysfsUnreadable = input.add(Code{
		Name: "sysfs-unreadable", Class: Refuse,
		Meaning: "The CPUs cannot be read from sysfs, or the memory that is to be split from procfs.",
		Advice:  "Check that --host-root holds the host's /sys and /proc.",
	})
	FileUnreadable = input.add(Code{
		Name: "file-unreadable", Class: Refuse,
		Meaning: "A file of kubelet's or Nova's cannot be read.",
		Advice:  "Run the agent as root, and check the file that the finding names.",
	})
	UnitUnreadable = input.add(Code{
		Name: "unit-unreadable", Class: Refuse,
		Meaning: "Kubelet's systemd unit cannot be read.",
		Advice:  "Correct the unit's file, or run the agent as root.",
	})
	PodsInvalid = input.add(Code{
		Name: "pods-invalid", Class: Refuse,
		Meaning: "The file given with --pods is not a list of this node's pods.",
		Advice:  "Save this node's pods with kubectl get pods -A -o json --field-selector spec.nodeName=NODE.",
	})
	StateUnreadable = input.add(Code{
		Name: "state-unreadable", Class: Refuse,
		Meaning: "The agent's state cannot be read. For plan this is a warning.",
		Advice:  "Run the agent as root.",
	})
	StateInvalid = input.add(Code{
		Name: "state-invalid", Class: Refuse,
		Meaning: "A state file is damaged, and is left alone.",
		Advice:  "Restore the file from a backup, or take the damaged record out of it. The agent then no longer knows what it had recorded there.",
	})
	StateTooNew = input.add(Code{
		Name: "state-too-new", Class: Refuse,
		Meaning: "A newer agent wrote a state file, which is left alone.",
		Advice:  "Run the newer agent that wrote it. To go back to this one, first run revert with that.",
	})
)
