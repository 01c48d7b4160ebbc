// Package units is a table of systemd services, each with the arguments that it gives its
// program. The agent's reader must arrive at them, and so must the lab's real systemd.
package units

import (
	"strconv"
	"strings"
)

// Program is what each service starts.
const Program = "/usr/local/bin/report"

// Case is one service.
type Case struct {
	Name, Unit string
	// Files holds the content of each file, by its path.
	Files map[string]string
	Args  []string
	// WorkDir is "" for the root directory.
	WorkDir string
}

// Hostname is that of the host which the cases expect.
const Hostname = "lab"

// In a case's files, NAME stands for its unit without the suffix, and RUN for the program.
const (
	main    = "/etc/systemd/system/NAME.service"
	service = "[Service]\n"
)

type files = map[string]string

func args(text string) []string { return strings.Split(text, "|") }

// withFile is a service that takes its variables from a file with this text.
func withFile(command, text string) files {
	return files{main: service + "EnvironmentFile=/etc/NAME.env\nExecStart=RUN " + command + "\n", "/etc/NAME.env": text}
}

func table() []Case {
	long := strings.Repeat("x", 20_000)
	return []Case{
		{Name: "a comment in a continued line", Args: args("--a|--d"),
			Files: files{main: service + "ExecStart=RUN \\\n  --a \\\n  # --b \\\n; --c\n\t--d\n"}},
		{Name: "a comment that ends in a backslash", Args: args("--a"),
			Files: files{main: service + "# ExecStart=RUN --old \\\nExecStart=RUN --a\n"}},
		{Name: "a # after a word", Args: args("--a|#|note"), Files: files{main: service + "ExecStart=RUN --a # note\n"}},
		{Name: "an empty line ends a continuation", Args: args("--a"), Files: files{main: service + "ExecStart=RUN \\\n  --a \\\n\n  --b\n"}},
		{Name: "a continuation at the end of the file", Args: args("--a"), Files: files{main: service + "ExecStart=RUN --a \\"}},
		{Name: "a lost backslash", Args: args("--a=1"), Files: files{main: service + "ExecStart=RUN --a=1\n  --b=2 \\\n  --c=3\n$MORE\n"}},
		{Name: "a byte order mark and CRLF", Args: args("--a|--b"), Files: files{main: "\uFEFF[Service]\r\nExecStart = RUN \\\r\n --a --b\r\n"}},
		{Name: "a long line", Args: args("--a=" + long + "|--b"), Files: files{main: service + "ExecStart=RUN --a=" + long + " --b\n"}},
		{Name: "other sections", Args: args("--a"),
			Files: files{main: "ExecStart=RUN --none\n[Service]\nExecStart=RUN --a\n[X-Site]\nExecStart=RUN --b\n[service]\nExecStart=RUN --c\n"}},
		{Name: "quotes", Args: args(`a b|--c=d "e"||f'g`), Files: files{main: service + `ExecStart=RUN "a b" --c='d "e"' "" "f'g"`}},
		{Name: "escapes", Args: args("a b|c d|e\tf|é|\\q|;|'|\\"), Files: files{main: service + `ExecStart=RUN a\x20b c\sd 'e\tf' \u00e9 \q \; \' \\`}},
		{Name: "prefixes", Args: args("--a"), Files: files{main: service + "ExecStart=-+@RUN other-name --a\n"}},
		{Name: "a literal command", Args: args("$A|${A}"), Files: files{main: service + "Environment=A=1\nExecStart=:RUN $A ${A}\n"}},
		{Name: "a program without a path", Args: args("--a"), Files: files{main: service + "ExecStart=report --a\n"}},
		{Name: "specifiers", Args: args("NAME.service|NAME|NAME|" + Hostname + "|/etc/x|/run|/var/lib|100%|<5%,a<10%"),
			Files: files{main: service + "ExecStart=RUN %n %N %p %H %E/x %t %S 100%% <5%,a<10%\n"}},
		{Name: "an instance of a template", Unit: "NAME@one.service", Args: args("one|--from-template|--from-instance"), Files: files{
			"/etc/systemd/system/NAME@.service":             service + "ExecStart=RUN %i $A $B\n",
			"/etc/systemd/system/NAME@.service.d/a.conf":    service + "Environment=A=--from-template\n",
			"/etc/systemd/system/NAME@one.service.d/b.conf": service + "Environment=B=--from-instance\n",
		}},
		{Name: "variables", Args: args("1|2 3|1 '2 3'|--x=$A|--y=1 '2 3'|$A||${B:-b}"),
			Files: files{main: service + "Environment=\"A=1 '2 3'\"\nExecStart=RUN $A ${A} --x=$A --y=${A} $$A $UNSET ${UNSET} ${B:-b}\n"}},
		{Name: "a quoted variable is split too", Args: args("1|2"), Files: files{main: service + "Environment='A=1 2'\nExecStart=RUN \"$A\"\n"}},
		{Name: "no variable in a variable", Args: args("${B}|$B"), Files: files{main: service + "Environment=B=1 \"A=${B} $B\"\nExecStart=RUN $A\n"}},
		{Name: "Environment without quotes", Args: args("--a=1|x y"), Files: files{main: service + "Environment=A=--a=1 --b=2 B=\"x y\"\nExecStart=RUN $A ${B}\n"}},
		{Name: "Environment with faults", Args: args("1|||4"),
			Files: files{main: service + "Environment=A=1 \"B=2\nEnvironment=C=5%z D=4\nExecStart=RUN ${A} ${B} ${C} ${D}\n"}},
		{Name: "lists that are emptied", Args: args("|2|"), Files: files{
			main:            service + "Environment=A=1\nEnvironment=\nEnvironment=B=2\nEnvironmentFile=/etc/NAME.env\nEnvironmentFile=\nExecStart=RUN old\nExecStart=\nExecStart=RUN ${A} ${B} ${C}\n",
			"/etc/NAME.env": "C=3\n",
		}},
		{Name: "UnsetEnvironment", Args: args("|2|"), Files: files{main: service + "Environment=A=1 B=2 C=3\nUnsetEnvironment=A B=other C=3\nExecStart=RUN ${A} ${B} ${C}\n"}},
		{Name: "DefaultEnvironment", Args: args("site|unit"), Files: files{
			main:                                   service + "Environment=SITE_B=unit\nExecStart=RUN ${SITE_A} ${SITE_B}\n",
			"/etc/systemd/system.conf.d/NAME.conf": "[Manager]\nDefaultEnvironment=SITE_A=site SITE_B=site\n",
		}},
		{Name: "a file beats Environment", Args: args("file"), Files: files{
			main:                service + "EnvironmentFile=-/etc/default/%p\nEnvironmentFile=-/missing\nEnvironmentFile=relative\nEnvironment=A=unit\nExecStart=RUN $A\n",
			"/etc/default/NAME": "A=file\n",
		}},
		{Name: "wildcards", Args: args("2|1|"), Files: files{
			main:                   service + "EnvironmentFile=/etc/NAME.d/*.env\nExecStart=RUN ${A} ${B} ${C}\n",
			"/etc/NAME.d/10.env":   "A=1\nB=1\n",
			"/etc/NAME.d/20.env":   "A=2\n",
			"/etc/NAME.d/.30.env":  "C=hidden\n",
			"/etc/NAME.d/40.env~~": "A=backup\n",
		}},
		{Name: "a file's quotes", Args: args(`a "b" c|a\qb"$|it's|ab|# x|a # x`),
			Files: withFile("${A} ${B} ${C} ${D} ${E} ${F}", "A=a \"b\" c  \n B = \"a\\qb\\\"\\$\"\nC=it's\nD='a' \"b\"\nE=# x\nF=a # x")},
		{Name: "a file's continued lines", Args: args("--a|--b|--c|--d|--e|--f"),
			Files: withFile("$A $B $C", "A=\"--a \\\n--b \\\n \"\nB=--c \\\n  --d\nC=\"\"\"\n  --e\n  --f\"\"\"\n")},
		{Name: "a file that is written for a shell", Args: args("|$A --b|3"),
			Files: withFile("${A} ${B} ${C}", "#!/bin/sh\nexport A=1\nB=\"$A --b\"\n; C=1\nif true; then\n  C=3\nfi\n")},
		{Name: "a file with CRLF", Args: args("1|2"), Files: withFile("${A} ${B}", "A=1\r\nB=\"2\"\r\n")},
		{Name: "a file's byte order mark spoils its first name", Args: args("|2"), Files: withFile("${A} ${B}", "\uFEFFA=1\nB=2\n")},
		{Name: "quotes inside a variable", Args: args("--a=b c|d e|f g"), Files: withFile("$A", `A='--a="b c" d\ e "f g'`)},
		{Name: "drop-ins", Args: args("etc|late|prefix|"), Files: files{
			"/usr/lib/systemd/system/NAME-a.service":           service + "ExecStart=RUN hidden\n",
			"/run/systemd/system/NAME-a.service":               service + "ExecStart=RUN ${A} ${B} ${C} ${D}\n",
			"/usr/lib/systemd/system/NAME-a.service.d/10.conf": service + "Environment=A=lib D=hidden\n",
			"/etc/systemd/system/NAME-a.service.d/10.conf":     service + "Environment=A=etc B=early\n",
			"/usr/lib/systemd/system/NAME-a.service.d/20.conf": service + "Environment=B=late\n",
			"/etc/systemd/system/NAME-.service.d/30.conf":      service + "Environment=C=prefix\n",
			"/usr/lib/systemd/system/NAME-a.service.d/40.conf": service + "Environment=D=masked\n",
			"/etc/systemd/system/NAME-a.service.d/40.conf":     "",
			"/etc/systemd/system/NAME-a.service.d/50.conf.bak": service + "Environment=D=backup\n",
			"/etc/systemd/system/NAME-a.service.d/.60.conf":    service + "Environment=D=dot\n",
			"/etc/systemd/system/NAME-a.service.d/70.conf":     "Environment=D=no-section\n",
		}, Unit: "NAME-a.service"},
		{Name: "a drop-in for all services", Args: args("all"), Files: files{
			main: service + "ExecStart=RUN ${FOR_ALL}\n",
			"/etc/systemd/system/service.d/NAME.conf": service + "Environment=FOR_ALL=all\n",
		}},
		{Name: "WorkingDirectory", Args: args("--a"), WorkDir: "/var/lib", Files: files{main: service + "WorkingDirectory=-%S/\nExecStart=RUN --a\n"}},
		{Name: "the home directory", Args: args("--a"), WorkDir: "/root", Files: files{main: service + "User=root\nWorkingDirectory=~\nExecStart=RUN --a\n"}},
	}
}

// Cases returns the services. All of them can lie on one host.
func Cases() []Case {
	cases := table()
	for i, c := range cases {
		fill := strings.NewReplacer("NAME", "case"+strconv.Itoa(i), "RUN", Program).Replace
		if c.Unit == "" {
			c.Unit = "NAME.service"
		}
		filled := Case{Name: c.Name, Unit: fill(c.Unit), Files: files{}, WorkDir: c.WorkDir}
		for name, text := range c.Files {
			filled.Files[fill(name)] = fill(text)
		}
		for _, arg := range c.Args {
			filled.Args = append(filled.Args, fill(arg))
		}
		cases[i] = filled
	}
	return cases
}
