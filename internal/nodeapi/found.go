package nodeapi

// Found is what a node runs with, whoever has set that up.
type Found struct {
	Pools []FoundPool `json:"pools"`
	// Conflicts each name two sources that disagree.
	Conflicts []string `json:"conflicts,omitempty"`
	// Unseen says why there may be more.
	Unseen string `json:"unseen,omitempty"`
}

// FoundPool is a pool with the words that give it the same CPUs in a config: a count, the rest, or else its list.
type FoundPool struct {
	Name       string `json:"name"`
	CPUs       string `json:"cpus"`
	Source     string `json:"source"`
	Cores      int    `json:"cores,omitempty"`
	PerMachine bool   `json:"perMachine,omitempty"`
	IsRest     bool   `json:"rest,omitempty"`
}

// Comparison is how the pools that a node is to have compare with what it runs with.
type Comparison struct {
	// Differences say what would go from what to what. Without any, the two are equal.
	Differences []string `json:"differences,omitempty"`
}

// Spare is the whole cores that a pool could give up now.
type Spare struct {
	Cores int `json:"cores"`
	// ByNode counts them on each NUMA node, in the order of those, if there are several.
	ByNode []int `json:"byNode,omitempty"`
}
