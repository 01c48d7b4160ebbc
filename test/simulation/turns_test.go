package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
)

const podsDropIn = "/etc/systemd/system/kubepods-.slice.d/90-kubelet-cpu-agent.conf"

// turnSide is how a node takes its turns, and what others do to its Node.
type turnSide struct {
	// isUnit says that the daemon has only kubelet's credential, as every guard has.
	isUnit bool
	// isCordoned says that an administrator has cordoned the Node, and isDeleted that a health check has deleted it.
	isCordoned, isDeleted bool
	// layouts holds each revision and each fence that the node has had. Going back to one is a repair or a restore.
	layouts map[string]bool
	// configText is the whole of the last config.
	configText string
	// hasWrittenFence says that the drop-in has been written since it was last looked at.
	hasWrittenFence bool
}

// chooseForm leaves a few Nodes without a pod to borrow from, until an operator sees to that.
func (n *node) chooseForm() {
	n.isUnit, n.cluster.HasLender, n.layouts = n.world.oneIn(3), !n.world.oneIn(4), map[string]bool{}
}

// cordon is an administrator, who later lifts it again.
func (n *node) cordon() {
	if w := n.world; !n.isCordoned && !n.isDeleted {
		w.tell(n.name, "cordon", "")
		n.setCordon(true)
		w.later(5*time.Minute, func() { n.setCordon(false) })
	}
}

func (n *node) setCordon(on bool) {
	n.isCordoned = on
	n.cluster.Update(func(node *corev1.Node) { node.Spec.Unschedulable = on })
}

// remediate is a health check, which deletes the Node of a machine that has died.
func (n *node) remediate() {
	if n.cutPowerFor(5 * time.Minute); !n.isDeleted {
		n.world.tell(n.name, "Node deleted", "")
		n.isDeleted, n.isCordoned = true, false
		n.world.server.DeleteNode(n.name)
	}
}

func (n *node) register() {
	if n.isDeleted {
		n.isDeleted = false
		n.cluster.RegisterAgain()
		n.labelCanary()
	}
}

// checkClosure is the promise that the agent leaves no Node closed, and that it neither makes nor lifts a cordon.
func (n *node) checkClosure() {
	switch spec := n.cluster.Object.Spec; {
	case n.isCordoned && !spec.Unschedulable:
		n.world.fail(n.name, "an administrator's cordon was lifted")
	case !n.isCordoned && spec.Unschedulable && !n.isDeleted:
		n.world.fail(n.name, "it has cordoned its Node")
	case n.isUp && n.killDaemon == nil && n.guards == 0 && len(spec.Taints) > 0:
		n.world.fail(n.name, "it is tainted, and neither an agent nor a guard is there to lift that")
	}
}

// followRevision checks each layout that is applied for the first time. A node that has never had a pod needs no turn.
func (n *node) followRevision(revision string) {
	isFresh := len(n.layouts) == 0 && !n.usesDefaults
	if revision != "" && !n.layouts[revision] {
		if n.layouts[revision] = true; !isFresh && !n.isChanging && n.systemd.Config != nil {
			n.checkTurn("applies a new layout")
		}
	}
}

// followDropIn checks a fence again when it is written, which a crash can put off long after its record.
func (n *node) followDropIn() {
	if n.hasWrittenFence {
		n.hasWrittenFence = false
		_, cpus, _ := strings.Cut(n.Read(podsDropIn), "AllowedCPUs=\nAllowedCPUs=")
		n.followFence("writes", strings.TrimSpace(cpus))
	}
}

// followFence checks each fence that is new. Under a config that cannot be used, it restores the last applied layout.
func (n *node) followFence(does, cpus string) {
	if cpus == "" || n.layouts[does+cpus] {
		return
	}
	n.layouts[does+cpus] = true
	if n.needsTurn(cpus == n.podsFor(n.settings).String()) {
		n.checkTurn(does + " a new fence")
	}
}

// needsTurn reports whether a change is one for the config, on a node that is in use.
func (n *node) needsTurn(isInSettings bool) bool {
	isWanted := isInSettings && n.Read(config.DefaultPath) == n.configText && !n.settings.invalid && !n.settings.fatal
	// A look that began before kubelet's start needs no turn, and its two calls to the API server can time out.
	const firstLook = time.Second + 2*callTimeout
	return isWanted && n.systemd.Config != nil && time.Since(n.bootedAt) > firstLook
}

// checkTurn is the promise that no more nodes change at once than there are slots, and none during a halt.
func (n *node) checkTurn(what string) {
	w := n.world
	w.tell(n.name, "change", what)
	busy := w.busy()
	if !slices.Contains(busy, n.name) {
		busy = append(busy, n.name)
	}
	// A node that has read the slots may take one for this long, whatever happens meanwhile.
	const inFlight = 20 * time.Second
	switch _, hasSlot := n.slot(); {
	case len(busy) > w.budget || len(w.server.Leases) > w.budget:
		w.fail(n.name, fmt.Sprintf("%v are changing or have rolled back, which is over the budget", busy))
	case !hasSlot:
		w.fail(n.name, "it "+what+" without a slot")
	case !n.isMending && !n.hasFailed && !w.haltShown.IsZero() && n.slotTaken.Sub(w.haltShown) > inFlight:
		w.fail(n.name, "it "+what+" in a rollout that has halted")
	}
}
