package simulation

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const callTimeout = 3 * time.Second

var errRefused = errors.New("connection refused")

// storm edits the fleet's config once or twice, while things go wrong.
func (w *world) storm() {
	w.sleep(10 * time.Second)
	next := func() settings {
		return settings{
			forPods: pick(w, 1, 2, 3, 4), polled: pick(w, 2, 3, 4, 5),
			memory: pick(w, 8*ram.GiB, 16*ram.GiB, 32*ram.GiB), fences: pick(w, 0, 1, 3, 3), fatal: w.oneIn(3), invalid: w.oneIn(10),
		}
	}
	w.edit(next())
	if w.oneIn(3) {
		w.later(stormTime, func() { w.edit(next()) })
	}
	for range 40 {
		w.later(stormTime, w.misfortune)
	}
	w.sleep(stormTime + time.Second)
}

// misfortune is one thing that happens at a time which has nothing to do with the agents.
func (w *world) misfortune() {
	n := pick(w, w.nodes...)
	switch roll := w.random.IntN(100); {
	case roll < 4:
		n.troubleSwitch()
	case roll < 22:
		n.addPod()
		n.fillMemory()
	case roll < 25:
		n.silenceOpenStack()
	case roll < 27:
		n.spoilSets()
	case roll < 32:
		n.disturbFences()
	case roll < 36:
		n.cordon()
	case roll < 38:
		n.remediate()
	case roll < 55:
		n.addGuest()
	case roll < 62:
		n.kill()
	case roll < 66:
		n.cutPower()
	case roll < 70:
		n.cutOff()
	case roll < 72:
		w.tell("fleet", "outage", "")
		w.outage = time.Now().Add(w.upTo(3 * time.Minute))
	case roll < 75:
		w.tell("fleet", "overload", "")
		w.overload = time.Now().Add(w.upTo(time.Minute))
	case roll < 83:
		n.rewriteFile()
	case roll < 90:
		n.stripNode()
	case roll < 93:
		n.spoilConfig()
	case roll < 97:
		n.askForRetry()
	default:
		w.resume()
	}
}

// ambush may strike a node at one of the next steps of its turn, which chance alone would seldom hit.
func (n *node) ambush() {
	if w := n.world; n.strike == nil && w.oneIn(4) {
		n.stepsLeft, n.strike = w.random.IntN(pick(w, 20, 90, 300)), pick(w, n.kill, n.kill, n.cutPower, n.remediate, n.cordon, n.cutOff, n.addPod, n.addGuest, n.addGuest, n.rewriteFile, n.silenceOpenStack, n.spoilSets, n.troubleSwitch)
	}
}

// step comes before each call that an agent or a guard makes to the disk, systemd or the API server.
func (n *node) step() {
	n.check()
	if n.strike == nil || n.world.isCalm {
		return
	}
	if n.stepsLeft--; n.stepsLeft < 0 {
		strike := n.strike
		n.strike = nil
		strike()
	}
}

func (n *node) reachesAPI() bool {
	return time.Now().After(n.world.outage) && time.Now().After(n.cutOffUntil)
}

// beforeCall is the network between a node and the API server.
func (n *node) beforeCall(call string) error {
	w := n.world
	n.step()
	w.sleep(w.upTo(50 * time.Millisecond))
	switch {
	case w.ctx.Err() != nil:
		return w.ctx.Err()
	case !n.reachesAPI():
		return errRefused
	case w.isCalm:
	case time.Now().Before(w.overload) && w.oneIn(2):
		return fakenode.TooManyRequests()
	case w.oneIn(100):
		w.sleep(callTimeout)
		return context.DeadlineExceeded
	case call == "patch" && w.oneIn(10):
		// Kubelet's own write, which the watch passes over.
		n.cluster.Object.ResourceVersion += "+"
	}
	n.report()
	return nil
}

// afterCall loses an answer now and then.
func (n *node) afterCall(call string) error {
	w := n.world
	if call == "put lease" {
		n.sawSlotWritten()
	} else if _, held := n.slot(); !held {
		n.isMending = false
	}
	if call == "patch" {
		n.wakeController()
	}
	w.noteHalt()
	n.check()
	if !w.isCalm && w.oneIn(100) {
		return context.DeadlineExceeded
	}
	return nil
}

