package kubeletcfg

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// gateTable is what real kubelets answered. Its header explains the marks.
//
//go:embed gates.txt
var gateTable string

// gateChanges is what Kubernetes' own list says of later minors, whose kubelets could not be probed.
//
//go:embed gates_published.txt
var gateChanges string

const (
	gateUnknown     = '.'
	gateAlpha       = 'a'
	gateLockedTrue  = 'T'
	gateLockedFalse = 'F'

	// A fix can bring a new gate to the patch releases of this many older minors.
	gateBackportReach = 3
)

// gateRejection says why kubelet 1.minor would refuse to start with this feature
// gate setting. It returns "" if kubelet accepts it, and whenever that is in
// doubt: leaving out a gate that works changes the node without cause.
func gateRejection(minor int, name string, value bool) string {
	cause := cmp.Or(gateDocumentedCause(minor, name, value), gatePublishedCause(minor, name, value), gateLookup(name).cause(minor, value))
	if cause == "" {
		return ""
	}
	return fmt.Sprintf("kubelet 1.%d %s", minor, cause)
}

// gateDocumentedCause covers, from Kubernetes' documentation, minors that could
// not be probed.
func gateDocumentedCause(minor int, name string, value bool) string {
	switch {
	case name == "CPUManager" && !value && 26 <= minor && minor <= 28:
		return "locks it to true"
	case name == "DevicePlugins" && minor == 28:
		return "no longer knows it"
	}
	return ""
}

// gatePublishedCause judges by the gate's last change up to this minor.
func gatePublishedCause(minor int, name string, value bool) string {
	cause := ""
	for line := range strings.Lines(gateChanges) {
		row := strings.Fields(line)
		if len(row) != 3 || row[2] != name || Version("v"+row[0]).Minor() > minor {
			continue
		}
		switch mark := row[1][0]; {
		case mark == gateUnknown:
			cause = "no longer knows it"
		case mark == gateLockedTrue && !value, mark == gateLockedFalse && value:
			cause = fmt.Sprintf("locks it to %t", !value)
		}
	}
	return cause
}

// gateHistory has one gate's mark in each of the probed minors, oldest first.
type gateHistory struct {
	minors []int
	marks  string
}

// gateLookup returns an empty history for a name that is not in the table. That
// may be a typo, but also a gate that no probed kubelet listed, or a vendor's.
func gateLookup(name string) gateHistory {
	var minors []int
	for line := range strings.Lines(gateTable) {
		first, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case first == "#":
		case first == "versions":
			for version := range strings.FieldsSeq(rest) {
				minor, _ := strconv.Atoi(strings.Split(version, ".")[1])
				minors = append(minors, minor)
			}
		case rest == name:
			return gateHistory{minors: minors, marks: first}
		}
	}
	return gateHistory{}
}

// cause judges by the newest probed minor that is no newer than this one: a
// gate that was removed stays removed, and one that was locked stays locked
// until it is removed.
func (h gateHistory) cause(minor int, value bool) string {
	at, probed := slices.BinarySearch(h.minors, minor)
	if !probed {
		at--
	}
	if at < 0 {
		return ""
	}
	switch mark := h.marks[at]; {
	case mark == gateUnknown:
		return h.unknownCause(at, probed)
	case mark == gateLockedTrue && !value, mark == gateLockedFalse && value:
		locked := fmt.Sprintf("locks it to %t", !value)
		switch next := h.marks[at+1:]; {
		case probed || next != "" && next[0] == mark:
			return locked
		case next == "" || next[0] == gateUnknown:
			return locked + " or no longer knows it"
		}
	}
	return ""
}

func (h gateHistory) unknownCause(at int, probed bool) string {
	later := strings.TrimLeft(h.marks[at:], string(gateUnknown))
	if later == "" {
		return "no longer knows it"
	}
	// Only one patch release of each minor was probed. New features, which start
	// as alpha, never reach the others, but a fix's gate may have.
	earliestBirth := h.minors[len(h.marks)-len(later)-1] + 1
	if probed && (later[0] == gateAlpha || earliestBirth-h.minors[at] > gateBackportReach) {
		return "does not know it"
	}
	return ""
}
