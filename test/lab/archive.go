package lab

import (
	"archive/tar"
	"bytes"
	"cmp"
	"strings"
	"testing"
	"time"
)

// archive builds a tar file in memory and fails the test on any error.
type archive struct {
	t      testing.TB
	buffer *bytes.Buffer
	writer *tar.Writer
}

func newArchive(t testing.TB) archive {
	buffer := new(bytes.Buffer)
	return archive{t: t, buffer: buffer, writer: tar.NewWriter(buffer)}
}

func (a archive) file(name string, f File) {
	a.add(tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(cmp.Or(f.Mode, 0o644))}, f.Data)
}

func (a archive) dir(name string) {
	a.add(tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}, nil)
}

func (a archive) symlink(name, target string) {
	a.add(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}, nil)
}

func (a archive) add(header tar.Header, data []byte) {
	header.Name = strings.TrimPrefix(header.Name, "/")
	header.Size = int64(len(data))
	header.ModTime = time.Now().Add(-time.Minute) // The guest's clock can start a little behind.
	if err := a.writer.WriteHeader(&header); err != nil {
		a.t.Fatal(err)
	}
	if _, err := a.writer.Write(data); err != nil {
		a.t.Fatal(err)
	}
}

func (a archive) close() []byte {
	if err := a.writer.Close(); err != nil {
		a.t.Fatal(err)
	}
	return a.buffer.Bytes()
}
