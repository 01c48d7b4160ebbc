package fence

// Record is saved before anything is changed, so it says where the fence is going.
type Record struct {
	CPUs string `json:"cpus,omitempty"`
	// IsMoving says that it has not been verified there, and IsLifting that it is coming off.
	IsMoving  bool `json:"isMoving,omitempty"`
	IsLifting bool `json:"isLifting,omitempty"`
	// IsNew says that the fence has yet to get there for the first time. The rest of that move is no repair, and needs a turn.
	IsNew bool `json:"isNew,omitempty"`
	// Before holds the CPUs of each unit that someone else had already confined.
	Before map[string]string `json:"before,omitempty"`
	// Members are the top-level slices that the host fence encloses besides its usual ones. Spared are those
	// in which something was found to be pinned outside, and which would look like any other while that starts.
	Members []string `json:"members,omitempty"`
	Spared  []string `json:"spared,omitempty"`
	// KeptOff says whom the default fence would have harmed.
	KeptOff string   `json:"keptOff,omitempty"`
	Kept    KeptPins `json:"-"`
}

// KeptPins are those of the host's threads, on a kernel that erases them.
type KeptPins struct {
	Pins []Pin `json:"pins,omitempty"`
	// MayBeErased says that they have yet to be put back.
	MayBeErased bool `json:"mayBeErased,omitempty"`
}

// Pin is the CPUs that a thread has chosen for itself.
type Pin struct {
	PID int `json:"pid"`
	// ProcessID tells the process from a later one with its PID.
	ProcessID string `json:"processID"`
	TID       int    `json:"tid"`
	CPUs      string `json:"cpus"`
}

// OfThisBoot implements state.Perishable.
func (r *Record) OfThisBoot() any { return &r.Kept }

func (r Record) isOn() bool { return r.CPUs != "" && !r.IsLifting }

func (r Record) exists() bool { return r.CPUs != "" || r.IsLifting }
