//go:build integration

package nova_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

const (
	smallFleet, largeFleet = 500, 5000
	// updates is how many the controller sees of each kind that should cause no pass.
	updates = 500
)

// BenchmarkLargeFleet has the chart's nova-compute and libvirt on each Node, under the example policy.
func BenchmarkLargeFleet(b *testing.B) {
	c := newLargeCluster(b)
	for b.Loop() {
		c.grow(b, smallFleet)
		small := c.measure(b)
		c.grow(b, largeFleet)
		large := c.measure(b)
		bench.Row(b, "controller's peak memory with 5,000 Nodes and 10,000 pods", fmt.Sprintf("%.0f MB; %.0f MB until it has started", large.peak, large.peakAtStart),
			fmt.Sprintf("with a tenth of them: %.0f MB", small.peak), "under 100 MB", large.peak < 100)
		bench.Row(b, "passes from 500 each of heartbeats, agents' statuses and other pods' changes", fmt.Sprint(large.passes), "", "0", large.passes == 0)
	}
}

type largeCluster struct {
	*space
	compute, libvirt appsv1.DaemonSet
	nodes            int
	// round makes each update differ from the last.
	round int
}

func newLargeCluster(b *testing.B) *largeCluster {
	s := install(b, controlplane.Options{})
	c := &largeCluster{space: s.newSpace(b)}
	r := s.startController(b)
	defer c.stop(b, r)
	check(b, s.client.Create(b.Context(), realSizeNode(0)))
	c.apply(b, c.example(b, "policy.yaml"))
	c.awaitPolicy(b)
	c.apply(b, corpusDaemonSet(b, "default.yaml")+"\n---\n"+corpusDaemonSet(b, "neighbours.yaml"))
	c.compute, c.libvirt = c.daemonSet(b, "nova-compute-default"), c.daemonSet(b, "libvirt-libvirt-default")
	return c
}

// stop spares the next replica the wait for the lease.
func (c *largeCluster) stop(b *testing.B, r replica) {
	r.Stop()
	c.Kubectl(b, "", "delete", "lease", name, "--namespace", home)
}

func inParallel(b *testing.B, from, to int, do func(int) error) {
	var g errgroup.Group
	g.SetLimit(8)
	for i := from; i < to; i++ {
		g.Go(func() error { return do(i) })
	}
	check(b, g.Wait())
}

// grow takes the namespace out meanwhile, or each pod would wait for a webhook that is not there.
func (c *largeCluster) grow(b *testing.B, nodes int) {
	c.Kubectl(b, "", "label", "namespace", c.namespace, v1alpha1.NamespaceLabel+"-")
	inParallel(b, c.nodes, nodes, func(i int) error {
		for _, pod := range []*corev1.Pod{realSizePod(&c.compute, i), realSizePod(&c.libvirt, i)} {
			if err := c.client.Create(b.Context(), pod); err != nil {
				return err
			}
			pod.Status = runningStatus(pod)
			if err := c.client.Status().Update(b.Context(), pod); err != nil {
				return err
			}
		}
		return client.IgnoreAlreadyExists(c.client.Create(b.Context(), realSizeNode(i)))
	})
	c.nodes = nodes
	c.Kubectl(b, "", "label", "namespace", c.namespace, v1alpha1.NamespaceLabel+"="+v1alpha1.NamespaceEnabled)
}

type figures struct{ peakAtStart, peak, passes float64 }

// measure takes one replica through its start, updates that should cause no pass, some
// that do, and a second list of all Nodes and pods.
func (c *largeCluster) measure(b *testing.B) (f figures) {
	var watches expiry
	link := c.startRelay(b, watches.lets)
	r := c.launchController(b, link.kubeconfig)
	defer c.stop(b, r)
	c.awaitServing(b, r)
	c.changeSettings(b)
	f.peakAtStart = bench.PeakMegabytesSoFar(b, link.kubeconfig)

	before := r.awaitRest(b)
	c.sendNoise(b)
	f.passes = r.awaitRest(b) - before

	watches.expire()
	link.CloseClientConnections()
	r.Await(b, "the second lists", 2*patience, watches.checkListed)
	for range 5 {
		c.changeSettings(b)
	}
	f.peak = bench.PeakMegabytesSoFar(b, link.kubeconfig)
	return f
}

// changeSettings gives one more Node new CPU sets, and waits for the pass that tells its pod.
func (c *largeCluster) changeSettings(b *testing.B) {
	c.round++
	shared := strconv.Itoa(c.round)
	check(b, c.client.Patch(b.Context(), realSizeNode(c.round), annotationPatch(nodeapi.NovaAnnotation, nodeapi.Encode(nodeapi.NovaCPUs{Shared: shared}))))
	eventually(b, "pods that need a restart", c.round, func() int { return c.policy(b).Status.NeedRestart })
}

func annotationPatch(key, value string) client.Patch {
	return mergePatch(`{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

func (c *largeCluster) sendNoise(b *testing.B) {
	ctx, now := b.Context(), time.Now().UTC().Format(time.RFC3339)
	inParallel(b, 0, updates, func(i int) error {
		return errors.Join(
			c.client.Status().Patch(ctx, realSizeNode(i), mergePatch(`{"status":{"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":%q}]}}`, now)),
			c.client.Patch(ctx, realSizeNode(i), annotationPatch(nodeapi.StatusAnnotation, wordyStatus(c.round))),
			c.client.Status().Patch(ctx, realSizePod(&c.libvirt, i), mergePatch(`{"status":{"conditions":[{"type":"Ready","status":"False","lastTransitionTime":%q}]}}`, now)),
		)
	})
}

// expiry plays an API server that has restarted, and can resume no watch of Nodes or pods.
type expiry struct {
	mu sync.Mutex
	// stages has the resources that have not been listed and watched again yet.
	stages map[string]listStage
}

type listStage int

const (
	expired listStage = iota + 1
	listing
)

func (e *expiry) expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stages = map[string]listStage{"nodes": expired, "pods": expired}
}

func (e *expiry) lets(w http.ResponseWriter, r *http.Request) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	resource, query := path.Base(r.URL.Path), r.URL.Query()
	resumes := query.Has("watch") && !query.Has("sendInitialEvents")
	switch stage := e.stages[resource]; {
	case stage == expired && resumes:
		w.WriteHeader(http.StatusGone)
		return false
	case stage == expired:
		e.stages[resource] = listing
	case stage == listing && resumes:
		delete(e.stages, resource)
	}
	return true
}

func (e *expiry) checkListed(context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.stages) > 0 {
		return fmt.Errorf("not watched again yet: %v", e.stages)
	}
	return nil
}
