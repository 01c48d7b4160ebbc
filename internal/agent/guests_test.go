package agent_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestPinnedGuests(t *testing.T) {
	byHand := []form{unitByHand}
	for name, c := range map[string]struct {
		guest fakenode.Guest
		dir   string
		want  string
	}{
		"one that runs":          {fakenode.Guest{Pins: []int{4, 5}}, "", "(CPUs 4, libvirt"},
		"one that is shut off":   {fakenode.Guest{Pins: []int{12}, IsOff: true}, "", "(CPUs 12, shut off, libvirt"},
		"one in Kolla's volume":  {fakenode.Guest{Pins: []int{4}, IsOff: true}, "/var/lib/docker/volumes/nova_libvirt_qemu/_data", "(CPUs 4, shut off, libvirt"},
		"an isolated emulator":   {fakenode.Guest{Pins: []int{5}, Emulator: cpuset.New(4)}, "", "(CPUs 4, libvirt"},
		"the same when shut off": {fakenode.Guest{Pins: []int{5}, Emulator: cpuset.New(4), IsOff: true}, "", "(CPUs 4, shut off, libvirt"},
	} {
		runNova(t, name+" keeps its CPU", byHand, func(_ *testing.T, n *novaRig) {
			n.libvirt.Dir = cmp.Or(c.dir, n.libvirt.Dir)
			g := n.libvirt.Build(c.guest)
			n.Write(config.DefaultFacts, poolsLessDedicated)
			n.refuse("guest-pinned", []string{`"` + g.UUID() + `" ` + c.want, "Migrate, shelve or delete"}, n.settings...)
		})
	}
	runNova(t, "a definition that cannot be read may hold any CPU", byHand, func(_ *testing.T, n *novaRig) {
		n.Write("/etc/libvirt/qemu/instance-1.xml", "<domain><vcpu")
		n.must(n.again())
		n.Write(config.DefaultFacts, poolsLessDedicated)
		n.refuse("guests-unknown", []string{"instance-1.xml"}, n.settings...)
	})
	runNova(t, "so may definitions that are nowhere to be found", byHand, func(_ *testing.T, n *novaRig) {
		n.Remove("/etc/libvirt")
		n.Write(config.DefaultFacts, poolsLessDedicated)
		n.refuse("guests-unknown", []string{"found no directory", "Start libvirt"}, n.settings...)
	})
	runNova(t, "a mixed guest is in order where Nova has put it", byHand, func(t *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}, Emulator: cpuset.New(4, 6, 7, 14, 15)})
		if result := n.must(n.again()); result.Findings.Has("guest-floating") {
			t.Error(result.Findings)
		}
	})
	runNova(t, "one from before the sets holds nothing up, also if libvirt keeps it off the isolated CPUs", byHand, func(t *testing.T, n *novaRig) {
		n.Write("/sys/devices/system/cpu/isolated", "5,13\n")
		n.libvirt.Build(fakenode.Guest{Floats: layout.CPUs("0-4,6-12,14-15")})
		n.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-2,9-10", "vm": "3-5,11-13", "vm-shared": "6-7,14-15"}`)
		if planned := n.agent(n.settings...).Plan(t.Context()); len(planned.Findings.Errors()) > 0 {
			t.Error(planned.Findings)
		}
	})
	runNova(t, "one that slips in before the restart gets its CPU back, and no restart is due", byHand, func(t *testing.T, n *novaRig) {
		// Pods do not want the CPUs, so the new pools count as applied at once.
		n.must(n.edit(`{"platform": "0,4,8,12", "default": "1-3,9-11", "vm": "5,13", "vm-shared": "6-7,14-15"}`))
		g := n.libvirt.Build(fakenode.Guest{Pins: []int{4}})
		result := n.again()
		n.wantFinding(result, "guest-pinned", g.UUID())
		n.wantSets(setsBoth)
		if result.Findings.Has("nova-restart-due") {
			t.Errorf("a restart is still advised: %v", result.Findings)
		}
	})
	runNova(t, "and after it, even if it is in the middle of a reboot at the first look", byHand, func(_ *testing.T, n *novaRig) {
		n.edit(poolsLessDedicated)
		n.compute.Start()
		restarted := time.Now()
		n.meanwhile = func() {
			if time.Since(restarted) > time.Second && len(n.libvirt.Guests) == 0 {
				n.libvirt.Build(fakenode.Guest{Pins: []int{4}})
			}
		}
		n.wantFinding(n.again(), "nova-restart-due")
		n.wantFile(novaFile, strings.Replace(novaText("4-5,12-13"), "=\n", "= 6-7,14-15\n", 1))
		n.wantRunning("6")
	})
}

