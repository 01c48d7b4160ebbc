package kubeletcfg

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// check finds values that load, and then stop kubelet.
func (c *Config) check(s Sources) finding.List {
	return slices.Concat(c.checkAmounts(), c.checkReservedCPUs(), c.checkReservedCgroups(), c.checkQOSCgroups(s), c.checkPolicy(), c.checkGates(s.Version))
}

func rejected(t *tree, cause, remedy string) finding.Finding {
	return finding.Error("config-rejected", t.origin+": "+cause, remedy)
}

func (c *Config) checkAmounts() finding.List {
	var found finding.List
	for _, field := range []string{"systemReserved", "kubeReserved"} {
		for _, name := range c.root.at(field).keys() {
			t := c.root.at(field, name)
			if !slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pid"}, name) {
				found = append(found, rejected(t, fmt.Sprintf("%s has %.40q, which kubelet cannot reserve", field, name),
					"Use cpu, memory, ephemeral-storage or pid, in lower case."))
			} else if _, err := cpupool.ParseMillicores(t.text()); name == "cpu" && err != nil {
				found = append(found, rejected(t, fmt.Sprintf("%s.cpu: %s", field, err), "Correct the value."))
			}
		}
	}
	return found
}

func (c *Config) checkReservedCPUs() finding.List {
	t := c.root.at(string(ReservedSystemCPUs))
	if _, err := cpupool.ParsePlainList(t.text()); t.text() != "" && err != nil {
		return finding.List{rejected(t, fmt.Sprintf("%s: %s", ReservedSystemCPUs, err), "Correct the value.")}
	}
	return nil
}

// checkReservedCgroups covers both rules about these cgroups, because the way out of one can
// lead into the other: reserved CPUs rule them out, and enforcing a reservation needs them.
func (c *Config) checkReservedCgroups() finding.List {
	var found finding.List
	hasReservedCPUs := c.Get(ReservedSystemCPUs).Value != ""
	for _, owner := range []string{"system", "kube"} {
		field := owner + "ReservedCgroup"
		cgroup, enforced := c.root.at(field), c.enforced(owner+"-reserved")
		switch {
		case cgroup.text() != "" && hasReservedCPUs:
			remedy := "Set reserve: count, or remove " + field
			if enforced != "" {
				remedy += " and take " + enforced + " out of enforceNodeAllocatable"
			}
			found = append(found, finding.Error("reserved-cgroup",
				fmt.Sprintf("%s sets %s, and kubelet does not start with that beside %s", cgroup.origin, field, ReservedSystemCPUs), remedy+"."))
		case cgroup.text() == "" && enforced != "":
			remedy := "Take it out of that list"
			if !hasReservedCPUs {
				remedy += ", or set " + field
			}
			found = append(found, rejected(c.root.at("enforceNodeAllocatable"), fmt.Sprintf("enforceNodeAllocatable has %s, which needs %s", enforced, field), remedy+"."))
		}
	}
	return found
}

// enforcesNoneFrom is the first minor version that takes the entry none beside cgroupsPerQOS: false.
const enforcesNoneFrom = 31

// checkQOSCgroups finds an enforcement for which kubelet would have no cgroups.
func (c *Config) checkQOSCgroups(s Sources) finding.List {
	perQOS, list := c.root.at("cgroupsPerQOS"), c.root.at("enforceNodeAllocatable")
	if perQOS.json() != "false" {
		return nil
	}
	entries := c.enforcedEntries()
	if minor := s.Version.Minor(); minor == 0 || minor >= enforcesNoneFrom {
		entries = slices.DeleteFunc(entries, func(entry string) bool { return entry == "none" })
	}
	const cause = "cgroupsPerQOS is false, and enforceNodeAllocatable has "
	remedy := "Set enforceNodeAllocatable: []."
	if s.losesEmptyLists() {
		remedy = "Put enforceNodeAllocatable: [] into a drop-in."
	}
	switch {
	case list == nil:
		return finding.List{rejected(perQOS, cause+"its default of pods, which needs those cgroups", remedy)}
	case len(entries) > 0:
		return finding.List{rejected(list, fmt.Sprintf("%s%.40q, which needs those cgroups", cause, entries[0]), remedy)}
	case list.json() == "[]" && list.origin == c.mainPath && s.losesEmptyLists():
		return finding.List{rejected(list, cause+"its default of pods, because with --config-dir this kubelet forgets an empty list in its main file", remedy)}
	}
	return nil
}

func (c *Config) enforcedEntries() []string {
	var entries []string
	// Anything but a list of strings has a finding of its own.
	_ = json.Unmarshal([]byte(c.root.at("enforceNodeAllocatable").json()), &entries)
	return entries
}

// enforced returns the entry of enforceNodeAllocatable for a reservation, or "".
func (c *Config) enforced(reservation string) string {
	for _, entry := range c.enforcedEntries() {
		if strings.TrimSuffix(entry, "-compressible") == reservation {
			return entry
		}
	}
	return ""
}

func (c *Config) checkPolicy() finding.List {
	const optionsField = "cpuManagerPolicyOptions"
	policy, options, cpu := c.root.at(string(CPUManagerPolicy)), c.root.at(optionsField).keys(), c.CPU()
	switch {
	case !slices.Contains([]string{"", "none", "static"}, policy.text()):
		remedy := "Use none or static, in lower case."
		if len(options) > 0 {
			remedy = "Use static, in lower case, as " + optionsField + " needs."
		}
		return finding.List{rejected(policy, fmt.Sprintf("%s is %.40q", CPUManagerPolicy, policy.text()), remedy)}
	case cpu.Static && cpu.Reserved.IsEmpty() && cpu.SystemReserved+cpu.KubeReserved == 0:
		return finding.List{rejected(policy, "the static CPU manager policy needs a reservation above zero", "Keep a CPU out of the default pool.")}
	case !cpu.Static && len(options) > 0:
		return finding.List{rejected(c.root.at(optionsField, options[0]),
			fmt.Sprintf("%s has %.40q, and only the static CPU manager policy takes options", optionsField, options[0]),
			"Remove "+optionsField+", or set reserve: strict, which sets that policy.")}
	}
	return nil
}

func (c *Config) checkGates(v Version) finding.List {
	var found finding.List
	for _, name := range c.root.at("featureGates").keys() {
		t := c.root.at("featureGates", name)
		if cause := rejectedGate(v, name, t); cause != "" {
			found = append(found, rejected(t, cause, "Remove it from featureGates."))
		}
	}
	return found
}

func rejectedGate(v Version, name string, value *tree) string {
	if v.Minor() == 0 {
		return ""
	}
	if cause := gateRejection(v.Minor(), name, value.literal == "true"); cause != "" {
		return fmt.Sprintf("feature gate %.80s: %s", name, cause)
	}
	return ""
}
