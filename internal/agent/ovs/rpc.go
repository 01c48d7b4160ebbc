// Package ovs speaks to Open vSwitch over the two sockets in its run directory: to its database, and to ovs-vswitchd itself.
package ovs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"
)

// RunDir has the sockets under every deployer.
const RunDir = "/run/openvswitch"

const (
	answerTime = 2 * time.Second
	// longestAnswer is enough for 50,000 interfaces.
	longestAnswer = 32 << 20
)

// Client is the real switch. Each method takes the local path of RunDir.
type Client struct{}

// refusal is an answer that says no.
type refusal string

func (r refusal) Error() string { return fmt.Sprintf("the switch answers %.300s", string(r)) }

// call makes one JSON-RPC request on a connection of its own. Params is a JSON array.
func call[Result any](ctx context.Context, socket, method, params string) (Result, error) {
	var answer struct {
		Result Result
		Error  json.RawMessage
	}
	conn, err := (&net.Dialer{Timeout: answerTime}).DialContext(ctx, "unix", socket)
	if err != nil {
		return answer.Result, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(answerTime)); err != nil {
		return answer.Result, err
	}
	if _, err := fmt.Fprintf(conn, `{"id": 0, "method": %q, "params": %s}`, method, params); err != nil {
		return answer.Result, err
	}
	if err := json.NewDecoder(io.LimitReader(conn, longestAnswer)).Decode(&answer); err != nil {
		return answer.Result, fmt.Errorf("no answer from %s: %w", socket, err)
	}
	if len(answer.Error) > 0 && string(answer.Error) != "null" {
		return answer.Result, refusal(answer.Error)
	}
	return answer.Result, nil
}
