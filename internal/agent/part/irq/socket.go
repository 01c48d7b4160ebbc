package irq

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Irqbalance takes a ban up at its next scan, and then answers nobody until the one after. Scans are 10 seconds apart.
const (
	answerTime   = 15 * time.Second
	takeUpTime   = 40 * time.Second
	betweenTries = time.Second
)

// bannedMask matches the ban in the answer to "setup".
var bannedMask = regexp.MustCompile(`BANNED ([0-9a-fA-F,]+)`)

// tell gives a balancer a ban and waits until it has that, or with "" gives it its own again.
func (o *Observed) tell(ctx context.Context, b balancer, ban string) error {
	socket, err := o.Host.Path(b.socket)
	if err == nil {
		_, err = o.part.Tell(ctx, socket, banCommand+cmp.Or(ban, "NULL"))
	}
	if err == nil && ban != "" {
		err = o.awaitBan(ctx, socket, ban)
	}
	if err != nil {
		return failed("cannot tell irqbalance: "+err.Error(), "Restart irqbalance, or stop it. The daemon tries again.")
	}
	return nil
}

func (o *Observed) awaitBan(ctx context.Context, socket, ban string) error {
	wanted := layout.CPUs(ban).Intersection(o.Topology.Online)
	for start := time.Now(); ; time.Sleep(betweenTries) {
		answer, err := o.part.Tell(ctx, socket, "setup")
		if err != nil {
			return err
		}
		var mask string
		if match := bannedMask.FindStringSubmatch(answer); match != nil {
			mask = match[1]
		}
		if banned, _ := cpupool.ParseMask(mask); wanted.IsSubsetOf(banned) {
			return nil
		} else if time.Since(start) > takeUpTime {
			return fmt.Errorf("it was told to keep off CPUs %s, and keeps off %q", ban, banned)
		}
	}
}

// Tell sends one command to irqbalance, which accepts it only with root's credentials attached, and returns the answer.
func Tell(ctx context.Context, socket, command string) (answer string, err error) {
	conn, err := (&net.Dialer{Timeout: answerTime}).DialContext(ctx, "unix", socket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(answerTime)); err != nil {
		return "", err
	}
	credentials := unix.UnixCredentials(&unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())})
	// Before 1.9.0 it reads on past a command that has no terminator.
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix([]byte(command+"\x00"), credentials, nil); err != nil {
		return "", err
	}
	// It hangs up once it has acted.
	const longestAnswer = 1 << 20
	data, err := io.ReadAll(io.LimitReader(conn, longestAnswer))
	return string(data), err
}
