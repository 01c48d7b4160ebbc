package view

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

var errDiscovery = errors.New("discovery failed")

// emptyCluster has no workloads, and its discovery fails until it is mended.
type emptyCluster struct {
	cluster.Cluster
	meta.RESTMapper

	mu       sync.Mutex
	isMended bool
	failures []time.Time
}

func (c *emptyCluster) GetConfig() *rest.Config        { return &rest.Config{Host: "http://localhost"} }
func (c *emptyCluster) GetHTTPClient() *http.Client    { return &http.Client{Transport: c} }
func (c *emptyCluster) GetScheme() *runtime.Scheme     { return scheme.Scheme }
func (c *emptyCluster) GetRESTMapper() meta.RESTMapper { return c }

func (c *emptyCluster) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isMended {
		c.failures = append(c.failures, time.Now())
		return nil, errDiscovery
	}
	return c.RESTMapper.RESTMapping(kind, versions...)
}

func (c *emptyCluster) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	mapping, err := c.RESTMapping(kind, versions...)
	return []*meta.RESTMapping{mapping}, err
}

// mend returns the delays between the failures.
func (c *emptyCluster) mend() []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isMended = true
	var delays []time.Duration
	for i := 1; i < len(c.failures); i++ {
		delays = append(delays, c.failures[i].Sub(c.failures[i-1]))
	}
	return delays
}

func (c *emptyCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusBadRequest)
	case query.Has("watch"):
		events, _ := io.Pipe()
		return &http.Response{StatusCode: http.StatusOK, Header: w.Header(), Body: events}, nil
	default:
		kind, err := c.KindFor(schema.GroupVersionResource{Version: "v1", Resource: path.Base(r.URL.Path)})
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(w, `{"apiVersion": %q, "kind": "%sList", "metadata": {"resourceVersion": "1"}}`, kind.GroupVersion(), kind.Kind)
	}
	return w.Result(), nil
}

func optIn(t *testing.T) (*View, *emptyCluster, *corev1.Namespace) {
	c := &emptyCluster{RESTMapper: testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)}
	v, namespace := New(c), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "openstack"}}
	v.setScope(t.Context(), namespace, true)
	return v, c, namespace
}

func TestACacheThatFailsToStartIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, c, namespace := optIn(t)
		time.Sleep(3 * time.Minute)
		if _, err := v.Pods(t.Context(), namespace.Name); !errors.Is(err, errDiscovery) || v.hasReadScopes() {
			t.Errorf("while discovery fails: got %v, and the namespace counts as read: %t", err, v.hasReadScopes())
		}
		changed := make(chan string, 10)
		v.mu.Lock()
		v.subscribers = append(v.subscribers, func(name string) { changed <- name })
		v.mu.Unlock()

		const s = time.Second
		if got, want := c.mend(), []time.Duration{s, 2 * s, 4 * s, 8 * s, 16 * s, 32 * s, 60 * s}; !slices.Equal(got, want) {
			t.Errorf("the delays were %v, want %v", got, want)
		}
		time.Sleep(time.Minute)
		if _, err := v.Pods(t.Context(), namespace.Name); err != nil || !v.hasReadScopes() || len(changed) == 0 {
			t.Errorf("afterwards: got %v and %d notifications, and the namespace counts as read: %t", err, len(changed), v.hasReadScopes())
		}
	})
}

func TestANamespaceThatOptsOutIsNotTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, c, namespace := optIn(t)
		synctest.Wait()
		v.setScope(t.Context(), namespace, false)
		time.Sleep(time.Hour)
		if delays := c.mend(); len(delays) > 0 || !v.hasReadScopes() {
			t.Errorf("it was tried again after %v, or is still waited for", delays)
		}
	})
}
