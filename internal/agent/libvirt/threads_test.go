package libvirt

import (
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestThreadsMoveWithTheirOwnCpusets(t *testing.T) {
	const scope = "/machine.slice/machine-qemu-1.scope/libvirt/vcpu0"
	for name, c := range map[string]struct{ cgroups, file, before, after string }{
		"version 2":             {"0::" + scope, scope, "0-3", "6-7"},
		"version 1":             {"5:cpuset:" + scope + "\n1:name=systemd:/machine.slice\n0::/machine.slice", "/cpuset" + scope, "0-3", "6-7"},
		"from a namespace":      {"0::/../.." + scope, scope, "0-3", "6-7"},
		"one that is not set":   {"0::" + scope, scope, "", ""},
		"one that others share": {"0::/osh-libvirt", "/osh-libvirt", "0-7", "0-7"},
	} {
		t.Run(name, func(t *testing.T) {
			node := fakenode.NewLiveHost(t, fakenode.Machine{Sockets: 1, NodesPerSocket: 1, CoresPerNode: 8, Threads: 1})
			node.Spawn(fakenode.Process{PID: 100, Cgroup: scope, Argv: []string{"qemu-kvm"}, Threads: map[string]string{"CPU 0/KVM": "0-3"}})
			node.Write("/proc/100/task/101/cgroup", c.cgroups+"\n")
			file := census.CpusetFile(c.file)
			node.Write(file, c.before+"\n")

			h := node.Attach(nil)
			process, _ := census.New(h, nil).Process(100).Get()
			if err := MoveThreads(h, process, func(cpuset.CPUSet) cpuset.CPUSet { return cpuset.New(6, 7) }); err != nil {
				t.Fatal(err)
			}
			if got, status := node.Read(file), node.Read("/proc/100/task/101/status"); got != c.after+"\n" || !strings.Contains(status, "6-7") {
				t.Errorf("the cpuset is %q, and the thread has:\n%s", got, status)
			}
		})
	}
}
