package api

import (
	"context"
	"net"
	"net/http"
)

// Reload has the member that gets it read its file again.
var Reload = Call[ReloadRequest, ReloadReply]{path: "/v1/reload"}

// ReloadRequest may hold secrets.
type ReloadRequest struct {
	// Environment, unless it is nil, takes the place of the node's own.
	Environment []string `json:"environment"`
}

// ReloadReply says which changes of the file were not taken.
type ReloadReply struct {
	Notes []string `json:"notes,omitempty"`
}

// HandleLocally has a member answer the call itself, and only on its socket.
func (c Call[Request, Reply]) HandleLocally(s *Server, answer func(context.Context, Request) (Reply, error)) {
	answer = c.recorded(s, answer)
	c.route(s.socket, func(ctx context.Context, request Request) (reply Reply, err error) {
		if !onSocket(ctx) {
			return reply, &Error{Kind: Invalid, Message: "this command works only on the member's own machine"}
		}
		return answer(ctx, request)
	})
}

func onSocket(ctx context.Context) bool {
	_, is := ctx.Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return is
}
