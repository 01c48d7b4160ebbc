// Package libvirt moves the threads of one of libvirt's guests to other CPUs,
// without a reboot. It keeps no connection between calls.
package libvirt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
)

// timeout outlasts the 30 s for which libvirt waits for a guest that is busy, so
// that its own error, which names the other job, gets through.
const timeout = 45 * time.Second

// Ping checks that libvirt answers on the socket, and opens its QEMU driver.
func Ping(ctx context.Context, socket string) error {
	return withLibvirt(ctx, socket, func(*virt.Libvirt) error { return nil })
}

// withLibvirt calls do with a connection that breaks when ctx ends.
func withLibvirt(ctx context.Context, socket string, do func(*virt.Libvirt) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := connect(ctx, socket, virt.QEMUSystem)
	if isSessionDaemon(err) {
		client, err = connect(ctx, socket, virt.QEMUSession)
	}
	if err == nil {
		err = do(client)
		// Without a goodbye, libvirtd logs an error.
		_ = client.Disconnect()
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("libvirt did not answer on %s: %w", socket, ctx.Err())
	}
	return err
}

func connect(ctx context.Context, socket string, uri virt.ConnectURI) (*virt.Libvirt, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("connect to libvirt: %w", err)
	}
	// The library takes no context, and would retry a read past its deadline
	// for ever. Closing the connection ends every call.
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client := virt.NewWithDialer(dialers.NewAlreadyConnected(conn))
	if err := client.ConnectToURI(uri); err != nil {
		return nil, fmt.Errorf("open %s on %s: %w", uri, socket, err)
	}
	return client, nil
}

// isSessionDaemon recognizes the answer of a libvirtd that does not run as
// root. It serves only the other URI, and says so.
func isSessionDaemon(err error) bool {
	refusal, isRefusal := errors.AsType[virt.Error](err)
	return isRefusal && strings.Contains(refusal.Message, string(virt.QEMUSession))
}
