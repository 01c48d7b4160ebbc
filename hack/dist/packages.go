package main

import (
	"io"
	"io/fs"
	"path/filepath"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	"github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"
)

const license = "Apache-2.0"

// packages returns the agent's deb and rpm.
func (r release) packages(arch string) []artifact {
	var artifacts []artifact
	for _, format := range []struct {
		packager nfpm.Packager
		zshDir   string
	}{
		{deb.Default, "/usr/share/zsh/vendor-completions"},
		{rpm.DefaultRPM, "/usr/share/zsh/site-functions"},
	} {
		// Each call gets its own description, because a packager edits it.
		artifacts = append(artifacts, artifact{
			name:  format.packager.ConventionalFileName(r.describe(arch, format.zshDir)),
			write: func(w io.Writer) error { return format.packager.Package(r.describe(arch, format.zshDir), w) },
		})
	}
	return artifacts
}

func (r release) describe(arch, zshDir string) *nfpm.Info {
	repo := func(name string) string { return filepath.Join(r.repo, name) }
	completion := func(shell string) string { return filepath.Join(r.out, "completions", agent+"."+shell) }
	file := func(source, destination string, mode fs.FileMode) *files.Content {
		return &files.Content{Source: source, Destination: destination, FileInfo: &files.ContentFileInfo{Mode: mode, MTime: r.date}}
	}
	// The DaemonSet's settings, so that both forms start by observing.
	settings := file(repo("deploy/daemonset/config.yaml"), "/etc/kubelet-cpu-agent/config.yaml", 0o644)
	settings.Type = files.TypeConfigNoReplace

	return nfpm.WithDefaults(&nfpm.Info{
		Name:          agent,
		Arch:          arch,
		Version:       packageVersion(r.version, r.date),
		VersionSchema: "none",
		Section:       "admin",
		Maintainer:    "The kubelet-cpu-agent authors",
		Description:   "Keep a Kubernetes node's allocatable CPU equal to its default pool",
		License:       license,
		MTime:         r.date,
		Overridables: nfpm.Overridables{
			Contents: files.Contents{
				file(r.binary(arch, agent), "/usr/bin/"+agent, 0o755),
				file(repo("systemd/"+agent+".service"), "/usr/lib/systemd/system/"+agent+".service", 0o644),
				{Destination: "/etc/kubelet-cpu-agent", Type: files.TypeDir},
				settings,
				file(completion("bash"), "/usr/share/bash-completion/completions/"+agent, 0o644),
				file(completion("fish"), "/usr/share/fish/vendor_completions.d/"+agent+".fish", 0o644),
				file(completion("zsh"), zshDir+"/_"+agent, 0o644),
				file(filepath.Join(r.out, "man", "*.8.gz"), "/usr/share/man/man8/", 0o644),
				file(repo("LICENSE"), "/usr/share/doc/"+agent+"/copyright", 0o644),
			},
			Scripts: nfpm.Scripts{
				PostInstall: repo("hack/dist/package/postinstall.sh"),
				PreRemove:   repo("hack/dist/package/preremove.sh"),
			},
			RPM: nfpm.RPM{BuildHost: "localhost"},
		},
	})
}
