package kubeletcfg

import (
	"strings"
	"testing"
)

func TestGateRejection(t *testing.T) {
	for _, c := range []struct {
		minor int
		name  string
		value bool
		want  string
	}{
		{14, "CPUManager", false, ""},
		{25, "CPUManager", false, ""},
		{26, "CPUManager", false, "kubelet 1.26 locks it to true"},
		{26, "CPUManager", true, ""},
		{29, "CPUManager", false, "kubelet 1.29 locks it to true"},
		{32, "CPUManager", true, ""},
		{33, "CPUManager", true, "kubelet 1.33 no longer knows it"},
		{40, "CPUManager", true, "kubelet 1.40 no longer knows it"},

		{14, "DevicePlugins", true, ""},
		{27, "DevicePlugins", true, ""},
		{28, "DevicePlugins", true, "kubelet 1.28 no longer knows it"},
		{29, "DevicePlugins", true, "kubelet 1.29 no longer knows it"},

		{14, "RotateKubeletClientCertificate", true, ""},
		{27, "RotateKubeletClientCertificate", true, "kubelet 1.27 no longer knows it"},
		{34, "RotateKubeletServerCertificate", true, ""},
		{34, "RotateKubeletServerCertificate", false, ""},

		{25, "DynamicKubeletConfig", false, ""},
		{25, "IdentifyPodOS", false, "kubelet 1.25 locks it to true"},
		{27, "IdentifyPodOS", false, "kubelet 1.27 locks it to true or no longer knows it"},
		{27, "IdentifyPodOS", true, ""},

		{30, "PodLevelResources", true, "kubelet 1.30 does not know it"},
		{32, "PodLevelResources", true, ""},
		// It arrived between two probed minors.
		{28, "SidecarContainers", true, ""},
		// It was new in 1.31 and never alpha, so a later 1.30 release may have it.
		{30, "ResilientWatchCacheInitialization", true, ""},

		{14, "ExperimentalCriticalPodAnnotation", true, ""},
		{25, "ExperimentalCriticalPodAnnotation", true, "kubelet 1.25 no longer knows it"},
		{34, "InPlacePodVerticalScaling", false, ""},
		{35, "InPlacePodVerticalScaling", false, "kubelet 1.35 locks it to true"},
		{37, "InPlacePodVerticalScaling", true, ""},
		{36, "GitRepoVolumeDriver", true, "kubelet 1.36 locks it to false"},
		{35, "MemoryManager", true, ""},
		{36, "MemoryManager", true, "kubelet 1.36 no longer knows it"},
		{36, "SidecarContainers", true, ""},
		{37, "SidecarContainers", true, "kubelet 1.37 no longer knows it"},
		{35, "NewerThanTheTable", true, ""},
		{0, "CPUManager", false, ""},
	} {
		if got := gateRejection(c.minor, c.name, c.value); got != c.want {
			t.Errorf("1.%d with %s=%t: got %q, want %q", c.minor, c.name, c.value, got, c.want)
		}
	}
}

func TestGateRejectionAgreesWithEveryProbe(t *testing.T) {
	rows := 0
	for line := range strings.Lines(gateTable) {
		marks, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if marks == "#" || marks == "versions" {
			continue
		}
		rows++
		minors := gateLookup(name).minors
		if len(minors) != len(marks) {
			t.Fatalf("%s has %d marks for %d minors", name, len(marks), len(minors))
		}
		// Judging the minors in between by an older one depends on this.
		if strings.Contains(strings.Trim(marks, "."), ".") {
			t.Errorf("%s came back after it was removed: %s", name, marks)
		}
		for i, minor := range minors {
			if marks[i] == gateUnknown {
				continue
			}
			for value, locked := range map[bool]byte{true: gateLockedFalse, false: gateLockedTrue} {
				if got := gateRejection(minor, name, value); (got != "") != (marks[i] == locked) {
					t.Errorf("1.%d with %s=%t, marked %c: got %q", minor, name, value, marks[i], got)
				}
			}
		}
	}
	if rows < 300 {
		t.Errorf("the table has only %d gates", rows)
	}
}

// A row that a probe contradicts or has overtaken must go.
func TestPublishedGatesFollowTheProbes(t *testing.T) {
	probed := gateLookup("CPUManager").minors
	for line := range strings.Lines(gateChanges) {
		row := strings.Fields(line)
		if row[0] == "#" {
			continue
		}
		if len(row) != 3 || Version("v"+row[0]).Minor() <= probed[len(probed)-1] || strings.Trim(row[1], "TF.") != "" {
			t.Fatalf("the row %q is malformed, or of a minor that was probed", line)
		}
		if marks := gateLookup(row[2]).marks; strings.HasSuffix(marks, ".") || row[1] != "." && strings.ContainsAny(marks, "TF") {
			t.Errorf("the row %q does not follow from the marks %s", line, marks)
		}
	}
}
