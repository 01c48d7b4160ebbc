package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// refuse gives the delay in the header alone, as a proxy may.
func refuse(w http.ResponseWriter, code int, retryAfter string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", retryAfter)
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "message": "not now"}`, code)
}

func isRefusal(err error, code int) bool {
	status, ok := err.(apierrors.APIStatus)
	return ok && int(status.Status().Code) == code && err.Error() == "not now"
}

func TestAShortRetryAfterIsWaitedOut(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		code       int
		retryAfter string
		refusals   int
		waits      []time.Duration
	}{
		"once":            {429, "1", 1, []time.Duration{s}},
		"twice":           {503, "5", 2, []time.Duration{5 * s, 5 * s}},
		"not three times": {429, "2", 3, []time.Duration{2 * s, 2 * s}},
		"a date":          {429, "Thu, 01 Jan 2026 00:00:03 GMT", 1, []time.Duration{3 * s}},
		"a past date":     {429, "Wed, 31 Dec 2025 00:00:00 GMT", 1, []time.Duration{0}},
		"no delay":        {429, "", 1, nil},
		"nonsense":        {500, "-1", 1, nil},
		"another refusal": {403, "1", 1, nil},
	} {
		var calls atomic.Int64
		client, clock := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "Applied") {
				t.Errorf("%s: the body is %q", name, body)
			}
			if int(calls.Add(1)) <= c.refusals {
				refuse(w, c.code, c.retryAfter)
			} else {
				fmt.Fprint(w, "{}")
			}
		})
		err := client.Event(t.Context(), "Normal", "Applied", "done")
		if fails := c.refusals > len(c.waits); fails && !isRefusal(err, c.code) || !fails && err != nil {
			t.Errorf("%s: got %v", name, err)
		}
		if !slices.Equal(clock.waits, c.waits) || int(calls.Load()) != len(c.waits)+1 {
			t.Errorf("%s: %d calls with waits of %v, want waits of %v", name, calls.Load(), clock.waits, c.waits)
		}
	}
}

func TestALongRetryAfterStopsAllCalls(t *testing.T) {
	for retryAfter, silence := range map[string]time.Duration{
		"6":                             6 * time.Second,
		"Thu, 01 Jan 2026 00:01:00 GMT": time.Minute,
		"86400":                         5 * time.Minute,
		strings.Repeat("9", 30):         5 * time.Minute,
	} {
		var calls atomic.Int64
		client, clock := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) == 1 {
				refuse(w, http.StatusTooManyRequests, retryAfter)
			} else {
				fmt.Fprint(w, "{}")
			}
		})
		if _, err := client.Node(t.Context()); !isRefusal(err, 429) {
			t.Errorf("%s: got %v", retryAfter, err)
		}
		<-clock.After(silence - time.Millisecond)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if _, err := client.Slots(t.Context(), "default"); !isRefusal(err, 429) {
					t.Errorf("%s: meanwhile got %v", retryAfter, err)
				}
			})
		}
		callers.Wait()
		<-clock.After(time.Millisecond)
		if _, err := client.Node(t.Context()); err != nil || calls.Load() != 2 || len(clock.waits) != 2 {
			t.Errorf("%s: afterwards got %v, with %d calls and waits of %v", retryAfter, err, calls.Load(), clock.waits)
		}
	}
}

func TestACancelledWaitReturnsTheRefusal(t *testing.T) {
	client, clock := serve(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusTooManyRequests, "5") })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	clock.stall = cancel
	if _, err := client.Node(ctx); !isRefusal(err, 429) {
		t.Errorf("got %v", err)
	}
}
