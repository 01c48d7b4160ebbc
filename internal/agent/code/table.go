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
	vswitch       = &Group{Title: "Open vSwitch"}
)

// Table holds every code that the agent gives. The command explain prints it.
var Table = []*Group{input, pools, memory, kubeletConfig, beforeRestart, rollout, change, fences, nova, vswitch}
