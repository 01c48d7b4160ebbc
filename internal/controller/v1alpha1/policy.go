package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// NovaWorkloadPolicy says which classes, tolerations and Nodes the Nova
// workloads of its namespace get. If a namespace has several, the oldest acts.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=nwp
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=In-Effect,type=integer,JSONPath=`.status.inEffect`
// +kubebuilder:printcolumn:name=Pending,type=integer,JSONPath=`.status.pending`
// +kubebuilder:printcolumn:name=Skipped,type=integer,JSONPath=`.status.skipped`
// +kubebuilder:printcolumn:name=Need-Restart,type=integer,JSONPath=`.status.needRestart`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NovaWorkloadPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec Spec `json:"spec,omitzero"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// NovaWorkloadPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type NovaWorkloadPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NovaWorkloadPolicy `json:"items"`
}

// Spec is what a policy asks for. A workload's own key beats a pool rule,
// which beats the key "default".
//
// +kubebuilder:validation:XValidation:rule="!has(self.novaRestart) || !(self.novaRestart in ['Auto', 'auto']) || (has(self.cloud) && has(self.novaCPUSets) && self.novaCPUSets)",message="novaRestart: Auto needs cloud and novaCPUSets: true; set both, or use Never"
// +kubebuilder:validation:XValidation:rule="!has(self.novaMemory) || !self.novaMemory || (has(self.novaCPUSets) && self.novaCPUSets)",message="novaMemory needs novaCPUSets: true; set both, or neither"
type Spec struct {
	// PriorityClassName holds priority classes by workload key or "default".
	PriorityClassName Classes `json:"priorityClassName,omitempty"`

	// RuntimeClassName holds runtime classes by workload key or "default".
	// The default skips pods that are privileged or use a host namespace.
	RuntimeClassName Classes `json:"runtimeClassName,omitempty"`

	// Tolerations holds tolerations by workload key or "default". They are
	// merged over 120 s tolerations of not-ready and unreachable Nodes.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['default','nova_compute','nova_api_metadata','nova_api_osapi','nova_conductor','nova_scheduler','nova_novncproxy','nova_spiceproxy','nova_serialproxy','nova_compute_ironic','nova_archive_deleted_rows','nova_cell_setup','nova_service_cleaner','nova_tests','db_sync','db_init'])",message="each key must be default or a workload key, such as nova_compute"
	Tolerations map[string][]corev1.Toleration `json:"tolerations,omitempty"`

	// OperatorOverrides is the field of that name in the OpenStack resource.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	OperatorOverrides []OperatorOverride `json:"operatorOverrides,omitempty"`

	// Pools are rules that follow the Nodes' CPU pools. Where two rules give
	// a workload a class, the earlier one wins.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Pools []PoolRule `json:"pools,omitempty"`

	// NovaCPUSets gives each nova-compute pod the cpu_dedicated_set and
	// cpu_shared_set of its Node, and keeps it from starting without them.
	NovaCPUSets bool `json:"novaCPUSets,omitempty"`

	// NovaMemory also gives each nova-compute pod the memory settings of its Node,
	// such as reserved_host_memory_mb. It needs novaCPUSets, and follows that unless it is false.
	NovaMemory *bool `json:"novaMemory,omitempty"`

	// NovaRestart says who restarts nova-compute when its CPU sets change. With
	// Never, the default, you do. With Auto the controller deletes the pod when
	// its Node asks; that needs cloud and novaCPUSets.
	NovaRestart NovaRestart `json:"novaRestart,omitempty"`

	// Cloud lets the controller disable a Node's compute service while its CPU
	// sets change, and check the result in Placement.
	Cloud *Cloud `json:"cloud,omitempty"`

	// Rollout says when an existing workload takes a change. With
	// OnTemplateChange, the default, that is the next write that replaces its
	// pods anyway. With Immediate it is at once, as it always is for a CronJob.
	Rollout Rollout `json:"rollout,omitempty"`
}

