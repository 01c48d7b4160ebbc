package responder

import (
	"fmt"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

// serviceOf returns the one service whose name fits the Node and no other Node.
func serviceOf(node string, f fleet.Fleet, services []openstack.Service) (openstack.Service, error) {
	const remedy = "make Nova's [DEFAULT] host the Node's name, and delete services and Nodes that are no longer in use"
	var (
		found openstack.Service
		hosts []string
	)
	for _, service := range services {
		if sameHost(node, service.Host) {
			found, hosts = service, append(hosts, service.Host)
		}
	}
	switch {
	case len(hosts) == 0:
		return openstack.Service{}, fmt.Errorf("no compute service has the name of Node %q; %s", node, remedy)
	case len(hosts) > 1:
		return openstack.Service{}, fmt.Errorf("several compute services fit Node %q: %s; %s", node, workload.Names(hosts), remedy)
	}
	for _, other := range f.Nodes() {
		if other.Name != node && sameHost(other.Name, found.Host) {
			return openstack.Service{}, fmt.Errorf("the compute service of %q fits Node %q as well; %s", found.Host, other.Name, remedy)
		}
	}
	return found, nil
}

// sameHost reports whether two names are equal, or one is the other without its domain.
func sameHost(a, b string) bool {
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return strings.EqualFold(a, b) || strings.EqualFold(shortA, b) || strings.EqualFold(a, shortB)
}
