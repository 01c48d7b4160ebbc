package handover

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	// confDir is the chart's --config-dir. Without that flag it is oslo.config's default.
	confDir = "/etc/nova/nova.conf.d"
	// ownVolume is added to a pod that mounts nothing on confDir.
	ownVolume = "kubelet-cpu-agent-memory"

	// reserveVariable would beat the file.
	reserveVariable = "OS_DEFAULT__RESERVED_HOST_MEMORY_MB"

	memoryGate = "nova-memory"
	// wantedVariable has the annotation as it is when the gate starts. Kubelet refreshes
	// a volume in the background, so the file can be older than that.
	wantedVariable = "WANTED"
	// The full stop keeps the file's last newline, and tells a missing file from an empty one.
	memoryGateScript = `test "$(cat ` + nodeapi.NovaMemoryFile + ` && echo .)" = "$` + wantedVariable + `." && exit 0
echo "The file ` + nodeapi.NovaMemoryFile + ` does not have this Node's memory settings yet. If that lasts, check that nova-workload-controller runs." >&2
exit 1`
)

// IsMemoryWired reports whether a pod waits for memory settings.
func IsMemoryWired(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.InitContainers, isMemoryGate)
}

// HasLostMemoryFile reports whether a template's pods would wait for a file that never
// comes. Helm causes that if it upgrades while the webhook is away: it keeps init
// containers that it does not know, but replaces a volume's sources as a whole.
func HasLostMemoryFile(spec *corev1.PodSpec) bool {
	return IsMemoryWired(spec) && !slices.ContainsFunc(spec.Volumes, showsMemoryFile)
}

// WireMemory makes a pod template show one of the pod's annotations to nova-compute as
// a config file. It changes nothing if it fails.
func WireMemory(spec *corev1.PodSpec) error {
	compute, err := computeOf(spec)
	if err != nil {
		return err
	}
	if err := checkUnset(compute, reserveVariable); err != nil {
		return err
	}
	volume, err := confVolume(spec, compute)
	if err != nil {
		return err
	}
	if volume == nil {
		volume = addConfVolume(spec, compute)
	}
	// Kubelet cannot mount a file into a read-only volume, so the file joins that volume.
	volume.Projected.Sources = append(volume.Projected.Sources, corev1.VolumeProjection{
		DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: nodeapi.NovaMemoryFile, FieldRef: annotationField(MemoryAnnotation), Mode: new(int32(0o444))},
		}},
	})

	gate := newGate(memoryGate, memoryGateScript, compute)
	gate.Env = []corev1.EnvVar{variable(wantedVariable, MemoryAnnotation)}
	gate.WorkingDir, gate.VolumeMounts = confDir, []corev1.VolumeMount{confMount(volume.Name)}
	spec.InitContainers = append(spec.InitContainers, gate)
	return nil
}

// UnwireMemory undoes WireMemory, or what is left of it.
func UnwireMemory(spec *corev1.PodSpec) {
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, isMemoryGate)
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == ownVolume })
	for _, v := range spec.Volumes {
		if v.Projected != nil {
			v.Projected.Sources = slices.DeleteFunc(v.Projected.Sources, isMemorySource)
		}
	}
	if compute, err := computeOf(spec); err == nil {
		compute.VolumeMounts = slices.DeleteFunc(compute.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == ownVolume })
	}
}

// confVolume returns the projected volume that the container has on confDir, or nil if
// a new volume there would neither hide nor break another mount.
func confVolume(spec *corev1.PodSpec, compute *corev1.Container) (*corev1.Volume, error) {
	const remedy = "mount a projected volume on " + confDir + ", without subPath, and put Nova's files there through its sources"
	var inTheWay error
	for _, mount := range compute.VolumeMounts {
		at := path.Clean(mount.MountPath)
		if at != confDir {
			if strings.HasPrefix(at, confDir+"/") || strings.HasPrefix(confDir, at+"/") {
				inTheWay = fmt.Errorf("the mount on %s is in the way of a new volume; %s", at, remedy)
			}
			continue
		}
		i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if i < 0 || spec.Volumes[i].Projected == nil || mount.SubPath != "" || mount.SubPathExpr != "" {
			return nil, fmt.Errorf("no file can be added to the volume %s; %s", mount.Name, remedy)
		}
		if showsMemoryFile(spec.Volumes[i]) {
			return nil, fmt.Errorf("the volume %s already has a file %s; remove that", mount.Name, nodeapi.NovaMemoryFile)
		}
		return &spec.Volumes[i], nil
	}
	return nil, inTheWay
}

// addConfVolume spells out the API server's default, so that the stored template compares equal.
func addConfVolume(spec *corev1.PodSpec, compute *corev1.Container) *corev1.Volume {
	projected := &corev1.ProjectedVolumeSource{DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode)}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: ownVolume, VolumeSource: corev1.VolumeSource{Projected: projected}})
	compute.VolumeMounts = append(compute.VolumeMounts, confMount(ownVolume))
	return &spec.Volumes[len(spec.Volumes)-1]
}

func confMount(volume string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: volume, MountPath: confDir, ReadOnly: true}
}

func isMemoryGate(c corev1.Container) bool { return c.Name == memoryGate }

func showsMemoryFile(v corev1.Volume) bool {
	return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, isMemorySource)
}

func isMemorySource(s corev1.VolumeProjection) bool {
	return s.DownwardAPI != nil && slices.ContainsFunc(s.DownwardAPI.Items, func(item corev1.DownwardAPIVolumeFile) bool {
		return item.Path == nodeapi.NovaMemoryFile
	})
}
