package policy

import "slices"

// Keys with a meaning of their own.
const (
	// DefaultKey stands for every key that is not given.
	DefaultKey = "default"
	// ComputeKey is the key of the nova-compute DaemonSet.
	ComputeKey = "nova_compute"
)

// Key names one of Nova's workloads, as the OpenStack-Helm chart's values do.
type Key struct {
	Name string
	// Kinds are the kinds that the workload comes as. The kind matters: a Job
	// shares its labels with the nova_cell_setup CronJob and has no key.
	Kinds []string
	// Component is the chart's "component" label on the pods.
	Component string
	// Service is nova-operator's "service" label on the pods, if it has them.
	Service string
	// HostAccess says that the chart's pods use a host namespace.
	HostAccess bool
}

// Keys lists the workload keys.
func Keys() []Key {
	server, cronJob, job := []string{"Deployment", "StatefulSet"}, []string{"CronJob"}, []string{"Job"}
	return []Key{
		{Name: ComputeKey, Kinds: []string{"DaemonSet"}, Component: "compute", HostAccess: true},
		{Name: "nova_api_metadata", Kinds: server, Component: "metadata", Service: "nova-metadata"},
		{Name: "nova_api_osapi", Kinds: server, Component: "os-api", Service: "nova-api"},
		{Name: "nova_conductor", Kinds: server, Component: "conductor", Service: "nova-conductor"},
		{Name: "nova_scheduler", Kinds: server, Component: "scheduler", Service: "nova-scheduler"},
		{Name: "nova_novncproxy", Kinds: server, Component: "novnc-proxy", Service: "nova-novncproxy", HostAccess: true},
		{Name: "nova_spiceproxy", Kinds: server, Component: "spice-proxy", HostAccess: true},
		{Name: "nova_serialproxy", Kinds: server, Component: "serial-proxy"},
		{Name: "nova_compute_ironic", Kinds: server, Component: "compute-ironic", Service: "nova-compute", HostAccess: true},
		{Name: "nova_archive_deleted_rows", Kinds: cronJob, Component: "archive-deleted-rows"},
		{Name: "nova_cell_setup", Kinds: cronJob, Component: "cell-setup"},
		{Name: "nova_service_cleaner", Kinds: cronJob, Component: "service-cleaner"},
		{Name: "nova_tests", Kinds: []string{"Pod"}, Component: "test"},
		{Name: "db_sync", Kinds: job, Component: "db-sync"},
		{Name: "db_init", Kinds: job, Component: "db-init"},
	}
}

// KeyOf returns the key of a workload, or "". It goes by the pods' labels,
// because names change with the chart's per-host overrides.
func KeyOf(kind string, podLabels map[string]string) string {
	for _, k := range Keys() {
		chart := podLabels["application"] == "nova" && podLabels["component"] == k.Component
		operator := k.Service != "" && podLabels["service"] == k.Service
		if (chart || operator) && slices.Contains(k.Kinds, kind) {
			return k.Name
		}
	}
	return ""
}

func keyNames() []string {
	var names []string
	for _, k := range Keys() {
		names = append(names, k.Name)
	}
	return names
}
