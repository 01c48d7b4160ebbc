package irq

// Record says where the agent has steered interrupts.
type Record struct {
	// CPUs are those inside the fence, and "" while it is off.
	CPUs string `json:"cpus,omitempty"`
	// IsNew says that the fence has yet to get there for the first time. The rest of that move is no repair, and needs a turn.
	IsNew   bool    `json:"isNew,omitempty"`
	Steered Steered `json:"-"`
}

// Steered is what the agent has done to the kernel and to irqbalance since the host booted.
type Steered struct {
	// Affinities holds each of the kernel's settings that the agent has seen, by its file.
	Affinities map[string]Affinity `json:"affinities,omitempty"`
	// Bans holds the CPUs that each irqbalance process, by its ID, was told to leave alone.
	Bans map[string]string `json:"bans,omitempty"`
}

// Affinity is saved before it is written, so the kernel may have either Found or Written.
type Affinity struct {
	// Original is the last value that was not the agent's.
	Original string `json:"original"`
	Found    string `json:"found"`
	Written  string `json:"written"`
	// IsRefused says that the kernel did not take Written.
	IsRefused bool `json:"isRefused,omitempty"`
	// Spilled is a value that the kernel had no room for. Written has more CPUs instead.
	Spilled string `json:"spilled,omitempty"`
	// Node is the NUMA node of the device, if that was needed.
	Node *int `json:"node,omitempty"`
}

// OfThisBoot implements state.Perishable.
func (r *Record) OfThisBoot() any { return &r.Steered }

// Refused returns the files of the settings that the kernel did not let the agent change.
func (r Record) Refused() map[string]bool {
	refused := map[string]bool{}
	for file, affinity := range r.Steered.Affinities {
		if affinity.IsRefused {
			refused[file] = true
		}
	}
	return refused
}
