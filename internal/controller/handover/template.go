// Package handover gets a Node's CPU sets and memory settings into its nova-compute.
//
// One DaemonSet serves Nodes that differ, so the template holds only wiring:
// two environment variables that read pod annotations, and an init container
// that fails while they hold no CPU. The annotations are then set pod by pod.
// In the environment the sets beat Nova's files, and the agent can read from
// procfs which sets the running process has.
//
// The memory settings have wiring of their own. Nova cannot take
// reserved_huge_pages from the environment, so their annotation is shown as a
// file, and a second init container fails until that file is current. Kubelet refreshes it in
// the background, and init containers do not run again, so a nova-compute that crashes just after a change can come back with
// the old one. Placement shows an old reserved_host_memory_mb, but not old pages.
package handover

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	gateContainer = "nova-cpu-sets"

	dedicatedVariable = "OS_COMPUTE__CPU_DEDICATED_SET"
	sharedVariable    = "OS_COMPUTE__CPU_SHARED_SET"

	gateScript = `case "$` + dedicatedVariable + `$` + sharedVariable + `" in [0-9]*) exit 0;; esac
echo "No CPU sets for nova-compute. Check that nova-workload-controller runs, and that this Node has CPUs in the annotation ` + nodeapi.NovaAnnotation + `." >&2
exit 1`
)

// IsWired reports whether a pod waits for CPU sets.
func IsWired(spec *corev1.PodSpec) bool { return slices.ContainsFunc(spec.InitContainers, isGate) }

// Wire makes a pod template take its CPU sets from the pod's annotations.
func Wire(spec *corev1.PodSpec) error {
	compute, err := computeOf(spec)
	if err != nil {
		return err
	}
	if err := checkUnset(compute, dedicatedVariable, sharedVariable); err != nil {
		return err
	}
	compute.Env = append(compute.Env, variables()...)

	gate := newGate(gateContainer, gateScript, compute)
	gate.Env = variables()
	spec.InitContainers = append(spec.InitContainers, gate)
	return nil
}

func computeOf(spec *corev1.PodSpec) (*corev1.Container, error) {
	i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == podinfo.ComputeContainer })
	if i < 0 {
		return nil, errors.New("no container is named " + podinfo.ComputeContainer)
	}
	return &spec.Containers[i], nil
}

func checkUnset(compute *corev1.Container, variables ...string) error {
	for _, v := range compute.Env {
		if slices.Contains(variables, v.Name) {
			return fmt.Errorf("the container already sets %s; remove that", v.Name)
		}
	}
	return nil
}

// newGate returns an init container that holds nova-compute back while the script fails.
//
// Nova's own image is on the Node already. With its resources the pod keeps its QoS
// class, passes a quota, and requests no more than before. The API server's defaults
// are spelt out so that the stored template compares equal.
func newGate(name, script string, compute *corev1.Container) corev1.Container {
	return corev1.Container{
		Name:                     name,
		Image:                    compute.Image,
		ImagePullPolicy:          compute.ImagePullPolicy,
		Command:                  []string{"/bin/sh", "-c", script},
		Resources:                *compute.Resources.DeepCopy(),
		TerminationMessagePath:   corev1.TerminationMessagePathDefault,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: ptr.To(false),
			ReadOnlyRootFilesystem:   ptr.To(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// Unwire undoes Wire.
func Unwire(spec *corev1.PodSpec) {
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, isGate)
	for i, c := range spec.Containers {
		if c.Name == podinfo.ComputeContainer {
			spec.Containers[i].Env = slices.DeleteFunc(c.Env, isOurs)
		}
	}
}

func isGate(c corev1.Container) bool { return c.Name == gateContainer }

func isOurs(v corev1.EnvVar) bool {
	return v.ValueFrom != nil && slices.ContainsFunc(variables(), func(ours corev1.EnvVar) bool {
		return v.Name == ours.Name && ptr.Equal(v.ValueFrom.FieldRef, ours.ValueFrom.FieldRef)
	})
}

func variables() []corev1.EnvVar {
	return []corev1.EnvVar{variable(dedicatedVariable, DedicatedAnnotation), variable(sharedVariable, SharedAnnotation)}
}

func variable(name, annotation string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: annotationField(annotation)}}
}

func annotationField(key string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + key + "']"}
}
