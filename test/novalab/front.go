package novalab

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

const (
	identityPath  = "/identity/v3"
	computePath   = "/compute/v2.1"
	placementPath = "/placement"
	imagePath     = "/image/v2"

	// CloudName is the name of the cloud in CloudsYAML.
	CloudName = "openstack"
)

// Outage is a way in which the public endpoints fail.
type Outage int32

const (
	// NoOutage is a cloud that answers.
	NoOutage Outage = iota
	// Unavailable answers 503, as a load balancer does that has no backend.
	Unavailable
	// Silent takes each request and never answers it.
	Silent
)

// SetOutage decides what Keystone, Nova and Placement do with new requests.
func (c *Cloud) SetOutage(outage Outage) { c.front.outage.Store(int32(outage)) }

// RevokeTokens makes every client authenticate again.
func (c *Cloud) RevokeTokens() { c.front.keystone.revokeTokens() }

// CloudsYAML returns a clouds.yaml with an administrator's password.
func (c *Cloud) CloudsYAML() string {
	return fmt.Sprintf(`clouds:
  %s:
    region_name: %s
    identity_api_version: 3
    auth:
      auth_url: %s
      username: %s
      password: %s
      project_name: admin
      user_domain_name: Default
      project_domain_name: Default
`, CloudName, region, c.front.url+identityPath, userName, password)
}

// front serves the public endpoints: Keystone, and for those who have a token
// the driver's Nova and Placement.
type front struct {
	url      string
	keystone keystone
	outage   atomic.Int32
}

func startFront(t testing.TB, backend *url.URL) *front {
	f := &front{}
	apis := f.keystone.guard(httputil.NewSingleHostReverseProxy(backend))
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+identityPath, describeVersion("v3.14"))
	routes.HandleFunc("GET "+imagePath, describeVersion("v2.0"))
	routes.HandleFunc("POST "+identityPath+"/auth/tokens", f.keystone.issueToken)
	routes.Handle("/compute/", apis)
	routes.Handle(placementPath+"/", apis)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch Outage(f.outage.Load()) {
		case Unavailable:
			http.Error(w, "No server is available to handle this request.", http.StatusServiceUnavailable)
		case Silent:
			// The server notices that a client has left only once the body is read.
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
			panic(http.ErrAbortHandler)
		default:
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}
