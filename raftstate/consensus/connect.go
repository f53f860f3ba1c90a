package consensus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// memberDialer soon finds out that an idle connection leads to an address which its
// member has left. Until then the next vote or heartbeat on it would wait for callTimeout.
var memberDialer = net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}}

// connector looks a member's name up for each connection, so a member is found
// as soon as its name resolves, and followed to a new address.
func connector(dialer net.Dialer) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		lookup, failed := errors.AsType[*net.DNSError](err)
		switch {
		case !failed || errors.Is(ctx.Err(), context.Canceled):
			return conn, err
		case lookup.IsNotFound:
			return nil, fmt.Errorf("the name %s does not resolve", lookup.Name)
		}
		// The resolver's text has another port number each time, so warnRarely would log them all.
		return nil, fmt.Errorf("the name %s does not resolve, as no name server gives an answer", lookup.Name)
	}
}
