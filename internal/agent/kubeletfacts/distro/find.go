package distro

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Systemd is the part of systemd.Manager that finding kubelet uses.
type Systemd interface {
	Services(ctx context.Context, names ...string) ([]systemd.Service, error)
}

// Finder finds the kubelet of one host.
type Finder struct {
	Host *host.Host
	// Systemd is nil where it cannot be asked: for a saved host, and at boot.
	Systemd Systemd
	// Unit is the one to prefer, if the settings name one.
	Unit string
}

// Find finds kubelet among the processes, or else by its unit. An error is a finding that
// leaves nothing safe to write. The Kubelet beside it may still lead to the Node.
func (f Finder) Find(ctx context.Context, processes []*census.Process) (Kubelet, error) {
	own, contained := lineages(f.Host, processes)
	if d := bySigns(f.Host, true); d.sealed != nil {
		k := Kubelet{Distribution: d, Args: d.sealed, Known: true}
		if all := slices.Concat(own, contained); len(all) > 0 {
			k.Running = all[0].running()
		}
		return k, unmanaged(d.Name+" runs kubelet from "+d.PasteInto+", and has no file that the agent could change", d)
	}
	if len(own) > 0 {
		return f.choose(ctx, own)
	}
	k := f.stopped(ctx)
	// Beside a unit that would start kubelet on the host, one in a container is another node's, as with kind.
	if len(contained) > 0 && !k.Known {
		return f.outOfReach(contained[0], "in a container, where its files are not the host's")
	}
	return k, f.checkStopped(k, processes)
}

// choose returns the one kubelet that runs.
func (f Finder) choose(ctx context.Context, own []lineage) (Kubelet, error) {
	var all []Kubelet
	for _, l := range own {
		all = append(all, f.running(l, f.serviceOf(ctx, l)))
	}
	isNamed := func(k Kubelet) bool { return f.Unit != "" && k.Unit == f.Unit }
	if slices.ContainsFunc(all, isNamed) {
		all = slices.DeleteFunc(all, func(k Kubelet) bool { return !isNamed(k) })
	}
	k, hasUnit := first(all, func(k Kubelet) bool { return k.Unit != "" })
	switch {
	case len(all) > 1:
		return k, code.SeveralKubelets.Error(fmt.Sprintf("more than one kubelet runs: %s and %s", all[0].where(), all[1].where()),
			"Stop the one that does not belong, or name the right one's unit in the setting kubeletUnit.")
	case hasUnit && k.service.Root != "":
		return f.outOfReach(k.lineage, "under the root directory "+k.service.Root+", where its files are not the host's")
	case hasUnit:
		return k, nil
	case len(own[0].kubelet().Argv()) == 0:
		// It has exited since the processes were listed.
		return f.Find(ctx, nil)
	}
	return f.outOfReach(own[0], "in a way that the agent does not know: it is no systemd service's main process, nor a child of one")
}

func (k Kubelet) where() string {
	if k.Unit == "" {
		return fmt.Sprintf("PID %d in no unit", k.Running.PID)
	}
	return fmt.Sprintf("PID %d in %s", k.Running.PID, k.Unit)
}

// unitNames returns the units to look at, the likeliest first.
func (f Finder) unitNames() []string {
	names := slices.DeleteFunc(knownUnits(), func(name string) bool { return name == f.Unit })
	if f.Unit != "" {
		names = slices.Insert(names, 0, f.Unit)
	}
	return names
}

// serviceOf returns the service that runs a kubelet, which has no name if there is none.
func (f Finder) serviceOf(ctx context.Context, l lineage) service {
	byCgroup := service{Service: systemd.Service{Name: l.unit()}}
	if l.unit() != "" {
		for _, s := range f.services(ctx, []string{l.unit()}, l.kubelet().Environ) {
			if s.runs(l) {
				return s
			}
			byCgroup = s
		}
	}
	if s, ok := first(f.services(ctx, f.unitNames(), l.kubelet().Environ), func(s service) bool { return s.runs(l) }); ok {
		return s
	}
	if byCgroup.asked && !slices.Contains(f.unitNames(), byCgroup.Name) {
		// Kubelet has only moved into that cgroup, or something there has left it behind.
		return service{}
	}
	return byCgroup
}

// runs reports whether the service has started a kubelet. Files can only show that it starts one of that kind.
func (s service) runs(l lineage) bool {
	if s.asked {
		return l.has(s.MainPID)
	}
	isSameKind := s.unknown == nil && s.distribution.Name == l.distribution.Name
	return isSameKind && (s.Name == l.unit() || l.starter().PID == l.top().PID && !l.isInSession())
}

