package responder

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
)

// fakeCloud is an OpenStack for the states and faults that a real one is hard to bring to.
// Every service has one hypervisor, and all of them show the same guests and inventory.
type fakeCloud struct {
	url string

	mu       sync.Mutex
	services []openstack.Service
	// documents holds bodies by path, and failures status codes by "METHOD path".
	documents map[string]string
	failures  map[string]int
	requests  []string
	// onRequest runs before each request is served.
	onRequest func(path string)
}

const (
	loginPath       = "/v3/auth/tokens"
	servicesPath    = "/compute/os-services"
	guestsPath      = "/compute/servers/detail"
	migrationsPath  = "/compute/os-migrations"
	allocationsPath = "/placement/resource_providers/provider/allocations"
	inventoriesPath = "/placement/resource_providers/provider/inventories"
)

func startCloud(t *testing.T) *fakeCloud {
	c := &fakeCloud{failures: map[string]int{}, onRequest: func(string) {}}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL
	endpoint := func(kind string) string {
		return fmt.Sprintf(`{"type":%q,"endpoints":[{"interface":"public","url":"%s/%[1]s"}]}`, kind, c.url)
	}
	c.documents = map[string]string{
		loginPath:       `{"token":{"catalog":[` + endpoint("compute") + "," + endpoint("placement") + `]}}`,
		guestsPath:      `{"servers":[]}`,
		migrationsPath:  `{"migrations":[]}`,
		allocationsPath: `{"allocations":{}}`,
		inventoriesPath: `{"inventories":{"PCPU":{"total":4},"VCPU":{"total":2},"MEMORY_MB":{"total":16384,"reserved":4096}}}`,
	}
	return c
}

func (c *fakeCloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	path := r.URL.Path
	if marker := r.URL.Query().Get("marker"); marker != "" {
		path += " after " + marker
	}
	c.requests = append(c.requests, r.Method+" "+path)
	c.onRequest(path)
	w.Header().Set("Content-Type", "application/json")
	body, found := c.documents[path]
	switch code := c.failures[r.Method+" "+path]; {
	case code != 0:
		http.Error(w, "a private detail", code)
	case path == loginPath:
		w.Header().Set("X-Subject-Token", "token")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, body)
	case found:
		fmt.Fprint(w, body)
	case path == servicesPath:
		_ = json.NewEncoder(w).Encode(map[string][]openstack.Service{"services": c.services})
	case r.Method == http.MethodPut:
		service := &c.services[slices.IndexFunc(c.services, func(s openstack.Service) bool { return path == servicesPath+"/"+s.ID })]
		service.Reason = ""
		_ = json.NewDecoder(r.Body).Decode(service)
		fmt.Fprint(w, "{}")
	case path == "/compute/os-hypervisors/detail" && !r.URL.Query().Has("hypervisor_hostname_pattern"):
		var list []string
		for _, s := range c.services {
			list = append(list, fmt.Sprintf(`{"id":"provider","hypervisor_version":1,"service":{"id":%q,"host":%q}}`, s.ID, s.Host))
		}
		fmt.Fprintf(w, `{"hypervisors":[%s]}`, strings.Join(list, ","))
	default:
		http.NotFound(w, r)
	}
}
