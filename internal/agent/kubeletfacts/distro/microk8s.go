package distro

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// The links named current outlast a refresh of the snap, which the numbered directories do not.
const (
	snapProgram = "/snap/microk8s/current/kubelite"
	snapData    = "/var/snap/microk8s/current"
	snapCommon  = "/var/snap/microk8s/common"
	snapArgs    = snapData + "/args/kubelet"
)

var microK8s = Distribution{
	Name:     "MicroK8s",
	FlagStep: "Take the flag out of " + snapArgs + ", put its values into a drop-in, and run snap restart microk8s.daemon-kubelite.",
	signs:    []string{snapArgs},
	units:    []string{"snap.microk8s.daemon-kubelite.service"},
	daemon:   &daemon{matches: isKubelite, embeds: true, start: kubeliteStart},
	dropInStep: always("Run mkdir -p " + snapCommon + "/kubelet.conf.d, add the line --config-dir=${SNAP_COMMON}/kubelet.conf.d to " + snapArgs +
		", and run snap restart microk8s.daemon-kubelite."),
}

func isKubelite(argv []string) bool {
	program := path.Base(argv[0])
	return program == "kubelite" || program == "snap" && slices.Equal(argv[1:], []string{"run", "microk8s.daemon-kubelite"})
}

var quotes = strings.NewReplacer(`"`, "", "'", "")

// kubeliteStart reads the file of flags as kubelite does: it drops every quote, and splits at every space.
func kubeliteStart(h *host.Host, c systemd.Command) (start, error) {
	s := start{program: snapProgram, workDir: snapData, env: c.Env, settings: []string{snapArgs}}
	data, err := h.Read(snapArgs)
	if err == nil && data == nil {
		err = errors.New(snapArgs + " does not exist")
	}
	snap := map[string]string{"SNAP": path.Dir(snapProgram), "SNAP_DATA": snapData, "SNAP_COMMON": snapCommon}
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for word := range strings.FieldsSeq(quotes.Replace(line)) {
			s.args = append(s.args, os.Expand(word, func(name string) string { return cmp.Or(snap[name], c.Env[name]) }))
		}
	}
	return s, err
}
