package distro_test

import (
	"testing"
	"testing/synctest"
)

func TestTheNextStartNeedsTheAlphaVariable(t *testing.T) {
	const (
		variable = "KUBELET_CONFIG_DROPIN_DIR_ALPHA="
		command  = "/usr/bin/kubelet --config-dir=/d"
	)
	for lines, isRefused := range map[string]bool{
		"ExecStart=" + command:                                true,
		"Environment=" + variable + "\nExecStart=" + command:  false,
		"ExecStart=/usr/bin/env " + variable + "1 " + command: false,
		"ExecStart=/bin/sh /opt/run":                          false,
	} {
		synctest.Test(t, func(t *testing.T) {
			written := files{units + "kubelet.service": "[Service]\n" + lines + "\n"}
			stopped, _ := newNode(t, written, nil).find(t)
			if found := stopped.CheckStart("v1.29.4"); found.Has("config-rejected") != isRefused {
				t.Errorf("%q, stopped: got %v", lines, found)
			}

			n := newNode(t, written, map[string]uint32{"kubelet.service": 7},
				process{PID: 7, Cgroup: inUnit, Argv: argv(command), Env: []string{variable + "1"}})
			running, _ := n.find(t)
			found := running.Pending(t.Context(), n.finder.Host, "v1.29.4")
			if found.Has("config-rejected") != isRefused || len(running.CheckStart("v1.29.4")) > 0 {
				t.Errorf("%q, running: got %v, and %v for a start", lines, found, running.CheckStart("v1.29.4"))
			}
		})
	}
}
