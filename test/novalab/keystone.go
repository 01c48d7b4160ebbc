package novalab

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

const (
	region   = "RegionOne"
	userName = "admin"
	password = "novalab-password"
)

// keystone stands in for Keystone v3, with one user.
type keystone struct {
	tokens sync.Map
}

type passwordRequest struct {
	Auth struct {
		Identity struct {
			Password struct {
				User struct{ Name, Password string }
			}
		}
	}
}

type token struct {
	ExpiresAt time.Time             `json:"expires_at"`
	Catalog   []tokens.CatalogEntry `json:"catalog"`
}

func (k *keystone) issueToken(w http.ResponseWriter, r *http.Request) {
	var request passwordRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if user := request.Auth.Identity.Password.User; user.Name != userName || user.Password != password {
		refuse(w)
		return
	}
	id := rand.Text()
	k.tokens.Store(id, true)
	base := "http://" + r.Host
	issued := token{
		ExpiresAt: time.Now().Add(time.Hour).UTC(),
		Catalog: []tokens.CatalogEntry{
			catalogEntry("keystone", "identity", base+identityPath),
			catalogEntry("nova", "compute", base+computePath),
			catalogEntry("placement", "placement", base+placementPath),
			// The openstack command lists no servers without this entry, but does without their images.
			catalogEntry("glance", "image", base+imagePath),
		},
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Subject-Token", id)
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(map[string]token{"token": issued})
}

// describeVersion answers the question that the openstack command asks of each API that it uses.
func describeVersion(id string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"version": {"id": %q, "status": "stable", "links": [{"rel": "self", "href": %q}]}}`, id, "http://"+r.Host+r.URL.Path)
	}
}

func catalogEntry(name, kind, url string) tokens.CatalogEntry {
	entry := tokens.CatalogEntry{ID: name, Name: name, Type: kind}
	for _, side := range []string{"public", "internal", "admin"} {
		entry.Endpoints = append(entry.Endpoints, tokens.Endpoint{ID: name + "-" + side, Interface: side, Region: region, RegionID: region, URL: url})
	}
	return entry
}

func (k *keystone) revokeTokens() { k.tokens.Clear() }

// guard asks for a token, except for the documents that list an API's versions.
func (k *keystone) guard(next http.Handler) http.Handler {
	open := []string{"/compute", computePath, placementPath}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, isKnown := k.tokens.Load(r.Header.Get("X-Auth-Token"))
		if !isKnown && !slices.Contains(open, strings.TrimSuffix(r.URL.Path, "/")) {
			refuse(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter) {
	http.Error(w, "The request you have made requires authentication.", http.StatusUnauthorized)
}
