package cpupool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// Role says what a pool's CPUs are for.
type Role string

// The roles. Only the default pool is offered to ordinary pods.
const (
	RoleDefault   Role = "default"
	RolePlatform  Role = "platform"
	RoleExclusive Role = "exclusive"
	RoleShared    Role = "shared"
	RoleDPDK      Role = "dpdk"
	RolePMD       Role = "pmd"
	RoleVM        Role = "vm"
	RoleVMShared  Role = "vm-shared"
	RoleOther     Role = "other"
)

// allocationOrder lists every role, in the order in which Allocate serves them.
var allocationOrder = []Role{RolePMD, RoleDPDK, RolePlatform, RoleVM, RoleVMShared, RoleDefault, RoleExclusive, RoleShared, RoleOther}

// Roles returns every role.
func Roles() []Role { return slices.Clone(allocationOrder) }

// ParseRole reads a role's name, in any letter case.
func ParseRole(name string) (Role, error) {
	for _, role := range allocationOrder {
		if yamldoc.Fold(name) == yamldoc.Fold(string(role)) {
			return role, nil
		}
	}
	return "", fmt.Errorf("%.40q is not a role; the roles are %v", name, allocationOrder)
}

// RoleOf returns the role that a pool has by its name: the role of that name,
// that of one of REC's names such as caas_default, or else RoleOther.
func RoleOf(name string) Role {
	switch yamldoc.Fold(name) {
	case "ovsdpdk":
		return RoleDPDK
	case "caasdefault":
		return RoleDefault
	case "caasexclusive", "exclusivecaas":
		return RoleExclusive
	case "caasshared", "sharedcaas":
		return RoleShared
	}
	if role, err := ParseRole(name); err == nil {
		return role
	}
	return RoleOther
}

// Pool is a named set of CPUs.
type Pool struct {
	Name string
	Role Role
	CPUs cpuset.CPUSet
}

// Pools is a machine's pools.
type Pools []Pool

// CPUs returns the CPUs of all pools that have one of the roles.
func (p Pools) CPUs(roles ...Role) cpuset.CPUSet {
	var sets []cpuset.CPUSet
	for _, pool := range p {
		if slices.Contains(roles, pool.Role) {
			sets = append(sets, pool.CPUs)
		}
	}
	if len(sets) == 1 {
		// A set never changes, and a copy would take time for each of its CPUs.
		return sets[0]
	}
	return cpuset.New().Union(sets...)
}

const (
	maxPools      = 64
	maxNameLength = 63
)

var errTooManyPools = fmt.Errorf("there are more pools than the limit of %d", maxPools)

// names cleans pool names and refuses one that it has seen.
type names map[string]bool

func (seen names) add(name string) (string, error) {
	name = strings.TrimSpace(name)
	lower := strings.ToLower(name)
	switch {
	case name == "":
		return "", errors.New("a pool has no name")
	case len(name) > maxNameLength:
		return "", fmt.Errorf("the pool name %.40q is longer than the limit of %d bytes", name, maxNameLength)
	case strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", fmt.Errorf("the pool name %q holds a character that cannot be printed", name)
	case seen[lower]:
		return "", fmt.Errorf("pool %q is given twice", name)
	}
	seen[lower] = true
	if RoleOf(name) != RoleOther {
		return lower, nil
	}
	return name, nil
}

// Guess makes pools from the topology alone: the kernel's isolated CPUs are
// "isolated", the first remaining core is "platform" if another core is left,
// and the rest is "default".
func Guess(t *Topology) Pools {
	var pools Pools
	add := func(name string, cpus cpuset.CPUSet) {
		if !cpus.IsEmpty() {
			pools = append(pools, Pool{Name: name, Role: RoleOf(name), CPUs: cpus})
		}
	}
	add("isolated", t.Isolated)
	rest := t.Online.Difference(t.Isolated)
	for _, core := range t.Cores {
		if first := core.CPUs.Intersection(rest); !first.IsEmpty() {
			if first.Size() < rest.Size() {
				add("platform", first)
				rest = rest.Difference(first)
			}
			break
		}
	}
	add("default", rest)
	return pools
}
