// Command dist packs built binaries into archives, deb and rpm packages and OCI
// images. "make dist" runs it. It is a module of its own to keep the packagers'
// dependencies out of the product's.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

const (
	agent      = "kubelet-cpu-agent"
	controller = "nova-workload-controller"
)

// release is one version of the product, for some architectures.
type release struct {
	repo, out string
	version   string
	arches    []string
	// date stands in for every timestamp, so that a commit always gives the same bytes.
	date time.Time
}

// artifact is a file of the release.
type artifact struct {
	name  string
	write func(io.Writer) error
}

func main() {
	var r release
	flag.StringVar(&r.repo, "repo", "../..", "the repository")
	flag.StringVar(&r.out, "out", "../../dist", "directory that has linux_ARCH/, completions/ and man/, and gets the results")
	flag.StringVar(&r.version, "version", "unknown", "output of git describe")
	epoch := flag.Int64("date", 0, "time of the commit, in Unix seconds")
	flag.Parse()
	r.arches, r.date = flag.Args(), time.Unix(*epoch, 0).UTC()
	if err := r.pack(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r release) pack() error {
	if len(r.arches) == 0 {
		return errors.New("name at least one architecture, such as amd64")
	}
	var artifacts []artifact
	for _, arch := range r.arches {
		artifacts = append(artifacts, r.archive(arch))
		artifacts = append(artifacts, r.packages(arch)...)
	}
	artifacts = append(artifacts, r.image("0", agent, controller, "idle"), r.image("65532:65532", controller))

	var sums []byte
	for _, a := range artifacts {
		sum, err := r.save(a)
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sum, a.name)
		fmt.Println(a.name)
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums, 0o644)
}

func (r release) save(a artifact) (sum []byte, err error) {
	file, err := os.Create(filepath.Join(r.out, a.name))
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	err = errors.Join(a.write(io.MultiWriter(file, hash)), file.Close())
	return hash.Sum(nil), err
}

func (r release) binary(arch, program string) string {
	return filepath.Join(r.out, "linux_"+arch, program)
}
