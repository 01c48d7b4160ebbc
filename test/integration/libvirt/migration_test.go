//go:build integration

package libvirt_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	virt "github.com/digitalocean/go-libvirt"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/libvirt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// rewrite has Nova's own code make the definition for a live migration to a host whose shared set is CPU 0.
const rewrite = `
import sys, types
from nova import objects
objects.register_all()
from nova.virt.libvirt import migration
source = sys.stdin.read()
guest = types.SimpleNamespace(get_xml_desc=lambda dump_migratable: source)
instance = types.SimpleNamespace(flavor=types.SimpleNamespace(extra_specs={}))
data = objects.LibvirtLiveMigrateData(dst_cpu_shared_set_info={0}, bdms=[], serial_listen_addr=None, serial_listen_ports=[])
print(migration.get_updated_guest_xml(instance, guest, data, None))
`

// migrated starts what Nova would send to that host. The same libvirtd stands for it, so the guest gets another name.
func (g *guest) migrated() *guest {
	g.t.Helper()
	source, err := g.client.DomainGetXMLDesc(g.domain, virt.DomainXMLMigratable)
	check(g.t, err)
	nova := exec.CommandContext(g.t.Context(), tools.Path(g.t, "python3-nova-trixie"), "-c", rewrite)
	nova.Stdin, nova.Stderr = strings.NewReader(source), os.Stderr
	rewritten, err := nova.Output()
	check(g.t, err)

	there := &guest{t: g.t, daemon: g.daemon, client: g.client, uuid: string(uuid.NewUUID())}
	there.domain, err = g.client.DomainCreateXML(strings.NewReplacer(g.uuid, there.uuid, g.uuid[:8], there.uuid[:8]).Replace(string(rewritten)), 0)
	check(g.t, err)
	g.t.Cleanup(func() { _ = g.client.DomainDestroy(there.domain) })
	return there
}

// float moves the guest as the agent moves one without a NUMA topology.
func (g *guest) float(to func(cpuset.CPUSet) cpuset.CPUSet) {
	g.t.Helper()
	check(g.t, libvirt.MoveThreads(host.Saved("/"), g.process(), to))
	check(g.t, libvirt.Redefine(g.t.Context(), g.daemon.socket, g.uuid, to))
}

func testMigration(t *testing.T, d *daemon) {
	t.Log("Nova leaves pins as they are, so a guest that has any arrives on the source's CPUs.")
	pinned := d.boot(t, floating)
	check(t, pinned.move(onto(1)))
	pinned.migrated().wantAllOn("1")

	g := d.boot(t, floating)
	g.float(onto(1))
	threads, err := g.process().Threads().Get()
	check(t, err)
	if slices.ContainsFunc(threads, func(thread host.Thread) bool { return thread.CPUs.String() != "1" }) {
		t.Errorf("a thread is left behind: %v", threads)
	}
	g.migrated().wantAllOn("0")

	t.Log("The threads stay through a restart of libvirtd. A soft reboot starts them there, and adds no pin either.")
	d.restart(t)
	g.reconnect()
	g.wantAllOn("1")
	check(t, g.client.DomainDestroy(g.domain))
	g.start()
	g.wantAllOn("1")
	g.migrated().wantAllOn("0")

	t.Log("A guest resumes on the CPUs that it was started with.")
	g.float(onto(0))
	check(t, g.client.DomainManagedSave(g.domain, 0))
	g.start()
	g.wantAllOn("1")
}

func testEarlierPins(t *testing.T, d *daemon) {
	g := d.boot(t, floating)
	check(t, g.move(onto(1)))
	g.float(onto(0))
	g.wantAllOn("0")
	if text, err := os.ReadFile(g.definitionFile()); err != nil || strings.Contains(string(text), "pin ") {
		t.Errorf("the definition keeps a pin: %v\n%s", err, text)
	}
}

func testRedefinedMeanwhile(t *testing.T, d *daemon) {
	g := d.boot(t, floating)
	deleteGuest := sync.OnceValue(func() error { return errors.Join(g.client.DomainDestroy(g.domain), g.client.DomainUndefine(g.domain)) })
	check(t, libvirt.Redefine(t.Context(), d.socket, g.uuid, func(cpuset.CPUSet) cpuset.CPUSet {
		check(t, deleteGuest())
		return cpuset.New(1)
	}))
	if _, err := os.Stat(g.definitionFile()); err == nil {
		t.Error("a guest that was deleted is defined again")
	}
}
