package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// observe reads all that a plan needs, but for the workload.
func (s *session) observe(ctx context.Context) *plan.Input {
	in := &plan.Input{
		Purpose: s.purpose, Config: s.config, State: s.store.State, Now: time.Now(),
		Findings: append(finding.List{}, s.faults...), Files: map[string][]byte{},
		BootID: s.Host.BootID(), PauseFile: s.Host.Exists(config.PauseFile),
		AgentUnitEnabled: s.Host.UnitEnabled("kubelet-cpu-agent.service"),
	}
	k, err := s.discover()
	if in.Kubelet.Kubelet = k; err != nil {
		in.Findings = append(in.Findings, finding.From(err, "unit-unreadable", ""))
	}
	if unit := s.config.KubeletUnit; unit != "" && k.Running != nil && k.Unit != unit {
		in.Findings = append(in.Findings, finding.Error("wrong-unit", fmt.Sprintf("the settings name the unit %s, but kubelet runs in %s", unit, k.Unit),
			"Correct --kubelet-unit, or leave it out."))
	}
	s.dial(s.credentials(k))
	if in.Node = s.readNode(ctx); k.Running != nil {
		in.NodeIsCurrent = kube.IsCurrent(in.Node, in.BootID, k.Running.Started)
	} else {
		// Only a saved host can have a kubelet that the agent does not see.
		in.NodeIsCurrent = !s.Host.Live && kube.IsCurrent(in.Node, "", time.Time{})
	}
	if in.Topology, err = cpupool.ReadTopology(s.Host.FS()); err != nil {
		in.Findings = append(in.Findings, finding.Error("sysfs-unreadable",
			fmt.Sprintf("cannot read the CPUs under %s: %s", s.Host.Root, err), "Check that --host-root holds the host's /sys."))
	}
	if in.Partial = in.Topology == nil || len(s.faults.Errors()) > 0; in.Partial {
		return in
	}
	in.Kubelet.Version = s.kubeletVersion(ctx, in)
	s.observeFacts(in)
	s.observeKubeletFiles(in)
	s.observeNovaFiles(in)
	if s.config.Role != "" {
		// Without addresses, the plan refuses any but 0.0.0.0.
		in.Addresses, _ = host.Addresses()
	}
	return in
}

// discover spares the scan of all processes while the known kubelet lives.
func (s *session) discover() (distro.Kubelet, error) {
	if known := s.store.Kubelet; known != nil {
		k, err := distro.Discover(s.Host, []host.Process{s.Host.Process(known.PID)}, s.config.KubeletUnit)
		if k.Running != nil && k.Running.ID == known.ID {
			return k, err
		}
	}
	return distro.Discover(s.Host, s.Host.Processes(), s.config.KubeletUnit)
}

// kubeletVersion runs kubelet's binary only if nothing cheaper tells.
func (s *session) kubeletVersion(ctx context.Context, in *plan.Input) kubeletcfg.Version {
	k, known := in.Kubelet.Kubelet, s.store.Kubelet
	if s.config.KubeletVersion != "" {
		return s.config.KubeletVersion
	}
	var reported, recorded kubeletcfg.Version
	if in.Node != nil {
		reported, _ = kubeletcfg.ParseVersion(in.Node.Status.NodeInfo.KubeletVersion)
	}
	if known != nil {
		recorded = known.Version
	}
	switch {
	case reported != "" && in.NodeIsCurrent:
		return reported
	case recorded != "" && k.Running != nil && known.ID == k.Running.ID:
		return recorded
	}
	// An earlier kubelet's version is better than none, which would change the plan.
	return cmp.Or(k.AskVersion(ctx, s.Host), reported, recorded)
}

