package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/klog/v2"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func event(kind, uid, heartbeat string, annotations ...string) string {
	for i, key := range annotations {
		annotations[i] = fmt.Sprintf("%q: %q", key, heartbeat)
	}
	return fmt.Sprintf(`{"type": %q, "object": {"metadata": {"name": "n1", "uid": %q, "annotations": {%s}},
		"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:%sZ"}]}}}`,
		kind, uid, strings.Join(annotations, ","), heartbeat)
}

func errorEvent(code int, message string) string {
	return fmt.Sprintf(`{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": %d, "message": %q}}`, code, message)
}

func stream(events ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, strings.Join(events, "\n")) }
}

// watchThrough runs Watch until it has had each answer, one for a connection.
func watchThrough(t *testing.T, answers ...http.HandlerFunc) (changes int, log []string, waits []time.Duration) {
	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), funcr.New(func(_, line string) { log = append(log, line) }, funcr.Options{})))
	defer cancel()
	var calls atomic.Int64
	client, clock := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if i := int(calls.Add(1)) - 1; i < len(answers) {
			answers[i](w, r)
		} else {
			cancel()
		}
	})
	client.Watch(ctx, func() { changes++ })
	return changes, log, clock.waits
}

func TestWhatTheWatchReports(t *testing.T) {
	const status, cordon = nodeapi.StatusAnnotation, nodeapi.CordonAnnotation
	for name, c := range map[string]struct {
		events  []string
		changes int
	}{
		"a heartbeat and a new status": {[]string{event("MODIFIED", "a", "10", status)}, 0},
		"a cordon that comes and goes": {[]string{event("MODIFIED", "a", "00", status, cordon), event("MODIFIED", "a", "00", status)}, 0},
		"a pause":                      {[]string{event("MODIFIED", "a", "00", status, nodeapi.PauseAnnotation)}, 1},
		"the status is removed":        {[]string{event("MODIFIED", "a", "00"), event("MODIFIED", "a", "10")}, 1},
		"and is written again":         {[]string{event("MODIFIED", "a", "00"), event("MODIFIED", "a", "00", status)}, 1},
		"the Node is deleted":          {[]string{event("DELETED", "a", "00", status)}, 1},
		"and registers anew":           {[]string{event("DELETED", "a", "00", status), event("ADDED", "b", "00")}, 2},
	} {
		first := event("ADDED", "a", "00", status)
		for how, answers := range map[string][]http.HandlerFunc{
			"in one watch": {stream(append([]string{first}, c.events...)...)},
			"between two":  {stream(first), stream(c.events...)},
		} {
			// The first sight of the Node counts as a change too.
			if changes, log, _ := watchThrough(t, answers...); changes-1 != c.changes || len(log) > 0 {
				t.Errorf("%s, %s: %d changes, want %d; log: %q", name, how, changes-1, c.changes, log)
			}
		}
	}
}

func TestAFailingWatchIsLoggedOncePerCause(t *testing.T) {
	forbidden := func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, "") }
	works := stream(event("ADDED", "a", "00"))
	changes, log, _ := watchThrough(t, works, forbidden, forbidden,
		stream(errorEvent(504, "Too large resource version: 7")), forbidden, stream(errorEvent(504, "Too large resource version: 18")),
		stream(), stream("<html>"), works, works, forbidden)
	want := []string{"the right to watch nodes", "Too large resource version: 7", "without sending the Node", "invalid character", "works again", "not now"}
	if len(log) != len(want) || changes != 2 {
		t.Fatalf("%d changes, and the log is:\n%s", changes, strings.Join(log, "\n"))
	}
	for i, line := range log {
		if !strings.Contains(line, want[i]) {
			t.Errorf("got %s, want %q", line, want[i])
		}
	}
}

func TestTheWatchNeedsNoProgressFromEtcd(t *testing.T) {
	changes, log, _ := watchThrough(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("resourceVersion") == "0" {
			fmt.Fprint(w, event("ADDED", "a", "00"))
		} else {
			fmt.Fprint(w, errorEvent(504, "Too large resource version"))
		}
	})
	if changes != 1 || len(log) > 0 {
		t.Errorf("%d changes; log: %q", changes, log)
	}
}

func TestTheWatchHonoursRetryAfter(t *testing.T) {
	for retryAfter, least := range map[string]time.Duration{"4": 4 * time.Second, "120": 2 * time.Minute} {
		_, _, waits := watchThrough(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusTooManyRequests, retryAfter) })
		var waited time.Duration
		for _, wait := range waits {
			waited += wait
		}
		if waited < least {
			t.Errorf("Retry-After %s: the next call came after %v on the test's clock", retryAfter, waited)
		}
	}
}