// kill ends the daemon, which may stay away for long.
func (n *node) kill() {
	if w := n.world; n.killDaemon != nil {
		w.tell(n.name, "kill", "")
		n.killDaemon()
		n.killDaemon = nil
		n.check()
		w.later(pick(w, 10*time.Second, 5*time.Minute), n.startDaemon)
	}
}

func (n *node) cutPower() { n.cutPowerFor(20 * time.Second) }

func (n *node) cutPowerFor(atLeast time.Duration) {
	w := n.world
	if !n.isUp {
		return
	}
	w.tell(n.name, "power cut", "")
	n.halt()
	n.isUp, n.killDaemon = false, nil
	n.podCPUs = cpuset.New()
	n.stopNova()
	if n.vswitch != nil {
		n.vswitch.Stop()
	}
	n.Memory.CutPower(func() bool { return w.oneIn(2) })
	n.systemd.PowerCycle()
	n.bootDevices()
	n.bootMemory()
	w.after(atLeast+w.upTo(3*time.Minute), n.boot)
}

func (n *node) cutOff() {
	n.world.tell(n.name, "cut off", "")
	n.cutOffUntil = time.Now().Add(n.world.upTo(6 * time.Minute))
}

// rewriteFile is an installer that writes kubelet's config anew, perhaps with a change of its own.
func (n *node) rewriteFile() {
	if w := n.world; n.rewrites < 2 {
		n.rewrites++
		text := pick(w, kubeletConfig, kubeletConfig, kubeletConfig+"maxPods: 200\n")
		w.tell(n.name, "rewrite", strings.TrimSpace(strings.TrimPrefix(text, kubeletConfig)))
		n.Write(fakenode.KubeletConfig, text)
		n.filesChanged()
	}
}

// stripNode is a controller that removes the labels and annotations that it does not know.
func (n *node) stripNode() {
	n.world.tell(n.name, "strip", "")
	n.cluster.Update(func(node *corev1.Node) {
		clear(node.Labels)
		clear(node.Annotations)
	})
	n.labelCanary()
}

// spoilConfig replaces one node's config slowly.
func (n *node) spoilConfig() {
	w := n.world
	w.tell(n.name, "slow write", "")
	if w.oneIn(2) {
		n.BeginWrite(config.DefaultPath, "pools: {default: rest}\n")
	} else {
		n.Write(config.DefaultPath, "")
	}
	n.filesChanged()
	w.later(20*time.Second, func() { n.configure(n.settings) })
}

func (n *node) askForRetry() {
	n.world.tell(n.name, "retry", "")
	n.cluster.Update(func(node *corev1.Node) { node.Annotations[nodeapi.RetryAnnotation] = time.Now().String() })
}

// resume is an operator who deletes the slots that halt the rollout, unless their nodes are at work.
func (w *world) resume() {
	for _, n := range w.nodes {
		if slot, held := n.slot(); held && slot.Annotations[nodeapi.HaltedAnnotation] != "" && !n.isChanging && !n.isHandingOver && time.Since(n.slotWritten) > time.Minute {
			w.tell(n.name, "resume", "")
			delete(w.server.Leases, slot.Name)
			n.hasFailed = false
		}
	}
}

// heal ends the faults that last.
func (n *node) heal() {
	n.cutOffUntil = time.Time{}
	if n.vswitch != nil {
		n.vswitch.Deaf = cpuset.New()
	}
}

// attend does what a node's findings ask of an operator.
func (n *node) attend() {
	n.report()
	n.cluster.HasLender = true
	if !n.isUp || n.isChanging {
		return
	}
	// On a node that has yet to apply its first config this is in vain, and the other remedies come first.
	if n.compute != nil && n.compute.Running == (nodeapi.NovaCPUs{}) {
		n.startCompute()
	}
	switch status := n.status(); {
	case status.State == nodeapi.RolledBack && !n.settings.fatal:
		n.askForRetry()
	case strings.HasPrefix(status.Reason, "pending-edits"), strings.HasPrefix(status.Reason, "running-unknown"), strings.HasPrefix(status.Reason, "kubelet-down"):
		n.world.tell(n.name, "restart by hand", "")
		n.systemd.StartKubelet()
	}
}
