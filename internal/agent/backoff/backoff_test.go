package backoff_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff"
)

func TestDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d backoff.Delays
		cause := errors.New("it has failed")
		delayAfterOneMore := func() time.Duration {
			start := time.Now()
			for d.Add("step", 1, cause); errors.Is(d.Pending("step"), cause); {
				time.Sleep(time.Second)
			}
			return time.Since(start)
		}
		for i, want := range []time.Duration{0, 5 * time.Second, 10 * time.Second, 20 * time.Second} {
			if got := delayAfterOneMore(); got != want {
				t.Errorf("failure %d brings a delay of %s, want %s", i+1, got, want)
			}
		}
		for range 10 {
			delayAfterOneMore()
		}
		if got := delayAfterOneMore(); got != 5*time.Minute {
			t.Errorf("after many failures the delay is %s", got)
		}
		time.Sleep(time.Hour)
		if got := delayAfterOneMore(); got != 0 {
			t.Errorf("after a quiet hour, a failure brings a delay of %s", got)
		}
	})
}
