//go:build e2e

package node

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/units"
)

// The program records its working directory and its arguments, under the name of its unit.
const reportScript = `#!/bin/sh
read -r group </proc/self/cgroup
printf '%s\0' "$PWD" "$@" >"/run/reports/${group##*/}"
`

// TestUnitTable has the real systemd start the services that the agent's reader is tested on.
func TestUnitTable(t *testing.T) {
	files := map[string]lab.File{
		units.Program:          {Data: []byte(reportScript), Mode: 0o755},
		"/usr/local/bin/probe": {Data: read(t, tools.Build(t, "./test/units/probe")), Mode: 0o755},
	}
	var names, late []string
	for _, c := range units.Cases() {
		names = append(names, c.Unit)
		for name, text := range c.Files {
			// The guest's /run is mounted over what the seed has put there.
			if strings.HasPrefix(name, "/run/") {
				late = append(late, "cp /var/tmp"+name+" "+name)
				name = "/var/tmp" + name
			}
			files[name] = lab.File{Data: []byte(text)}
		}
	}
	n := node{lab.Start(t, lab.Options{Files: files})}
	all := strings.Join(names, " ")
	n.Run(t, "mkdir /run/reports; "+strings.Join(late, "; ")+"; systemctl daemon-reload; systemctl start --wait "+all)

	probe := func(names string) map[string]systemd.Command {
		var commands map[string]systemd.Command
		if err := json.Unmarshal([]byte(n.Run(t, "probe "+names)), &commands); err != nil {
			t.Fatal(err)
		}
		return commands
	}
	asked := probe(all + " missing.service")
	for _, c := range units.Cases() {
		want := append([]string{cmp.Or(c.WorkDir, "/")}, c.Args...)
		started := strings.Split(n.Run(t, "cat /run/reports/"+c.Unit), "\x00")
		if !slices.Equal(started[:len(started)-1], want) {
			t.Errorf("%s: systemd started %.80q, want %.80q", c.Name, started, want)
		}
		if got := asked[c.Unit]; len(got.Argv) == 0 || !slices.Equal(append([]string{got.WorkDir}, got.Argv[1:]...), want) {
			t.Errorf("%s: from the bus the agent works out %.80q in %s, want %.80q", c.Name, got.Argv, got.WorkDir, want)
		}
	}
	if len(asked) != len(names) {
		t.Errorf("the agent found %d services, want %d", len(asked), len(names))
	}

	// A restart takes the unit that systemd has loaded, and the manager's variables as they are now.
	n.Run(t, `printf '[Service]\nEnvironment=KUBELET_CONFIG_ARGS=--not-loaded\n' >/usr/lib/systemd/system/kubelet.service.d/90.conf
		: >/etc/default/kubelet; systemctl set-environment KUBELET_EXTRA_ARGS=--v=3`)
	if argv := probe("kubelet.service")["kubelet.service"].Argv; slices.Contains(argv, "--not-loaded") || !slices.Contains(argv, "--v=3") {
		t.Errorf("for kubelet the agent works out %q", argv)
	}
}
