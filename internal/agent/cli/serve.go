package cli

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

const defaultListen = ":9858"

// listenAddress returns "" for none.
func listenAddress(c *config.Config, h *host.Host) string {
	switch {
	case c.Listen == "off":
		return ""
	case c.Listen == "" && h.Live:
		return defaultListen
	}
	return c.Listen
}

// server serves the metrics and the health checks on one address at a time.
type server struct {
	log     *slog.Logger
	handler http.Handler

	address string
	stop    func()
	serving sync.WaitGroup
}

// moveTo closes the port that it has, and serves on another until ctx ends. With "" it serves on none.
func (s *server) moveTo(ctx context.Context, address string) {
	if address == s.address {
		return
	}
	if s.stop != nil {
		s.stop()
		s.serving.Wait()
	}
	s.address = address
	if address != "" {
		ctx, s.stop = context.WithCancel(ctx)
		s.serving.Go(func() { s.serve(ctx, address) })
	}
}

// serve keeps trying a port that is taken, which must not stop the agent's work.
func (s *server) serve(ctx context.Context, address string) {
	server := &http.Server{Handler: s.handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	isReported := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err == nil {
			s.log.Info("serving metrics", "address", listener.Addr().String())
			err = server.Serve(listener)
		}
		if !isReported && ctx.Err() == nil {
			s.log.Error("cannot serve metrics, and will keep trying", "error", err)
			isReported = true
		}
	}, 10*time.Second)
}
