package distro

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// lineage is a kubelet's process, followed by its ancestors up to the one that PID 1 has started.
type lineage struct {
	processes []host.Process
	argv      []string
	// distribution is set if one of the processes is its daemon, and daemon is then that one.
	distribution Distribution
	daemon       host.Process
	inContainer  bool
}

// maxAncestors only bounds a loop in a damaged copy of procfs.
const maxAncestors = 32

var (
	kubeletName = regexp.MustCompile(`^kubelet([-_.]v?\d.*)?$`)
	// The processes under which container runtimes keep a container, and the cgroups that they give it.
	containerMonitor = regexp.MustCompile(`^(containerd-shim|conmon|runc|crun|systemd-nspawn)`)
	containerCgroup  = regexp.MustCompile(`/(docker|libpod|nerdctl)-[^/]+\.scope|/(docker|lxc|machine\.slice)/|/lxc\.payload`)
)

func isKubeletProgram(name string) bool { return kubeletName.MatchString(path.Base(name)) }

// isKubelet is strict, because any pod or user can start a process of that name.
func isKubelet(p host.Process) bool {
	if p.InPod {
		return false
	}
	argv := p.Argv()
	if len(argv) == 0 || slices.ContainsFunc(argv, onlyPrints) {
		return false
	}
	d, isDaemon := byCommand(argv)
	return (isKubeletProgram(argv[0]) || isDaemon && d.daemon.embeds) && p.IsRoot()
}

func onlyPrints(arg string) bool {
	return arg == "-h" || arg == "--help" || arg == "--version" || arg == "--version=raw"
}

// lineages returns the kubelets among the processes: those of the host, and those in containers.
func lineages(h *host.Host, processes []*census.Process) (own, contained []lineage) {
	for _, p := range processes {
		if !isKubelet(p.Process) {
			continue
		}
		switch l := trace(h, p.Process); {
		case len(l.argv) == 0:
			// It has exited meanwhile.
		case len(l.processes) > 1 && isKubelet(l.processes[1]):
			// Between fork and exec, a child of kubelet looks just like it.
		case l.inContainer:
			contained = append(contained, l)
		default:
			own = append(own, l)
		}
	}
	return own, contained
}

func trace(h *host.Host, own host.Process) lineage {
	l := lineage{processes: []host.Process{own}, argv: own.Argv()}
	for parent := own.Parent(); parent > 1 && len(l.processes) < maxAncestors; parent = l.top().Parent() {
		l.processes = append(l.processes, h.Process(parent))
	}
	for _, p := range l.processes {
		if d, ok := byCommand(p.Argv()); ok && l.distribution.daemon == nil {
			l.distribution, l.daemon = d, p
		}
		l.inContainer = l.inContainer || containerMonitor.MatchString(p.Name())
	}
	// The whole host may be a container.
	l.inContainer = l.inContainer || containerCgroup.MatchString(own.Cgroup) && !containerCgroup.MatchString(h.Process(1).Cgroup)
	return l
}

func (l lineage) kubelet() host.Process { return l.processes[0] }

func (l lineage) top() host.Process { return l.processes[len(l.processes)-1] }

// unit goes by the eldest process, because kubelet can move itself into any cgroup.
func (l lineage) unit() string { return l.top().Unit }

func (l lineage) has(pid uint32) bool {
	return slices.ContainsFunc(l.processes, func(p host.Process) bool { return p.PID == int(pid) })
}

func (l lineage) isEmbedded() bool {
	return l.distribution.daemon != nil && l.distribution.daemon.embeds
}

func (l lineage) isInSession() bool { return strings.Contains(l.top().Cgroup, "/user.slice/") }

// starter returns the process that read the unit's settings, and whose program an upgrade replaces.
func (l lineage) starter() host.Process {
	if l.distribution.daemon != nil {
		return l.daemon
	}
	return l.kubelet()
}

func (l lineage) running() *Running {
	p := l.kubelet()
	return &Running{PID: p.PID, ID: p.ID(), Started: p.Started()}
}

// FindRunning returns the host's kubelet, or nil. It needs no systemd. Of several, it prefers that
// of the unit. The error says that one may run although none was found.
func FindRunning(h *host.Host, unit string) (*Running, error) {
	processes, unseen := census.New(h, nil).Processes().Get()
	own, _ := lineages(h, processes)
	if len(own) == 0 {
		return nil, unseen
	}
	return own[max(0, slices.IndexFunc(own, func(l lineage) bool { return l.unit() == unit }))].running(), nil
}