// A build that a restart has cut short keeps its CPUs, and leaves nothing on the host.
func TestAGuestThatOnlyNovaKnows(t *testing.T) {
	const start, complaint = "INFO nova.service Starting compute node\n", "ERROR nova.exception.CPUPinningUnknown: CPU set to pin [4] must be a subset\n"
	logAtEachCall := func(n *novaRig, text string) {
		n.meanwhile = func() {
			if pod := n.compute.Pod(); pod != nil {
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "nova-compute", RestartCount: 2}}
				n.Write("/var/log/pods/openstack_nova-compute_"+string(pod.UID)+"/nova-compute/2.log", text)
			} else {
				n.Symlink("/var/log/nova/nova-compute.log", fmt.Sprintf("/proc/%d/fd/3", n.compute.PID()))
				n.Write("/var/log/nova/nova-compute.log", text)
			}
		}
	}
	runNova(t, "its log ends a handover", automatic, func(_ *testing.T, n *novaRig) {
		logAtEachCall(n, strings.Repeat(start, 30000)+complaint)
		n.wantFinding(n.edit(poolsLessDedicated), "nova-rolled-back", "CPU set to pin [4]")
		n.wantSets(setsBoth)
		n.wantRunning("6")
	})
	runNova(t, "and restores the sets after a restart by hand", []form{unitByHand, podByHand}, func(t *testing.T, n *novaRig) {
		logAtEachCall(n, start+complaint)
		n.edit(poolsLessDedicated)
		n.compute.Start()
		n.again()
		result := n.again()
		n.wantFinding(result, "nova-rolled-back", "ERROR")
		n.wantFinding(result, "nova-restart-due")
		if n.wantRunning("6"); n.compute.Offered() != setsBoth {
			t.Errorf("Nova is offered %v", n.compute.Offered())
		}
	})
	runNova(t, "what an earlier process logged does not count", automatic, func(_ *testing.T, n *novaRig) {
		logAtEachCall(n, complaint+start)
		n.must(n.edit(poolsLessDedicated))
		n.wantDone(setsLessDedicated, "8")
	})
}

