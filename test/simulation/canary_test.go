package simulation

func (w *world) hasCanary() bool { return w.traits != nil }

// hasTrait decides something that shows in a node's config. A fleet with a canary has one config, so its nodes are alike.
func (w *world) hasTrait(name string, oneIn int) bool {
	if !w.hasCanary() {
		return w.oneIn(oneIn)
	}
	if _, isDecided := w.traits[name]; !isDecided {
		w.traits[name] = w.oneIn(oneIn)
	}
	return w.traits[name]
}

func (n *node) labelCanary() {
	if n.world.hasCanary() && n.index == 0 {
		n.cluster.Object.Labels["canary"] = "yes"
	}
}

// yieldsToCanary reports whether the node has given up its slot for a new config, which the canary has too and must try first.
func (n *node) yieldsToCanary() bool {
	if !n.world.hasCanary() || n.index == 0 {
		return false
	}
	_, hasSlot := n.slot()
	return !hasSlot && n.lastValid != n.changedUnder && n.lastValid == n.world.nodes[0].settings
}

// checkCanary is the promise that a config which kubelet dies of reaches no kubelet but the canary's.
func (n *node) checkCanary() {
	if !n.world.hasCanary() || n.index == 0 {
		return
	}
	if onDisk, _ := n.systemd.OnDisk(); onDisk != nil && n.systemd.DiesOf(onDisk) {
		n.world.fail(n.name, "it restarts kubelet with a config that the canary has not survived")
	}
}
