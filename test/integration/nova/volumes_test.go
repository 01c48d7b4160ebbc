//go:build integration

package nova_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const confDir = "/etc/nova/nova.conf.d"

func annotationOf(pod corev1.Pod, field *corev1.ObjectFieldSelector) string {
	return pod.Annotations[strings.TrimSuffix(strings.TrimPrefix(field.FieldPath, "metadata.annotations['"), "']")]
}

// annotationFiles returns, by absolute name, the files that kubelet makes of the pod's
// annotations in a container's projected volumes.
func annotationFiles(pod corev1.Pod, c corev1.Container) map[string]string {
	projected := map[string][]corev1.VolumeProjection{}
	for _, volume := range pod.Spec.Volumes {
		if volume.Projected != nil {
			projected[volume.Name] = volume.Projected.Sources
		}
	}
	files := map[string]string{}
	for _, mount := range c.VolumeMounts {
		for _, source := range projected[mount.Name] {
			if source.DownwardAPI == nil || mount.SubPath != "" {
				continue
			}
			for _, item := range source.DownwardAPI.Items {
				if strings.HasPrefix(item.FieldRef.FieldPath, "metadata.annotations[") {
					files[path.Join(mount.MountPath, item.Path)] = annotationOf(pod, item.FieldRef)
				}
			}
		}
	}
	return files
}

// gateCommand returns one of the controller's init containers as a command. A new
// directory stands for the container's root, and has its files.
func gateCommand(t *testing.T, pod corev1.Pod, c corev1.Container) (*exec.Cmd, error) {
	root := t.TempDir()
	cmd := exec.CommandContext(t.Context(), c.Command[0], c.Command[1:]...)
	cmd.Env, cmd.Dir = environment(pod, c), filepath.Join(root, c.WorkingDir)
	for name, text := range annotationFiles(pod, c) {
		if err := os.MkdirAll(filepath.Join(root, path.Dir(name)), 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	return cmd, nil
}
