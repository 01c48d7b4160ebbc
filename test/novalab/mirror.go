package novalab

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	// firstPID is clear of the PIDs that fakenode and tests choose, and pidStep
	// leaves room for a process's threads.
	firstPID = 300000
	pidStep  = 100

	novaUID = 64060
	qemuUID = 64055
)

// mirror writes into a node what an agent would see of Nova and libvirt there.
type mirror struct {
	node        fakenode.Host
	definitions string
	online      cpuset.CPUSet
	// isClosed stops the writing, since a goroutine may outlive the node's files.
	isClosed bool

	lastPID int
	// files are the definitions that are shown, and qemus the PIDs by domain id.
	files map[string]bool
	qemus map[int]int
}

func newMirror(node fakenode.Host, definitions string) *mirror {
	var all []int
	for cpu := range cores * threadsPerCore {
		all = append(all, cpu)
	}
	// libvirt's directory is there before any guest is.
	node.Write(path.Join(definitions, "networks", "default.xml"), "<network>\n  <name>default</name>\n</network>\n")
	return &mirror{node: node, definitions: definitions, online: cpuset.New(all...), lastPID: firstPID}
}

func (m *mirror) newPID() int {
	m.lastPID += pidStep
	return m.lastPID
}

func (m *mirror) setOnline(cpus cpuset.CPUSet) {
	m.online = cpus
	if !m.isClosed {
		m.node.WriteAtOnce("/sys/devices/system/cpu/online", cpus.String()+"\n")
	}
}

// showCompute adds a nova-compute, and returns its PID.
func (m *mirror) showCompute(command Command) int {
	p := fakenode.Process{PID: m.newPID(), UID: novaUID, Cgroup: command.Cgroup, Argv: command.Argv, Env: command.Env, CPUs: m.online.String()}
	if !m.isClosed && len(p.Argv) > 0 {
		m.node.SpawnAtOnce(p, nil, command.Files)
	}
	return p.PID
}

func (m *mirror) replaceFile(pid int, name, text string) {
	if !m.isClosed {
		m.node.WriteAtOnce(path.Join("/proc", strconv.Itoa(pid), "root", name), text)
	}
}

func (m *mirror) kill(pid int) {
	if !m.isClosed {
		m.node.KillAtOnce(pid)
	}
}

// showGuests makes the node show these guests and no others.
func (m *mirror) showGuests(domains map[string]domain) {
	if m.isClosed {
		return
	}
	files, qemus := map[string]bool{}, map[int]int{}
	for _, d := range domains {
		files[m.fileOf(d)] = true
		if d.id != 0 {
			qemus[d.id] = m.qemuPID(d)
		}
	}
	// What has ended goes first, so that a rebooted guest never has two processes.
	for id, pid := range m.qemus {
		if qemus[id] == 0 {
			m.node.KillAtOnce(pid)
		}
	}
	for file := range m.files {
		if !files[file] {
			m.node.Remove(file)
		}
	}
	m.files, m.qemus = files, qemus
	for _, d := range domains {
		m.node.WriteAtOnce(m.fileOf(d), d.text)
		if d.id != 0 {
			m.showQEMU(d)
		}
	}
}

func (m *mirror) fileOf(d domain) string { return path.Join(m.definitions, d.Name+".xml") }

func (m *mirror) qemuPID(d domain) int {
	if pid, isShown := m.qemus[d.id]; isShown {
		return pid
	}
	return m.newPID()
}

func (m *mirror) showQEMU(d domain) {
	affinity := d.affinity(m.online)
	tasks := []fakenode.Task{{Name: "IO mon_iothread", CPUs: affinity.Emulator.String()}}
	for vcpu, cpus := range affinity.VCPUs {
		tasks = append(tasks, fakenode.Task{Name: fmt.Sprintf("CPU %d/KVM", vcpu), CPUs: cpus.String()})
	}
	scope := strings.ReplaceAll(fmt.Sprintf("qemu-%d-%s", d.id, d.Name), "-", `\x2d`)
	m.node.SpawnAtOnce(fakenode.Process{
		PID:    m.qemus[d.id],
		UID:    qemuUID,
		Cgroup: "/machine.slice/machine-" + scope + ".scope/libvirt/emulator",
		Argv:   qemuArgv(d),
		CPUs:   affinity.Emulator.String(),
	}, tasks, nil)
}

func qemuArgv(d domain) []string {
	smbios := "type=1"
	for _, entry := range d.System {
		smbios += "," + entry.Name + "=" + entry.Value
	}
	return []string{
		"/usr/bin/qemu-system-x86_64",
		"-name", "guest=" + d.Name + ",debug-threads=on",
		"-S",
		"-accel", "kvm",
		"-m", strconv.Itoa(d.MemoryKiB / 1024),
		"-smp", fmt.Sprintf("%d,sockets=%[1]d,dies=1,cores=1,threads=1", d.VCPU.Count),
		"-uuid", d.UUID,
		"-smbios", smbios,
		"-no-user-config", "-nodefaults",
		"-msg", "timestamp=on",
	}
}
