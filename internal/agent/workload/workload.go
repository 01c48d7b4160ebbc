// Package workload describes what runs on a node and must not be harmed: pods,
// as kubelet counts them, and guests.
package workload
