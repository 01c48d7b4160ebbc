package kubeletcfg

import (
	"slices"
	"strconv"
	"strings"
)

// Args is kubelet's command line, without the program's name.
type Args []string

// Value returns the last value of the flag --name, or "" if it is not given.
func (a Args) Value(name string) string {
	values := a.values(name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Differences returns the flags, as "--name", whose values differ and that bear
// on CPUs, on cgroups, on which pods kubelet admits or on where its files are.
func (a Args) Differences(other Args) []string {
	names := []string{"config", "config-dir", "root-dir"}
	for _, flag := range slices.Concat(digestedFlags, admissionFlags) {
		names = append(names, flag.name)
	}
	var differ []string
	for _, name := range names {
		if !slices.Equal(a.values(name), other.values(name)) {
			differ = append(differ, "--"+name)
		}
	}
	return differ
}

// values returns each value of a flag. Kubelet takes no arguments but flags,
// so a word that follows one is its value.
func (a Args) values(name string) []string {
	var values []string
	for i, arg := range a {
		flag, value, hasValue := strings.Cut(arg, "=")
		if strings.ReplaceAll(flag, "_", "-") != "--"+name {
			continue
		}
		if !hasValue {
			value = "true"
			if i+1 < len(a) && !strings.HasPrefix(a[i+1], "-") {
				value = a[i+1]
			}
		}
		values = append(values, value)
	}
	return values
}

type flagKind int

const (
	stringFlag flagKind = iota
	boolFlag
	// mapFlag replaces the whole map of the files.
	mapFlag
	// gatesFlag is the one map that is merged with the files' key by key.
	gatesFlag
	// thresholdsFlag is a mapFlag whose pairs read signal<amount.
	thresholdsFlag
	listFlag
	reserveFlag
)

type knownFlag struct {
	name, field string
	kind        flagKind
}

// digestedFlags bear on CPUs, or on finding kubelet's parts. They are part of Digest,
// which nodes store, so one more here would make an unchanged node look edited.
var digestedFlags = []knownFlag{
	{"system-reserved", "systemReserved", mapFlag},
	{"kube-reserved", "kubeReserved", mapFlag},
	{"reserved-cpus", "reservedSystemCPUs", stringFlag},
	{"cpu-manager-policy", "cpuManagerPolicy", stringFlag},
	{"cpu-manager-policy-options", "cpuManagerPolicyOptions", mapFlag},
	{"feature-gates", "featureGates", gatesFlag},
	{"system-reserved-cgroup", "systemReservedCgroup", stringFlag},
	{"kube-reserved-cgroup", "kubeReservedCgroup", stringFlag},
	{"cgroup-driver", "cgroupDriver", stringFlag},
	{"cgroup-root", "cgroupRoot", stringFlag},
	{"cgroups-per-qos", "cgroupsPerQOS", boolFlag},
	{"address", "address", stringFlag},
	{"healthz-bind-address", "healthzBindAddress", stringFlag},
	{"healthz-port", "healthzPort", stringFlag},
	{"pod-manifest-path", "staticPodPath", stringFlag},
}

// admissionFlags bear on which pods kubelet admits, and are no part of Digest.
var admissionFlags = []knownFlag{
	{"topology-manager-policy", "topologyManagerPolicy", stringFlag},
	{"topology-manager-scope", "topologyManagerScope", stringFlag},
	{"memory-manager-policy", "memoryManagerPolicy", stringFlag},
	{"reserved-memory", "reservedMemory", reserveFlag},
	{"max-pods", "maxPods", stringFlag},
	{"pods-per-core", "podsPerCore", stringFlag},
	{"eviction-hard", "evictionHard", thresholdsFlag},
	{"enforce-node-allocatable", "enforceNodeAllocatable", listFlag},
}

// over returns the settings of the files with these flags laid over them.
func (a Args) over(files *tree, flags []knownFlag) *tree {
	for _, flag := range flags {
		values := a.values(flag.name)
		if len(values) == 0 {
			continue
		}
		value := flag.parse(values)
		if flag.kind == gatesFlag {
			value.origin = ""
			value = files.at(flag.field).merged(value, nil)
		}
		files = files.with([]string{flag.field}, value)
	}
	return files
}

// parse joins the values of a repeated map or list. Of any other flag, the last one counts.
func (f knownFlag) parse(values []string) *tree {
	origin, items := "--"+f.name, strings.Split(strings.Join(values, ","), ",")
	separator := "="
	switch f.kind {
	case stringFlag, boolFlag:
		return flagLeaf(f.kind, values[len(values)-1], origin)
	case listFlag:
		items = slices.DeleteFunc(items, func(item string) bool { return item == "" })
		for i, item := range items {
			items[i] = quote(item)
		}
		return &tree{literal: "[" + strings.Join(items, ",") + "]", origin: origin}
	case reserveFlag:
		return &tree{literal: parseReserveFlag(values).String(), origin: origin}
	case thresholdsFlag:
		separator = "<"
	}
	value := &tree{fields: map[string]*tree{}, origin: origin}
	for _, pair := range items {
		if key, text, ok := strings.Cut(pair, separator); ok {
			value.fields[strings.TrimSpace(key)] = flagLeaf(f.kind, strings.TrimSpace(text), origin)
		}
	}
	return value
}

func flagLeaf(kind flagKind, text, origin string) *tree {
	if on, err := strconv.ParseBool(text); err == nil && (kind == boolFlag || kind == gatesFlag) {
		return &tree{literal: strconv.FormatBool(on), origin: origin}
	}
	return &tree{literal: quote(text), origin: origin}
}