// Classes holds class names by workload key. An empty name counts as missing.
//
// +kubebuilder:validation:MaxProperties=16
// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['default','nova_compute','nova_api_metadata','nova_api_osapi','nova_conductor','nova_scheduler','nova_novncproxy','nova_spiceproxy','nova_serialproxy','nova_compute_ironic','nova_archive_deleted_rows','nova_cell_setup','nova_service_cleaner','nova_tests','db_sync','db_init'])",message="each key must be default or a workload key, such as nova_compute"
type Classes map[string]string

// Rollout says when an existing workload takes a change of policy.
//
// +kubebuilder:validation:Enum=OnTemplateChange;Immediate
type Rollout string

// The kinds of rollout.
const (
	OnTemplateChange Rollout = "OnTemplateChange"
	Immediate        Rollout = "Immediate"
)

// NovaRestart says who restarts nova-compute when its CPU sets change.
// The agent's config has the same key in lower case, so both spellings are taken.
//
// +kubebuilder:validation:Enum=Never;Auto;never;auto
type NovaRestart string

// The choices of who restarts nova-compute.
const (
	RestartNever NovaRestart = "Never"
	RestartAuto  NovaRestart = "Auto"
)

// IsAuto reports whether the controller restarts nova-compute.
func (r NovaRestart) IsAuto() bool { return r == RestartAuto || r == "auto" }

// Cloud says where an OpenStack administrator's credential is.
type Cloud struct {
	// SecretName names a Secret in the policy's namespace. Its key clouds.yaml
	// has the credential, and its optional key ca.crt the CAs to trust.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`
	// CloudName picks an entry of clouds.yaml, if that has several.
	// +kubebuilder:validation:MaxLength=253
	CloudName string `json:"cloudName,omitempty"`
}

// OperatorOverride changes the Deployment NAME-operator-controller-manager.
type OperatorOverride struct {
	// Name is the operator's short name, such as keystone.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Tolerations are merged over the two 120 s defaults.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// +optional
	ControllerManager ControllerManager `json:"controllerManager,omitzero"`
}

// ControllerManager changes an operator's pod and its manager container.
type ControllerManager struct {
	// Tolerations is a second spelling of the override's own tolerations.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// +optional
	Resources Resources `json:"resources,omitzero"`
}

// Resources are merged into the container's, field by field.
type Resources struct {
	Limits   corev1.ResourceList `json:"limits,omitempty"`
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// PoolRule is active while some Node has a CPU pool of its role.
//
// +kubebuilder:validation:XValidation:rule="has(self.workloads) || has(self.selector)",message="a rule needs workloads or a selector"
type PoolRule struct {
	// Role is the role of the pool.
	// +kubebuilder:validation:Enum=default;platform;exclusive;shared;dpdk;pmd;vm;vm-shared;other
	Role string `json:"role"`
	// Workloads are the keys of the workloads that the rule is for.
	// +kubebuilder:validation:items:Enum=nova_compute;nova_api_metadata;nova_api_osapi;nova_conductor;nova_scheduler;nova_novncproxy;nova_spiceproxy;nova_serialproxy;nova_compute_ironic;nova_archive_deleted_rows;nova_cell_setup;nova_service_cleaner;nova_tests;db_sync;db_init
	Workloads []string `json:"workloads,omitempty"`
	// Selector picks further workloads, such as libvirt, by their pods' labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// PriorityClassName is for workloads whose own key names no class.
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// RuntimeClassName is for workloads whose own key names no class. It skips
	// pods that are privileged or use a host namespace.
	RuntimeClassName string `json:"runtimeClassName,omitempty"`
	// TolerateTaints lists taint keys. The workloads tolerate the taints with
	// these keys that the pool's Nodes carry. A key that none of them carries
	// yet is tolerated with any value and effect.
	TolerateTaints []string `json:"tolerateTaints,omitempty"`
	// RequireNode adds node affinity to the pool's label, once that excludes
	// no Node that runs the workload.
	RequireNode bool `json:"requireNode,omitempty"`
}

// WantsMemory reports whether nova-compute is to get its Node's memory settings.
func (s Spec) WantsMemory() bool { return ptr.Deref(s.NovaMemory, s.NovaCPUSets) }
