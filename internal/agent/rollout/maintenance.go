package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
)

// CheckMaintenance returns a finding while another tool is rebooting or draining the node, which may be nil.
// A cordon alone is no sign of that, since people drain a node in order to change it.
func CheckMaintenance(node *corev1.Node, c *census.Census) error {
	if node == nil {
		return nil
	}
	sign := announcedMaintenance(node)
	if sign == "" && node.Spec.Unschedulable && !kube.HasOurCordon(node) {
		pods, err := c.Pods().Get()
		if err != nil {
			return code.PodsUnknown.Error("the Node is cordoned and its pods cannot be listed, so someone may be draining it: "+err.Error(),
				"The daemon goes ahead once it can list them.")
		}
		if slices.ContainsFunc(pods, isEvicted) {
			sign = "it is cordoned, and its pods are being evicted"
		}
	}
	if sign == "" {
		return nil
	}
	return code.NodeInMaintenance.Error("another tool is at work on the node: "+sign, "The daemon goes ahead when that is over.")
}

func announcedMaintenance(node *corev1.Node) string {
	switch {
	case metav1.HasAnnotation(node.ObjectMeta, "weave.works/kured-reboot-in-progress"):
		return "kured is rebooting it"
	case node.Annotations["flatcar-linux-update.v1.flatcar-linux.net/reboot-in-progress"] == "true":
		return "Flatcar's update operator is rebooting it"
	case node.Annotations["machineconfiguration.openshift.io/state"] == "Working":
		return "the Machine Config Operator is updating it"
	case kube.HasTaint(node, "ToBeDeletedByClusterAutoscaler"):
		return "the cluster autoscaler is removing it"
	case node.DeletionTimestamp != nil:
		return "its Node is being deleted"
	}
	return ""
}
