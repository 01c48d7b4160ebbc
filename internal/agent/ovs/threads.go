package ovs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Thread is a poll thread as the switch sees it.
type Thread struct {
	CPU    int
	Queues []Queue
	// Busy is the part of its time that went on packets, over about a minute, and nil until the switch knows that.
	Busy *float64
}

// Queue is one on which a port receives.
type Queue struct {
	Port string `json:"port"`
	ID   int    `json:"id"`
}

func (q Queue) String() string { return fmt.Sprintf("queue %d of %q", q.ID, q.Port) }

// Threads asks ovs-vswitchd, which answers only between two changes of its settings.
func (Client) Threads(ctx context.Context, dir string) ([]Thread, error) {
	// In a pod, this is not the PID by which the host knows it.
	text, err := os.ReadFile(path.Join(dir, "ovs-vswitchd.pid"))
	if err != nil {
		return nil, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("%s/ovs-vswitchd.pid holds no PID", dir)
	}
	listing, err := call[string](ctx, fmt.Sprintf("%s/ovs-vswitchd.%d.ctl", dir, pid), "dpif-netdev/pmd-rxq-show", "[]")
	if no, isRefusal := errors.AsType[refusal](err); isRefusal && strings.Contains(string(no), "specify an existing datapath") {
		// No bridge polls yet.
		return nil, nil
	}
	return parseThreads(listing), err
}

var (
	threadLine = regexp.MustCompile(`^pmd thread .* core_id (\d+):`)
	queueLine  = regexp.MustCompile(`^\s+port: (.*?)\s+queue-id:\s+(\d+)`)
	usage      = regexp.MustCompile(`(?:pmd usage|overhead):\s+(\d+) %`)
)

func parseThreads(listing string) []Thread {
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n }
	var threads []Thread
	for line := range strings.Lines(listing) {
		if match := threadLine.FindStringSubmatch(line); match != nil {
			threads = append(threads, Thread{CPU: number(match[1]), Busy: new(0.0)})
		}
		if len(threads) == 0 {
			continue
		}
		t := &threads[len(threads)-1]
		if match := queueLine.FindStringSubmatch(line); match != nil {
			t.Queues = append(t.Queues, Queue{match[1], number(match[2])})
		}
		if match := usage.FindStringSubmatch(line); match != nil && t.Busy != nil {
			*t.Busy += float64(number(match[1])) / 100
		} else if strings.Contains(line, "NOT AVAIL") {
			t.Busy = nil
		}
	}
	return threads
}
