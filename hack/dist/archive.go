package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
)

// archive has the layout of a clone after "make build", so the docs' commands work in it.
func (r release) archive(arch string) artifact {
	top := fmt.Sprintf("%s_%s_linux_%s", agent, r.version, arch)
	entries := []entry{
		{path.Join(top, "bin", agent), r.binary(arch, agent)},
		{path.Join(top, "bin", controller), r.binary(arch, controller)},
		{path.Join(top, "completions"), filepath.Join(r.out, "completions")},
		{path.Join(top, "man"), filepath.Join(r.out, "man")},
	}
	// The pattern is constant, so it cannot be malformed.
	pages, _ := filepath.Glob(filepath.Join(r.repo, "*.md"))
	for _, name := range append(pages, "LICENSE", "deploy", "docs", "examples", "systemd") {
		name = filepath.Base(name)
		entries = append(entries, entry{path.Join(top, name), filepath.Join(r.repo, name)})
	}
	return artifact{top + ".tar.gz", func(w io.Writer) error {
		zipped := gzip.NewWriter(w)
		return errors.Join(r.writeTar(zipped, entries...), zipped.Close())
	}}
}
