package main

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// entry puts the file or tree at source into a tar under name.
type entry struct{ name, source string }

// writeTar leaves out all that differs between two builds: owners, times and the umask.
func (r release) writeTar(w io.Writer, entries ...entry) error {
	out := tar.NewWriter(w)
	for _, e := range entries {
		err := filepath.Walk(e.source, func(source string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			relative, err := filepath.Rel(e.source, source)
			name := path.Join(e.name, filepath.ToSlash(relative))
			if err != nil || name == "." {
				return err
			}
			return r.addFile(out, name, source, info)
		})
		if err != nil {
			return err
		}
	}
	return out.Close()
}

func (r release) addFile(out *tar.Writer, name, source string, info fs.FileInfo) error {
	header := &tar.Header{Name: name, Mode: 0o755, ModTime: r.date}
	switch {
	case info.IsDir():
		header.Name += "/"
		return out.WriteHeader(header)
	case !info.Mode().IsRegular():
		return errors.New(source + " is neither a file nor a directory")
	case info.Mode()&0o100 == 0:
		header.Mode = 0o644
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return err
}
