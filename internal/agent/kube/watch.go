package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Watch calls changed whenever something that bears on the plan changes on the
// Node, and when the API server is back after an outage. It returns when ctx ends.
func (c *Client) Watch(ctx context.Context, changed func()) {
	var last string
	for delay := time.Second; ctx.Err() == nil; delay = min(2*delay, 30*time.Second) {
		seen := false
		c.watchOnce(ctx, func(node *corev1.Node) {
			seen, delay = true, time.Second/2
			if now := fingerprint(node); now != last {
				last = now
				changed()
			}
		})
		if !seen {
			last = ""
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait.Jitter(delay, 0.5)):
		}
	}
}

// watchOnce starts with the Node as it is, so nothing is missed between two.
func (c *Client) watchOnce(ctx context.Context, see func(*corev1.Node)) {
	ctx, cancel := context.WithTimeout(ctx, wait.Jitter(30*time.Minute, 0.5))
	defer cancel()
	stream, err := c.rest.Get().Resource("nodes").Param("watch", "true").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", c.node).String()).MaxRetries(0).Stream(ctx)
	if err != nil {
		return
	}
	defer stream.Close()
	for dec := json.NewDecoder(stream); ; {
		var event struct {
			Type   string      `json:"type"`
			Object corev1.Node `json:"object"`
		}
		if dec.Decode(&event) != nil || event.Type == "ERROR" {
			return
		}
		see(&event.Object)
	}
}

// fingerprint leaves out heartbeats, and what the agent itself says of its work.
func fingerprint(node *corev1.Node) string {
	delete(node.Annotations, nodeapi.StatusAnnotation)
	delete(node.Annotations, nodeapi.CordonAnnotation)
	return fmt.Sprint(node.UID, node.Labels, node.Annotations, Allocatable(node), IsReady(node), node.Status.NodeInfo.BootID)
}
