package fence

import (
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// glance returns the fence with nothing read yet.
func (p Part) glance(s *plan.Snapshot, record Record) *Observed {
	o := &Observed{Snapshot: s, name: p.Fence, record: record, members: record.Members}
	o.placements = sync.OnceValues(func() ([]systemd.Placement, error) { return systemd.Placements(s.Host, s.Topology.Nodes) })
	return o
}

// Survey implements plan.Holder. It shows where pods or the host's services are kept, by whomever.
func (p Part) Survey(s *plan.Snapshot, record Record) layout.Survey {
	if p.Fence == config.FenceHost {
		cpus, unseen := systemd.ManagerAffinity(s.Host)
		return layout.Survey{Holdings: []layout.Holding{{Role: cpupool.RolePlatform, CPUs: cpus, Source: "systemd's CPUAffinity"}}, Unseen: unseen}
	}
	o := p.glance(s, record)
	o.readCgroups()
	survey := layout.Survey{Unseen: o.unseen}
	if cpus := o.effective(); !cpus.IsEmpty() && !o.spans(cpus, s.Topology.Online) {
		survey.Holdings = []layout.Holding{{Role: cpupool.RoleDefault, CPUs: cpus, Source: "the pods' cgroups"}}
	}
	return survey
}

// Uses implements plan.Holder. It finds the CPUs that threads of pods, or of the host's services, have chosen.
func (p Part) Uses(s *plan.Snapshot, record Record) []layout.Use {
	o := p.glance(s, record)
	o.readCgroups()
	var unseen host.Faults
	processes, err := s.Census.Processes().Get()
	unseen.Add(err)
	originOf := o.originTest()
	hasChosen := census.PerPair(func(affinity, reach cpuset.CPUSet) bool { return originOf(affinity, reach) == ofItself })
	var chosen, polled []census.CPUList
	for _, process := range processes {
		if !o.encloses(process) {
			continue
		}
		guest, err := guestOf(process)
		unseen.Add(err)
		if guest != "" {
			continue
		}
		threads, err := process.Threads().Get()
		unseen.Add(err)
		for _, t := range threads {
			switch {
			case t.IsIOWorker() || !hasChosen(t.CPUList, o.reach(process.Group)):
			case census.IsPollThread(t):
				polled = append(polled, t.CPUList)
			default:
				chosen = append(chosen, t.CPUList)
			}
		}
	}
	use, tenant := layout.Use{Role: cpupool.RolePlatform, Unseen: unseen.Err()}, layout.Tenant("")
	if o.isForPods() {
		use.Role, tenant = cpupool.RoleDefault, layout.Pods
	}
	use.Pins = []cpupool.Pin{layout.PinsOf(tenant, census.Union(chosen...)), layout.PinsOf(layout.Switch, census.Union(polled...))}
	return []layout.Use{use}
}
