package census

import "regexp"

// pollName matches the names that Open vSwitch, DPDK and VPP give to threads which need a CPU each.
var pollName = regexp.MustCompile(`^(pmd-c\d+|pmd\d+|lcore-(worker|slave)-\d+|dpdk-worker\d+|vpp_wk_\d+)`)

// IsPollThread reports whether a thread spins on its CPU, waiting for packets.
func IsPollThread(t Thread) bool { return pollName.MatchString(t.Name) }
