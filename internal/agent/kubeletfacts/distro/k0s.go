package distro

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

var k0s = Distribution{
	Name:        "k0s",
	Owner:       "k0s writes it anew at each start",
	RestoreStep: "Start k0s, which writes it.",
	FlagStep:    "Take the flag out of --kubelet-extra-args, put its values into the worker profile, and restart k0s.",
	signs:       []string{"/var/lib/k0s/kubelet.conf"},
	units:       []string{"k0sworker.service", "k0scontroller.service"},
	daemon:      &daemon{matches: isK0s, start: k0sStart},
	dropInStep: func(k Kubelet) string {
		// K0s keeps only the last --kubelet-extra-args, so the line has to carry the earlier ones.
		extra := strings.Join(append(slices.Clone(k.service.next.extra), "--config-dir="+usualDropInDir), " ")
		return "Run mkdir -p " + usualDropInDir + `, end the ExecStart of ` + k.Unit + ` with --kubelet-extra-args="` + extra +
			`", run systemctl daemon-reload, and restart the unit.`
	},
}

func isK0s(argv []string) bool {
	command, _ := first(argv[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
	return path.Base(argv[0]) == "k0s" && (command == "worker" || command == "controller")
}

func k0sStart(h *host.Host, c systemd.Command) (start, error) {
	dataDir := absolute(c.WorkDir, cmp.Or(last(flagValues(c.Argv, "data-dir")), "/var/lib/k0s"))
	config := "/run/k0s/kubelet/config.yaml"
	if before132 := path.Join(dataDir, "kubelet-config.yaml"); !h.Exists(config) && h.Exists(before132) {
		config = before132
	}
	s := start{program: c.Argv[0], env: c.Env, extra: strings.Fields(last(flagValues(c.Argv, "kubelet-extra-args")))}
	s.args = append(kubeletcfg.Args{
		"--root-dir=" + cmp.Or(last(flagValues(c.Argv, "kubelet-root-dir")), path.Join(dataDir, "kubelet")),
		"--config=" + config, "--kubeconfig=" + path.Join(dataDir, "kubelet.conf"),
	}, s.extra...)
	return s, nil
}
