//go:build integration

package libvirt_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	virt "github.com/digitalocean/go-libvirt"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/libvirt"
)

// floating is how Nova defines an unpinned guest on a host with a shared set.
const floating = "<vcpu cpuset='0-1'>2</vcpu>"

// guest is an emulated machine with no disk and one I/O thread.
type guest struct {
	t      *testing.T
	daemon *daemon
	client *virt.Libvirt
	domain virt.Domain
	uuid   string
}

// define takes the part of the XML that speaks of CPUs.
func (d *daemon) define(t *testing.T, cpus string) *guest {
	t.Helper()
	g := &guest{t: t, daemon: d, client: d.connect(t), uuid: string(uuid.NewUUID())}
	var err error
	g.domain, err = g.client.DomainDefineXML(fmt.Sprintf(`<domain type='qemu'>
		<name>instance-%.8[1]s</name> <uuid>%[1]s</uuid> <memory unit='MiB'>16</memory>
		%[2]s <iothreads>1</iothreads>
		<os><type arch='x86_64' machine='pc'>hvm</type></os>
		<devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
	</domain>`, g.uuid, cpus))
	check(t, err)
	// It may have been shut off already.
	t.Cleanup(func() { _ = g.client.DomainDestroy(g.domain) })
	return g
}

func (d *daemon) boot(t *testing.T, cpus string) *guest {
	t.Helper()
	g := d.define(t, cpus)
	g.start()
	return g
}

func (g *guest) start() {
	g.t.Helper()
	check(g.t, g.client.DomainCreate(g.domain))
}

// reconnect waits until a new libvirtd has taken the guest over. It serves clients
// before that, and a destroy then kills the process and fails with "not running".
func (g *guest) reconnect() {
	g.t.Helper()
	g.client = g.daemon.connect(g.t)
	// This needs QEMU's monitor, so it queues behind the takeover.
	_, err := g.client.DomainMemoryStats(g.domain, 1, 0)
	check(g.t, err)
}

func (g *guest) move(to func(cpuset.CPUSet) cpuset.CPUSet) error {
	return libvirt.Move(g.t.Context(), g.daemon.socket, g.uuid, to)
}

func (g *guest) definitionFile() string {
	return filepath.Join(g.daemon.home, ".config", "libvirt", "qemu", g.domain.Name+".xml")
}

func (g *guest) wantInDefinition(lines ...string) {
	g.t.Helper()
	text, err := os.ReadFile(g.definitionFile())
	check(g.t, err)
	for _, line := range lines {
		if !strings.Contains(string(text), line) {
			g.t.Errorf("the definition lacks %s:\n%s", line, text)
		}
	}
}

func (g *guest) wantState(want virt.DomainState) {
	g.t.Helper()
	got, _, err := g.client.DomainGetState(g.domain, 0)
	check(g.t, err)
	if virt.DomainState(got) != want {
		g.t.Errorf("the guest is in state %v, want %v", virt.DomainState(got), want)
	}
}

func (g *guest) process() *census.Process {
	g.t.Helper()
	// Other users' processes need not be readable.
	all, _ := census.New(host.Saved("/"), nil).Processes().Get()
	i := slices.IndexFunc(all, func(p *census.Process) bool { return slices.Contains(p.Argv(), g.uuid) })
	if i < 0 {
		g.t.Fatal("the guest has no process")
	}
	return all[i]
}

// wantThreads checks the kernel's word on the threads that libvirt pins one by one.
func (g *guest) wantThreads(vcpu0, vcpu1, emulator, ioThread string) {
	g.t.Helper()
	threads, err := g.process().Threads().Get()
	if err != nil {
		g.t.Fatal(err)
	}
	want := map[string]string{"CPU 0/TCG": vcpu0, "CPU 1/TCG": vcpu1, "main": emulator, "IO iothread1": ioThread}
	got := map[string]string{"main": threads[0].CPUs.String()}
	for _, thread := range threads {
		if _, isWanted := want[thread.Name]; isWanted {
			got[thread.Name] = thread.CPUs.String()
		}
	}
	if !maps.Equal(got, want) {
		g.t.Errorf("the threads are %v, want %v", threads, want)
	}
}

func (g *guest) wantAllOn(cpus string) {
	g.t.Helper()
	g.wantThreads(cpus, cpus, cpus, cpus)
}