// running describes a kubelet by its process, which tells all that is needed unless it is a daemon's.
func (f Finder) running(l lineage, s service) Kubelet {
	p := l.kubelet()
	k := Kubelet{Distribution: l.distribution, Running: l.running(), Unit: s.Name, Args: l.argv[1:], Known: true, workDir: p.WorkDir(), service: s, lineage: l}
	if k.workDir == "" {
		k.workDir = s.next.workDir
	}
	_, k.AlphaDropIns = p.Environ()[kubeletcfg.AlphaDropInsVariable]
	switch {
	case l.distribution.daemon == nil:
		k.Distribution = bySigns(f.Host, true)
	case l.isEmbedded() && len(s.Files) == 0:
		// The unit is the better source, because k3s hides its flags from procfs.
		next, err := l.distribution.daemon.start(f.Host, systemd.Command{Argv: l.argv, Env: p.Environ()})
		k.Args, k.service.next = next.args, next
		if err != nil {
			k.Known, k.Unknown = false, flagsUnknown(s.Name, err)
		}
	case l.isEmbedded():
		k.Args, k.Known, k.Unknown = s.next.args, s.unknown == nil, s.unknown
		_, k.AlphaDropIns = s.next.env[kubeletcfg.AlphaDropInsVariable]
	}
	return k
}

// stopped describes the kubelet that a unit would start.
func (f Finder) stopped(ctx context.Context) Kubelet {
	names := f.unitNames()
	if f.Unit != "" {
		names = names[:1]
	}
	all := f.services(ctx, names, func() map[string]string { return nil })
	if len(all) == 0 {
		k := Kubelet{Distribution: bySigns(f.Host, false), Unit: f.Unit}
		// Only kubeadm keeps its config where the agent looks by default.
		if name := k.Distribution.Name; name != "" && name != kubeadm.Name {
			k.Unknown = flagsUnknown(name, fmt.Errorf("the host has files of %s, but not its unit", name))
		}
		return k
	}
	s, isActive := first(all, func(s service) bool { return s.MainPID != 0 })
	if !isActive {
		s = all[max(0, slices.IndexFunc(all, func(s service) bool { return f.Host.UnitEnabled(s.Name) }))]
	}
	k := Kubelet{Distribution: s.distribution, Unit: s.Name, Args: s.next.args, Known: s.unknown == nil, Unknown: s.unknown, workDir: s.next.workDir, service: s}
	if s.distribution.daemon == nil {
		k.Distribution = bySigns(f.Host, s.Name == "kubelet.service" || k.Known)
	}
	_, k.AlphaDropIns = s.next.env[kubeletcfg.AlphaDropInsVariable]
	return k
}

// checkStopped keeps a kubelet that was not found from passing for one that does not run.
func (f Finder) checkStopped(k Kubelet, processes []*census.Process) error {
	pid := int(k.service.MainPID)
	if !k.service.asked && f.Host.Live && k.Unit != "" && k.Distribution.daemon == nil {
		if p, isFound := first(processes, func(p *census.Process) bool { return p.Unit == k.Unit }); isFound {
			pid = p.PID
		}
	}
	if pid == 0 {
		return nil
	}
	main := f.Host.Process(pid)
	// A supervisor's kubelet is a plain child, which would have been seen.
	if d, ok := byCommand(main.Argv()); ok && !d.daemon.embeds {
		return nil
	}
	return code.KubeletUnseen.Error(fmt.Sprintf("%s is running, but the agent sees no kubelet in it, only %q", k.Unit, main.Name()),
		"The daemon goes ahead once it sees a root process that is named kubelet. Run the agent as root, and in a pod with hostPID.")
}

// outOfReach describes a kubelet that the agent can only name. Its kubeconfig is left
// out, because loading one can run a program.
func (f Finder) outOfReach(l lineage, how string) (Kubelet, error) {
	k := Kubelet{Running: l.running(), Args: append(slices.Clone(l.argv[1:]), "--kubeconfig="), Known: true}
	return k, unmanaged(fmt.Sprintf("kubelet (PID %d) runs %s", k.Running.PID, how), k.Distribution)
}

func unmanaged(cause string, d Distribution) finding.Finding {
	remedy := "Run render, and paste its keys into " + d.PasteInto + "."
	if d.PasteInto == "" {
		remedy = "Run render, and paste its keys into kubelet's config. If a systemd unit does run it on the host, name that with --kubelet-unit."
	}
	return code.KubeletUnmanaged.Error(cause+", so the agent writes nothing", remedy)
}
