package workload

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// Cluster is what the result depends on besides the workload and the policy.
type Cluster struct {
	Fleet fleet.Fleet
	// PriorityClasses and RuntimeClasses are the classes that exist. Nil
	// means unknown, and then every class is taken to exist.
	PriorityClasses, RuntimeClasses sets.Set[string]
	// NodesRunning returns the Nodes with a pod that the selector matches.
	// Nil means that no pod runs.
	NodesRunning func(labels.Selector) (sets.Set[string], error)
}

// Result is a workload as the policy wants it.
type Result struct {
	Workload Workload
	// Asked says that the policy asks for something that applies to it.
	Asked bool
	// Withheld says what the policy asks for and cannot have yet, and why.
	Withheld []string
	// Warnings are about what was done, or left out for good.
	Warnings []string
}

// Mutate returns w as the policy wants it. It is idempotent, and it changes
// none of its arguments.
func Mutate(w Workload, p policy.Policy, c Cluster) Result {
	return mutate(w, w.Kind, p, c, history{spec: w.Template.Spec}).Result
}

// history is the workload as it stands in the cluster. What is in place there
// is not withheld again, or the template would flap.
type history struct {
	spec   corev1.PodSpec
	record record
	// replacesPods says that the write does so whatever the policy adds.
	replacesPods bool
	// opensNoTaintKeys asks for the template that an older controller would make.
	opensNoTaintKeys bool
	// keepsSpareTolerations and formerRoles ask for the template that was made while more
	// Nodes were there: with their taints, and with pools of these roles.
	keepsSpareTolerations bool
	formerRoles           []string
}

type mutation struct {
	Result
	record record

	policy  policy.Policy
	cluster Cluster
	history history
	key     string
	rules   []rule
	// idleRoles are those of the rules that select the workload and have no Node.
	idleRoles []string
	spec      *corev1.PodSpec
}

// rule is an active pool rule that selects the workload.
type rule struct {
	v1alpha1.PoolRule
	pool fleet.Pool
}

// mutate takes the kind that decides the key apart from w's own, since the pod
// of a Job has the Job's key.
func mutate(w Workload, keyKind Kind, p policy.Policy, c Cluster, h history) *mutation {
	m := &mutation{Result: Result{Workload: w.clone()}, policy: p, cluster: c, history: h}
	m.key, m.spec = policy.KeyOf(string(keyKind), w.Template.Labels), &m.Workload.Template.Spec
	m.findRules()

	m.setPriorityClass()
	m.setRuntimeClass()
	m.setTolerations()
	m.setResources()
	m.requireNodes()
	m.wireCPUSets()
	m.wireMemory()
	m.labelJob()
	return m
}

func (m *mutation) findRules() {
	for _, r := range m.policy.Pools {
		if !selects(r, m.key, m.Workload.Template.Labels) {
			continue
		}
		switch pool, active := m.cluster.Fleet.Pool(r.Role); {
		case active:
			m.rules = append(m.rules, rule{r, pool})
		case slices.Contains(m.history.formerRoles, r.Role):
			m.rules = append(m.rules, rule{r, pool})
			m.warnf("no Node has a pool of role %s any more; what its rule added stays until the next change of the pod template, such as kubectl rollout restart", r.Role)
		default:
			m.warnf("the rule for role %s is idle, since no Node has such a pool", r.Role)
			if !slices.Contains(m.idleRoles, r.Role) {
				m.idleRoles = append(m.idleRoles, r.Role)
			}
		}
	}
}

func selects(r v1alpha1.PoolRule, key string, podLabels map[string]string) bool {
	// No selector at all matches nothing, and neither does an invalid one.
	selector, err := metav1.LabelSelectorAsSelector(r.Selector)
	return err == nil && selector.Matches(labels.Set(podLabels)) || slices.Contains(r.Workloads, key)
}

func (m *mutation) warnf(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

func (m *mutation) withholdf(format string, args ...any) {
	m.Withheld = append(m.Withheld, fmt.Sprintf(format, args...))
}

// runsOnlyWhere reports whether every Node that runs the workload has what a
// change needs. If not, it says why the change is withheld.
func (m *mutation) runsOnlyWhere(change, need string, has func(fleet.Node) bool) bool {
	// A Job's pods are never replaced, so no change can take one away.
	if m.cluster.NodesRunning == nil || m.Workload.Selector == nil || m.Workload.Kind == Job {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(m.Workload.Selector)
	var running sets.Set[string]
	if err == nil {
		running, err = m.cluster.NodesRunning(selector)
	}
	if err != nil {
		m.withholdf("%s waits until its pods are known: %v", change, err)
		return false
	}
	lacking := slices.DeleteFunc(sets.List(running), func(name string) bool {
		node, _ := m.cluster.Fleet.Node(name)
		return has(node)
	})
	if len(lacking) > 0 {
		m.withholdf("%s would take it off Nodes that lack %s: %s; run the agent with that pool there, or move the workload off them", change, need, Names(lacking))
	}
	return len(lacking) == 0
}

// Names lists the first few names for a message.
func Names(names []string) string {
	const most = 10
	var quoted []string
	for _, name := range names[:min(most, len(names))] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
