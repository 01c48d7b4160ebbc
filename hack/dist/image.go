package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// image is an OCI archive with one image for all architectures. It holds the
// programs and nothing else; the first is its name and its entry point.
func (r release) image(user string, programs ...string) artifact {
	return artifact{fmt.Sprintf("%s_%s.oci.tar", programs[0], r.version), func(w io.Writer) error {
		var index v1.ImageIndex = empty.Index
		for _, arch := range r.arches {
			image, err := r.platformImage(arch, user, programs)
			if err != nil {
				return err
			}
			platform := &v1.Platform{OS: "linux", Architecture: arch}
			index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
		}
		dir, err := os.MkdirTemp(r.out, "image")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := r.writeLayout(dir, programs[0], index); err != nil {
			return err
		}
		return r.writeTar(w, entry{".", dir})
	}}
}

func (r release) platformImage(arch, user string, programs []string) (v1.Image, error) {
	entries := []entry{{"LICENSE", r.repo + "/LICENSE"}}
	for _, program := range programs {
		entries = append(entries, entry{"usr/bin/" + program, r.binary(arch, program)})
	}
	var files bytes.Buffer
	if err := r.writeTar(&files, entries...); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: r.date}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       user,
			Entrypoint: []string{"/usr/bin/" + programs[0]},
			Env:        []string{"PATH=/usr/bin"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    programs[0],
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.licenses": license,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
}

// writeLayout also tags the image "latest", which is what the manifests' bare name means.
func (r release) writeLayout(dir, name string, index v1.ImageIndex) error {
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	for _, tag := range []string{r.version, "latest"} {
		// containerd imports this name as it is, and kubelet asks for the long form.
		long, err := reference.ParseNormalizedNamed(name + ":" + tag)
		if err != nil {
			return fmt.Errorf("the version %q cannot be an image's tag: %w", tag, err)
		}
		if err := store.AppendIndex(index, layout.WithAnnotations(map[string]string{
			"org.opencontainers.image.ref.name": tag,
			"io.containerd.image.name":          long.String(),
		})); err != nil {
			return err
		}
	}
	return nil
}
