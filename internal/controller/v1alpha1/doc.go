// Package v1alpha1 is the NovaWorkloadPolicy API.
//
// +kubebuilder:object:generate=true
// +groupName=kubelet-cpu-agent.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.21.0 object crd paths=. output:crd:dir=../../../deploy/controller

// How a manifest names the resource.
const (
	APIVersion = nodeapi.Domain + "/" + version
	Kind       = "NovaWorkloadPolicy"

	version = "v1alpha1"
)

// A namespace opts in to the controller with this label and value.
const (
	NamespaceLabel   = nodeapi.Domain + "/nova-workloads"
	NamespaceEnabled = "enabled"
)

// AddToScheme registers the API's types.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: nodeapi.Domain, Version: version}
	s.AddKnownTypes(gv, &NovaWorkloadPolicy{}, &NovaWorkloadPolicyList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}
