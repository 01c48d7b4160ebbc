// Package cpupool reads a machine's CPU topology and its pools, and works out
// what kubelet must reserve so that allocatable CPU equals the default pool:
//
//	system-reserved = total − kube-reserved − default pool
//
// Pools come from ParseFacts, Allocate, Reallocate or Guess, and Resolve checks
// them against the machine. The package does no I/O but through an fs.FS.
package cpupool
