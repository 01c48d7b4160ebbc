package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Watch calls changed whenever something that bears on the plan changes on the
// Node, when the Node or its status annotation is removed, and when the API
// server is back after an outage. It returns when ctx ends.
func (c *Client) Watch(ctx context.Context, changed func()) {
	var last sight
	failures := failureLog{log: klog.FromContext(ctx).WithValues("node", c.node), causes: map[string]bool{}}
	fresh := wait.Backoff{Duration: time.Second / 2, Factor: 2, Jitter: 0.5, Cap: 30 * time.Second, Steps: math.MaxInt}
	for delays := fresh; ctx.Err() == nil; {
		seen := false
		err := c.watchOnce(ctx, func(now sight) {
			seen, delays = true, fresh
			failures.recovered()
			if now.fingerprint != last.fingerprint || last.hasStatus && !now.hasStatus {
				changed()
			}
			last = now
		})
		// Every watch ends some time. It has failed only if it never showed the Node.
		if !seen && ctx.Err() == nil {
			last = sight{}
			failures.failed(err)
		}
		select {
		case <-ctx.Done():
		case <-c.clock.After(delays.Step()):
		}
	}
}

// watchOnce starts with the Node as it is, so nothing is missed between two.
// It returns why the watch ended.
func (c *Client) watchOnce(ctx context.Context, see func(sight)) error {
	ctx, cancel := context.WithTimeout(ctx, wait.Jitter(30*time.Minute, 0.5))
	defer cancel()
	// Version 0 starts from the API server's cache as it is. Without it the cache
	// must first prove that it is current, which it cannot with an older etcd.
	stream, err := retrying(ctx, c.rest.Get().Resource("nodes").Param("watch", "true").Param("resourceVersion", "0").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", c.node).String()).MaxRetries(0).Stream)
	if err != nil {
		return err
	}
	defer stream.Close()
	for dec := json.NewDecoder(stream); ; {
		now, err := nextSight(dec)
		if err != nil {
			return err
		}
		see(now)
	}
}

// sight is what one event shows of the Node. It is zero if there is no Node.
type sight struct {
	fingerprint string
	hasStatus   bool
}

func nextSight(dec *json.Decoder) (sight, error) {
	var event metav1.WatchEvent
	if err := dec.Decode(&event); errors.Is(err, io.EOF) {
		return sight{}, errors.New("the API server ended the watch without sending the Node")
	} else if err != nil {
		return sight{}, err
	}
	switch watch.EventType(event.Type) {
	case watch.Deleted:
		return sight{}, nil
	case watch.Error:
		var failure apierrors.StatusError
		if err := json.Unmarshal(event.Object.Raw, &failure.ErrStatus); err != nil {
			return sight{}, err
		}
		return sight{}, &failure
	}
	var node corev1.Node
	if err := json.Unmarshal(event.Object.Raw, &node); err != nil {
		return sight{}, err
	}
	_, hasStatus := node.Annotations[nodeapi.StatusAnnotation]
	return sight{fingerprint(&node), hasStatus}, nil
}

// fingerprint leaves out heartbeats, and what the agent itself says of its work.
func fingerprint(node *corev1.Node) string {
	delete(node.Annotations, nodeapi.StatusAnnotation)
	delete(node.Annotations, nodeapi.CordonAnnotation)
	return fmt.Sprint(node.UID, node.Labels, node.Annotations, Allocatable(node), IsReady(node), node.Status.NodeInfo.BootID)
}

// failureLog logs each cause of an outage once, and the outage's end.
type failureLog struct {
	log    klog.Logger
	causes map[string]bool
}

// numbers, such as ports and resource versions, differ between failures with one cause.
var numbers = regexp.MustCompile(`\d+`)

func (f failureLog) failed(err error) {
	cause := numbers.ReplaceAllString(err.Error(), "")
	if f.causes[cause] {
		return
	}
	f.causes[cause] = true
	remedy := "Check the API server, and that the Node exists. The agent retries by itself."
	if apierrors.IsForbidden(err) {
		remedy = "Give the agent's user the right to watch nodes."
	}
	f.log.Error(err, "cannot watch the Node, so its changes wait for the next resync", "remedy", remedy)
}

func (f failureLog) recovered() {
	if len(f.causes) > 0 {
		clear(f.causes)
		f.log.Info("the watch of the Node works again")
	}
}