// observeFacts takes a relative path as one of the machine that runs the command.
func (s *session) observeFacts(in *plan.Input) {
	name := cmp.Or(s.config.Facts, config.DefaultFacts)
	if len(s.config.Pools) > 0 || strings.EqualFold(name, "sysfs") || s.purpose == plan.Revert {
		return
	}
	var err error
	if in.Facts.Path = name; path.IsAbs(name) {
		in.Facts.Data, err = s.Host.Read(name)
		s.result.watch(name)
	} else {
		in.Facts.Data, err = s.Host.ReadLocal(name, yamldoc.MaxSize)
		s.result.watchLocal(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		in.Findings = append(in.Findings, finding.Error("facts-unreadable", err.Error(), "Make it a readable file of that size at most."))
	}
}

// read adds a file to the input.
func (s *session) read(in *plan.Input, name string) []byte {
	data, err := s.Host.Read(name)
	if err != nil {
		in.Findings = append(in.Findings, unreadable(err))
	}
	s.result.watch(name)
	in.Files[name] = data
	return data
}

func unreadable(err error) finding.Finding {
	return finding.Error("file-unreadable", err.Error(), "Run the agent as root, and check the file.")
}

func (s *session) observeKubeletFiles(in *plan.Input) {
	k := &in.Kubelet
	k.MainFile, k.DropInDir = s.configPaths(in)
	var names []string
	if k.MainFile != "" {
		s.read(in, k.MainFile)
		names = append(names, k.MainFile)
	}
	if k.DropInDir != "" {
		files, dirs, err := distro.DropIns(s.Host, k.DropInDir)
		if k.DropIns = files; err != nil {
			in.Findings = append(in.Findings, unreadable(err))
		}
		for _, f := range files {
			in.Files[f.Path], names = f.Data, append(names, f.Path)
		}
		for _, dir := range dirs {
			s.result.watch(dir + "/")
		}
		names = append(names, dirs...)
	}
	for _, f := range in.State.Owned {
		s.read(in, f.Path)
	}
	k.FilesAreNewer = k.Running != nil && !k.Running.Started.IsZero() && s.Host.ChangedSince(k.Running.Started, names...)

	var err error
	k.Checkpoint.Path = path.Join(k.RootDir(), "cpu_manager_state")
	if k.Checkpoint.Data, err = s.Host.Read(k.Checkpoint.Path); err != nil {
		f := unreadable(err)
		if errors.Is(err, fs.ErrPermission) && s.readOnly {
			// Kubelet keeps it for root, and anyone may plan.
			f.Severity = finding.SeverityWarning
		}
		in.Findings = append(in.Findings, f)
	}
	pods, _ := s.Host.List(path.Join(k.RootDir(), "pods"))
	k.PodDirs = len(pods)
}

// configPaths returns the file and the directory that kubelet reads.
func (s *session) configPaths(in *plan.Input) (file, dir string) {
	k := in.Kubelet.Kubelet
	file, dir = k.PathFlag("config"), k.PathFlag("config-dir")
	// Kubelet finds no drop-in behind a link, unless a slash follows it.
	if dir != "" && !strings.HasSuffix(k.Args.Value("config-dir"), "/") && s.Host.IsLink(dir) {
		in.Findings = append(in.Findings, finding.Warning("drop-ins-ignored",
			"kubelet ignores its --config-dir "+dir+", because that is a symbolic link", "End the flag's value with a slash."))
		dir = ""
	}
	choose := func(flag, given, found string) string {
		if given != "" && k.Known && !s.samePath(given, found) {
			in.Findings = append(in.Findings, finding.Error("config-not-read",
				fmt.Sprintf("the settings name %s, but kubelet's --%s is %q", given, flag, found), "Leave --kubelet-"+flag+" out, or correct it."))
		}
		if name := cmp.Or(given, found); name != "" {
			return path.Clean(name)
		}
		return ""
	}
	file, dir = choose("config", s.config.KubeletConfig, file), choose("config-dir", s.config.KubeletConfigDir, dir)
	const lastResort = "/var/lib/kubelet/config.yaml"
	switch {
	case file == "" && !k.Known && (dir == "" || s.Host.Exists(lastResort)):
		file = lastResort
	case file == "" && dir == "":
		in.Findings = append(in.Findings, finding.Error("no-config-file",
			"the kubelet of "+k.Unit+" has neither --config nor --config-dir, so it would read nothing that the agent writes",
			"Give kubelet a config file. k3s and RKE2 have a drop-in directory from 1.32."))
	}
	return file, dir
}

func (s *session) samePath(a, b string) bool {
	localA, errA := s.Host.Path(a)
	localB, errB := s.Host.Path(b)
	return errA == nil && errB == nil && localA == localB
}

// observeNovaFiles reads nova.conf and the other files of its nova.conf.d.
func (s *session) observeNovaFiles(in *plan.Input) {
	name := s.config.NovaConfig
	if name == "" {
		return
	}
	s.read(in, name)
	dir := path.Dir(name)
	others := []string{path.Join(path.Dir(dir), "nova.conf"), path.Join(path.Dir(dir), "nova-compute.conf")}
	entries, _ := s.Host.List(dir)
	for _, e := range entries {
		if other := path.Join(dir, e.Name()); other != name && path.Ext(other) == ".conf" {
			others = append(others, other)
		}
	}
	for _, other := range others {
		if data, _ := s.Host.Read(other); data != nil {
			in.NovaFiles = append(in.NovaFiles, kubeletcfg.File{Path: other, Data: data})
		}
	}
}
