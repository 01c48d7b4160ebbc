package systemd_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/units"
)

const (
	name = "kubelet.service"
	file = "/etc/systemd/system/" + name
)

func resolve(t *testing.T, unit string, files map[string]string) (systemd.Command, error) {
	saved := fakenode.NewHost(t, fakenode.Machine{})
	saved.Write("/etc/hostname", units.Hostname+"\n")
	saved.Write(units.Program, "")
	for path, text := range files {
		saved.Write(path, text)
	}
	h := host.Saved(saved.Root)
	s, err := systemd.ReadService(h, unit)
	if err != nil {
		return systemd.Command{}, err
	}
	return systemd.Resolve(h, s, nil)
}

// The lab checks the same table against the real systemd.
func TestUnitsAreReadAsSystemdReadsThem(t *testing.T) {
	for _, c := range units.Cases() {
		got, err := resolve(t, c.Unit, c.Files)
		if err != nil || !slices.Equal(got.Argv, append([]string{units.Program}, c.Args...)) || got.WorkDir != cmp.Or(c.WorkDir, "/") {
			t.Errorf("%s: got %.80q in %s (%v), want %.80q", c.Name, got.Argv, got.WorkDir, err, c.Args)
		}
	}
}

func TestWhatCannotBeWorkedOutIsAnError(t *testing.T) {
	const start = "[Service]\nEnvironmentFile=/env\nExecStart=/usr/bin/kubelet $A"
	for want, files := range map[string]map[string]string{
		file + ", line 3: a quote is not closed":                  {file: start + ` "--v`, "/env": ""},
		file + ", line 3: only systemd knows the value of %v":     {file: start + " --node-labels=kernel=%v", "/env": ""},
		file + ", line 3: %z is no specifier":                     {file: start + " 5%z", "/env": ""},
		file + ", line 1: the section header":                     {file: "[Service\n"},
		file + " is not in UTF-8":                                 {file: fakenode.Saves()["UTF-16LE"](start)},
		"takes variables from /env, which does not exist":         {file: start},
		"a comment in /env ends in a backslash":                   {file: start, "/env": "# A=--old \\\nA=--new\n"},
		"has 2 ExecStart commands":                                {file: start + " ; /bin/true", "/env": ""},
		"only its ExecStartPre gives A a value":                   {file: start + "\nExecStartPre=/bin/sh -c 'systemctl set-environment A=$(flags)'", "/env": ""},
		"its variables add up to more than the limit of 2048 KiB": {file: start + strings.Repeat(" ${A}", 1000), "/env": "A=" + strings.Repeat("x", 100_000)},
	} {
		if _, err := resolve(t, name, files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAMaskedUnitHidesThePackagedOne(t *testing.T) {
	saved := fakenode.NewHost(t, fakenode.Machine{})
	saved.Write("/lib/systemd/system/"+name, "[Service]\nExecStart=/usr/bin/kubelet\n")
	if files := systemd.UnitFiles(host.Saved(saved.Root), name); len(files) != 1 {
		t.Fatalf("got %v", files)
	}
	saved.Symlink("/dev/null", file)
	if files := systemd.UnitFiles(host.Saved(saved.Root), name); files != nil {
		t.Errorf("got %v", files)
	}
}

func FuzzUnitFiles(f *testing.F) {
	f.Add("[Service]\nEnvironmentFile=/env\nExecStart=/bin/kubelet $A \"${A}\" %n\\\n", "A=\"--v=1 \\\n--x\"\n#B\\")
	f.Fuzz(func(t *testing.T, unit, env string) {
		c, err := resolve(t, name, map[string]string{file: unit, "/env": env})
		if err != nil {
			return
		}
		if len(c.Argv) == 0 {
			t.Error("there is neither a command nor an error")
		}
		// Whatever the unit says, a drop-in can empty its command and give another.
		replaced, err := resolve(t, name, map[string]string{file: unit, "/env": env, file + ".d/z.conf": "[Service]\nExecStart=\nExecStart=/bin/other -x\n"})
		if err != nil || !slices.Equal(replaced.Argv, []string{"/bin/other", "-x"}) {
			t.Errorf("with a drop-in, the command is %q: %v", replaced.Argv, err)
		}
	})
}
