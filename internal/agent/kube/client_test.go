package kube

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// instantClock lets every wait pass at once, and records it.
type instantClock struct {
	mu    sync.Mutex
	now   time.Time
	waits []time.Duration
	// stall, if set, runs in place of a wait, which then never ends.
	stall func()
}

func (c *instantClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *instantClock) After(d time.Duration) <-chan time.Time {
	if c.stall != nil {
		c.stall()
		return make(chan time.Time)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now, c.waits = c.now.Add(d), append(c.waits, d)
	return time.After(0)
}

// serve returns a client for the Node n1 of a server on loopback.
func serve(t *testing.T, handler http.HandlerFunc) (*Client, *instantClock) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	clock := &instantClock{now: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)}
	client, err := newClient(&rest.Config{Host: server.URL}, "n1", clock)
	if err != nil {
		t.Fatal(err)
	}
	return client, clock
}
