package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// A call waits out a Retry-After of up to maxWait, at most maxRetries times.
	maxWait    = 5 * time.Second
	maxRetries = 2
	// maxSilence keeps one wrong header from cutting the node off for long.
	maxSilence     = 5 * time.Minute
	maxRefusalSize = 64 << 10
)

type clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

// retrying repeats a call that the server asked to have repeated shortly.
// client-go's own retries would wait any time, and within the call's timeout.
func retrying[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	for retries := 0; ; retries++ {
		var asked pause
		answer, err := call(context.WithValue(ctx, pauseKey{}, &asked))
		if err == nil || asked.clock == nil || retries == maxRetries {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return answer, err
		case <-asked.clock.After(asked.delay):
		}
	}
}

// pause takes a short Retry-After from the transport to retrying, through the
// context, because client-go's errors do not keep the header.
type pause struct {
	clock clock
	delay time.Duration
}

type pauseKey struct{}

// politeTransport reads Retry-After. During a long one it answers in the server's
// place with the same refusal, which client-go turns into the same error.
type politeTransport struct {
	next  http.RoundTripper
	clock clock

	mu      sync.Mutex
	longest refusal
}

type refusal struct {
	until  time.Time
	code   int
	header http.Header
	body   []byte
}

func (r refusal) response(request *http.Request) *http.Response {
	return &http.Response{StatusCode: r.code, Header: r.header.Clone(), Body: io.NopCloser(bytes.NewReader(r.body)), Request: request}
}

func (t *politeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	r := t.longest
	t.mu.Unlock()
	if t.clock.Now().Before(r.until) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return r.response(request), nil
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	delay, given := retryAfter(response, t.clock.Now())
	if given && delay > maxWait {
		return t.remember(response, delay).response(request), nil
	}
	if asked, ok := request.Context().Value(pauseKey{}).(*pause); ok && given {
		*asked = pause{t.clock, delay}
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *politeTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// remember keeps, of refusals that arrive together, the one that lasts longest.
func (t *politeTransport) remember(response *http.Response, delay time.Duration) refusal {
	defer response.Body.Close()
	// With a body that is cut short, the code still makes a status error.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalSize))
	r := refusal{until: t.clock.Now().Add(delay), code: response.StatusCode, header: response.Header, body: body}
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.until.After(t.longest.until) {
		t.longest = r
	}
	return r
}

// retryAfter reads the header of a 429 or 5xx, which holds seconds or a date.
func retryAfter(response *http.Response, now time.Time) (delay time.Duration, given bool) {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode < http.StatusInternalServerError {
		return 0, false
	}
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 16); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxSilence), true
	}
	date, err := http.ParseTime(header)
	return min(max(date.Sub(now), 0), maxSilence), err == nil
}