func TestUnpinnedGuests(t *testing.T) {
	byHand := []form{unitByHand}
	runNova(t, "Nova keeps a shared set while it has one, even shut off", byHand, func(_ *testing.T, n *novaRig) {
		g := n.libvirt.Build(fakenode.Guest{Floats: cpuset.New(6, 7, 14, 15), IsOff: true})
		n.Write(config.DefaultFacts, poolsR)
		n.refuse("guest-needs-pool", []string{g.UUID(), "vm-shared"}, n.settings...)
		n.Write(config.DefaultFacts, `{"platform": "0,8", "default": "6-7,14-15", "vm": "4-5,12-13", "vm-shared": "1-3,9-11"}`)
		n.refuse("guest-needs-pool", []string{"two edits"}, n.settings...)
	})
	run(t, "first sets without a shared one are refused too", func(_ *testing.T, r *rig) {
		fakenode.NewLibvirt(r.Host).Build(fakenode.Guest{Floats: layout.CPUs("0-15")})
		r.refuse("guest-needs-pool", nil, "nova=true")
	})
	runNova(t, "one holds its CPUs until a person reboots it", byHand, func(_ *testing.T, n *novaRig) {
		g := n.buildFloating()
		n.edit(poolsLessShared)
		n.compute.Start()
		n.wantFinding(n.again(), "guest-floating", g.UUID(), "CPUs 6,14")
		n.wantRunning("6")
		n.wantHandover(nodeapi.StepAwaitGuests)
		n.wantIdle()
		g.Floats = cpuset.New(7, 15)
		n.libvirt.Update(g)
		n.must(n.again())
		n.wantDone(setsLessShared, "8")
	})
	runNova(t, "one that is shut off holds none", automatic, func(_ *testing.T, n *novaRig) {
		g := n.libvirt.Build(fakenode.Guest{Floats: cpuset.New(6, 7, 14, 15), IsOff: true})
		n.must(n.edit(poolsLessShared))
		n.wantDone(setsLessShared, "8")
		n.wantFloats(g, "6-7,14-15")
	})
	runNova(t, "one that is suspended is moved when it has resumed", automatic, func(_ *testing.T, n *novaRig) {
		g := n.libvirt.Build(fakenode.Guest{Floats: cpuset.New(6, 7, 14, 15), IsOff: true})
		n.Write("/var/lib/libvirt/qemu/save/"+g.Name()+".save", "")
		n.wantFinding(n.edit(poolsLessShared), "guest-floating", "suspended")
		n.wantIdle()
		g.IsOff = false
		n.libvirt.Update(g)
		n.must(n.again())
		n.wantDone(setsLessShared, "8")
		n.wantFloats(g, "7,15")
	})
	runNova(t, "the emulator of a pinned guest holds shared CPUs, and is not moved", automatic, func(_ *testing.T, n *novaRig) {
		g := n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Emulator: cpuset.New(6, 7, 14, 15)})
		n.wantFinding(n.edit(poolsLessShared), "guest-floating", g.UUID())
		n.wantRunning("6")
		n.wantIdle()
	})
	const moreDedicated = `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-6,12-14", "vm-shared": "7,15"}`
	runNova(t, "a shared CPU becomes dedicated only when they have left it", byHand, func(_ *testing.T, n *novaRig) {
		n.buildFloating()
		n.edit(moreDedicated)
		n.compute.Start()
		n.wantFinding(n.again(), "guest-floating")
		n.wantSets(setsLessShared)
	})
	runNova(t, "which the agent sees to", automatic, func(t *testing.T, n *novaRig) {
		g := n.buildFloating()
		n.meanwhile = func() {
			if dedicated := layout.CPUs(n.compute.Offered().Dedicated); !dedicated.Intersection(g.Floats).IsEmpty() {
				t.Errorf("Nova may pin guests to %s, and one floats over %s", dedicated, g.Floats)
			}
		}
		n.must(n.edit(moreDedicated))
		n.wantDone(nodeapi.NovaCPUs{Dedicated: "4-6,12-14", Shared: "7,15"}, "6")
	})
	runNova(t, "nothing changes while libvirt does not answer", automatic, func(_ *testing.T, n *novaRig) {
		n.buildFloating()
		n.libvirt.Before = func(string) error { return errDown }
		n.wantFinding(n.edit(poolsLessShared), "guest-move-failed", errDown.Error())
		n.wantSets(setsBoth)
		n.wantIdle()
	})
	runNova(t, "a thread that libvirt leaves behind is named", automatic, func(_ *testing.T, n *novaRig) {
		g, equip := n.libvirt.Build(fakenode.Guest{Floats: layout.CPUs(setsBoth.Shared), Node: new(1)}), n.equip
		n.equip = func(a *agent.Agent) {
			equip(a)
			a.Libvirt.Move = func(context.Context, string, string, func(cpuset.CPUSet) cpuset.CPUSet) error { return nil }
		}
		n.wantFinding(n.edit(poolsLessShared), "guest-move-failed", g.UUID(), "CPUs 6,14")
		n.wantRunning("6")
	})
	runNova(t, "a guest that is busy keeps no other from moving", automatic, func(t *testing.T, n *novaRig) {
		busy, other := n.buildFloating(), n.buildFloating()
		isFirst := true
		n.libvirt.Before = func(call string) error {
			if call != "move" || !isFirst {
				return nil
			}
			isFirst = false
			time.Sleep(31 * time.Second)
			return errors.New("cannot acquire state change lock")
		}
		n.wantFinding(n.edit(poolsLessShared), "guest-move-failed", "state change lock")
		if busy.Floats.String() != setsBoth.Shared || other.Floats.String() != setsLessShared.Shared {
			t.Errorf("the guests float over %s and %s", busy.Floats, other.Floats)
		}
	})
	runNova(t, "pods wait for a guest that libvirt does not move", automatic, func(_ *testing.T, n *novaRig) {
		n.buildFloating()
		n.libvirt.Before = func(call string) error { return map[string]error{"move": errDown}[call] }
		n.wantFinding(n.edit(poolsLessShared), "guest-move-failed")
		n.wantRunning("6")
		n.wantIdle()
		n.libvirt.Before = nil
		n.must(n.again())
		n.wantDone(setsLessShared, "8")
	})
}

func TestAuditOfGuests(t *testing.T) {
	runFence(t, "a tenant's own OpenStack has none of Nova's", func(t *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		f.runIn(fakenode.PodCgroup(string(f.addPod("ci", "1").UID)), "qemu-system-x86_64", "", "-name", "guest=instance-00000001")
		if found := f.breaches("fence=pods"); found != "" {
			t.Errorf("the breaches are %s", found)
		}
		if found := f.breaches("fence=pods", "nova-namespace=ns"); !strings.Contains(found, "guest-outside-pool") {
			t.Errorf("in Nova's namespace, the breaches are %s", found)
		}
	})
	runNova(t, "every thread counts", []form{unitByHand}, func(t *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{4, 5}})
		n.buildFloating()
		emulator := n.libvirt.Build(fakenode.Guest{Pins: []int{12}, Emulator: cpuset.New(3)})
		floating := n.libvirt.Build(fakenode.Guest{Floats: cpuset.New(6, 13)})
		topology, want, _ := n.agent(n.settings...).Layout(t.Context())
		var got []string
		for _, b := range n.agent(n.settings...).Audit(t.Context(), topology, want).Breaches {
			got = append(got, fmt.Sprint(b.Kind, " ", b.CPUs, " ", b.Subject))
		}
		if want := []string{"guest-outside-pool 3 " + emulator.UUID(), "guest-floats-over-dedicated 13 " + floating.UUID()}; !slices.Equal(got, want) {
			t.Errorf("the breaches are %q, want %q", got, want)
		}
	})
}
