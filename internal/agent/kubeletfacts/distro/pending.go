package distro

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Pending finds what others have staged, and a restart of the unit would bring into
// effect. No other gate has seen it, and no rollback could take it back. Version is
// that of the kubelet that runs.
func (k Kubelet) Pending(ctx context.Context, h *host.Host, version kubeletcfg.Version) finding.List {
	if k.Unit == "" || k.Running == nil {
		return nil
	}
	if err := k.service.busFault; err != nil {
		return finding.List{BusUnavailable(k.Unit, err)}
	}
	var found finding.List
	if program := k.nextProgram(); path.IsAbs(program) && k.isReplaced(ctx, h, program, version) {
		found = append(found, code.BinaryReplaced.Error(program+" is not the program that runs, so a restart would also be an upgrade",
			"Finish the upgrade by restarting "+k.Unit+" yourself; the agent then goes on."))
	}
	for _, what := range slices.Concat(k.changedSettings(h), changedCopies(h, k.service.next.copies)) {
		found = append(found, code.FlagsChanged.Error(what+" has changed since kubelet started, and the restart would bring that into effect",
			"Restart "+k.Unit+" yourself, or take the change back; the daemon then goes ahead."))
	}
	if k.AlphaDropIns {
		// The unit may have lost the variable since.
		found = append(found, k.checkNextStart(version)...)
	}
	return found
}

// BusUnavailable describes a question to systemd that failed.
func BusUnavailable(unit string, cause error) finding.Finding {
	return code.BusUnavailable.Error(fmt.Sprintf("cannot ask systemd about %s: %s", unit, cause),
		"Check that D-Bus runs, and in a pod that the host's /run/dbus is mounted under the host root. Or set restart: never.")
}

// nextProgram takes a script to start the same file again.
func (k Kubelet) nextProgram() string {
	if program := k.service.next.program; program != "" {
		return program
	}
	if argv := k.lineage.starter().Argv(); len(argv) > 0 {
		return argv[0]
	}
	return ""
}

func (k Kubelet) isReplaced(ctx context.Context, h *host.Host, program string, version kubeletcfg.Version) bool {
	p := k.lineage.starter()
	if !isUnpacked(p.Program()) {
		return p.RunsOtherThan(program)
	}
	return changedAfter(h, p, program) && (version == "" || askVersion(ctx, h, program) != version)
}

// changedAfter reports false on a saved host, whose times say nothing.
func changedAfter(h *host.Host, p host.Process, file string) bool {
	started := p.Started()
	return !started.IsZero() && h.ChangedAfterStart(started, file)
}

// changedSettings compares flags where all of them are known on both sides, and else the age of the files.
func (k Kubelet) changedSettings(h *host.Host) []string {
	s, starter := k.service, k.lineage.starter()
	var changed []string
	switch {
	case s.unknown == nil && len(s.Files) > 0 && k.Distribution.daemon == nil:
		return k.describeFlags(differences(k.Args, s.next.args))
	case s.lacksFile(h) != "":
		return []string{s.lacksFile(h)}
	case !h.Live && !k.lineage.isEmbedded():
		added := byName(s.next.extra)
		return k.describeFlags(slices.DeleteFunc(differences(k.Args, s.next.extra), func(flag string) bool { return added[flag] == nil }))
	}
	for _, file := range s.sources {
		if changedAfter(h, starter, file.Path) {
			changed = append(changed, file.Path)
		}
	}
	return changed
}

// lacksFile returns an environment file without which the service would not start again.
func (s service) lacksFile(h *host.Host) string {
	for _, file := range s.EnvironmentFiles {
		if !file.Optional && !strings.ContainsAny(file.Pattern, "*?[") && !h.Exists(file.Pattern) {
			return file.Pattern
		}
	}
	return ""
}

func (k Kubelet) describeFlags(flags []string) []string {
	var all []string
	for _, flag := range flags {
		all = append(all, k.DescribeFlag(flag))
	}
	return all
}

// differences returns the flags whose values differ, but for those that only bear on the log.
func differences(a, b kubeletcfg.Args) []string {
	inA, inB := byName(a), byName(b)
	names := slices.AppendSeq(slices.Collect(maps.Keys(inA)), maps.Keys(inB))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return name == "--v" || name == "--vmodule" || slices.Equal(inA[name], inB[name])
	})
}

// byName returns the values of each flag. Kubelet takes no arguments but flags, so a word that follows one is its value.
func byName(args kubeletcfg.Args) map[string][]string {
	values := map[string][]string{}
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		flag, value, hasValue := strings.Cut(arg, "=")
		if !hasValue {
			value = "true"
		}
		if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		name := "--" + strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-")
		values[name] = append(values[name], value)
	}
	return values
}

// changedCopies returns the originals that differ from the copies which kubelet has read.
func changedCopies(h *host.Host, copies map[string]string) []string {
	var changed []string
	differs := func(original, copied string) bool {
		want, err := h.Read(original)
		have, _ := h.Read(copied)
		return err != nil || want == nil || !bytes.Equal(want, have)
	}
	for _, copied := range slices.Sorted(maps.Keys(copies)) {
		original := copies[copied]
		names := []string{original}
		if info, err := h.Stat(original); err == nil && info.IsDir() {
			files, _, _ := DropIns(h, original)
			names = nil
			for _, f := range files {
				names = append(names, f.Path)
			}
		}
		changed = append(changed, slices.DeleteFunc(names, func(name string) bool { return !differs(name, copied+strings.TrimPrefix(name, original)) })...)
	}
	return changed
}
