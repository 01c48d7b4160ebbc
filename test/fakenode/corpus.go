package fakenode

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"testing"
	"testing/fstest"
)

// Unpack reads the regular files of a .tar.gz, such as a dump of sysfs.
func Unpack(t testing.TB, name string) fstest.MapFS {
	t.Helper()
	must := Host{t: t}.must
	f, err := os.Open(name)
	must(err)
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	must(err)
	files := fstest.MapFS{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(err)
		data, err := io.ReadAll(archive)
		must(err)
		files[header.Name] = &fstest.MapFile{Data: data, Mode: 0o644}
	}
}
