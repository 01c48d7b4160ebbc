package fakenode

import (
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"
)

// fileInfo describes an inode as it was at one time.
type fileInfo struct {
	name    string
	mode    fs.FileMode
	size    int
	changed time.Time
}

func describe(name string, n *inode) *fileInfo {
	return &fileInfo{name: path.Base(name), mode: n.mode, size: len(n.data), changed: n.changed}
}

func (i *fileInfo) Name() string       { return i.name }
func (i *fileInfo) Size() int64        { return int64(i.size) }
func (i *fileInfo) Mode() fs.FileMode  { return i.mode }
func (i *fileInfo) ModTime() time.Time { return i.changed }
func (i *fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i *fileInfo) Sys() any {
	return &syscall.Stat_t{Ctim: syscall.NsecToTimespec(i.changed.UnixNano())}
}

// openFile holds what a file or a directory of a Memory had when it was opened.
type openFile struct {
	strings.Reader
	info    *fileInfo
	entries []fs.DirEntry
}

func open(name string, n *inode) *openFile {
	f := &openFile{info: describe(name, n)}
	f.Reset(n.data)
	if n.generate != nil {
		f.Reset(n.generate())
	}
	for name, child := range n.entries {
		f.entries = append(f.entries, fs.FileInfoToDirEntry(describe(name, child)))
	}
	return f
}

func (f *openFile) Stat() (fs.FileInfo, error)         { return f.info, nil }
func (f *openFile) Close() error                       { return nil }
func (f *openFile) ReadDir(int) ([]fs.DirEntry, error) { return f.entries, nil }
