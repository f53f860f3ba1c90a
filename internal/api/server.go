package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"waldex/internal/model"
)

const (
	maxRequestBytes = 8 << 20
	maxHeaderBytes  = 8 << 10
	// readTimeout bounds the arrival of a request, not the time to answer it.
	readTimeout = 5 * time.Second
	idleTimeout = 30 * time.Second
	// drainTimeout is how long replies under way have once a server stops.
	drainTimeout = time.Second
)

// Node is the member that a Server speaks for.
type Node struct {
	// Name is this member's.
	Name string
	// Leader gives the name of the leader, or "".
	Leader func() string
	// DialLeader connects to the listener that the leader serves ForMembers on.
	DialLeader func(context.Context) (net.Conn, error)
	// Ready reports whether this member has caught up with a leader.
	Ready func() bool
	// Status is this member's own view. It must not need a leader.
	Status func(context.Context) model.Status
	// Metrics serves this member's own.
	Metrics http.Handler
	// OwnProblems are the codes of the problems that a member knows of and its
	// leader does not.
	OwnProblems []string
	// Wait is the leader's answer to the call of that name.
	Wait func(context.Context, WaitRequest) error
	// Logger hears who gave each command that may change something.
	Logger *slog.Logger
}

// Server answers calls on the socket, from other members, and on the HTTP port.
type Server struct {
	node            Node
	leader          *Client
	socket, members *http.ServeMux
}

// NewServer gives a server that answers Status and Wait. Handle adds the others.
func NewServer(node Node) *Server {
	s := &Server{node: node, socket: http.NewServeMux(), members: http.NewServeMux()}
	s.leader = newClient("the leader", leaderGrace, s.dialLeader)
	for _, mux := range []*http.ServeMux{s.socket, s.members} {
		mux.HandleFunc("/", unknownCall)
	}
	Status.route(s.socket, func(ctx context.Context, _ None) (model.Status, error) { return s.status(ctx), nil })
	Status.route(s.members, func(ctx context.Context, _ None) (model.Status, error) { return node.Status(ctx), nil })
	Wait.Handle(s, s.waitHere)
	return s
}

// ForSocket is the handler of the data directory's socket, and of operators on the member port.
func (s *Server) ForSocket() http.Handler { return s.socket }

// ForMembers is the handler of the calls that other members pass on.
func (s *Server) ForMembers() http.Handler { return s.members }

// Handle has the leader answer the call, whichever member it is sent to. If the
// member turns out not to lead, answer returns an Error of kind NoLeader.
func (c Call[Request, Reply]) Handle(s *Server, answer func(context.Context, Request) (Reply, error)) {
	answer = c.recorded(s, answer)
	c.route(s.members, answer)
	c.route(s.socket, func(ctx context.Context, request Request) (Reply, error) {
		if onSocket(ctx) {
			ctx = context.WithValue(ctx, callerKey{}, callerOf(ctx)+" on member "+s.node.Name)
		}
		c.announce(ctx, s, request)
		return c.atLeader(ctx, s, request, answer)
	})
}

func (s *Server) waitHere(ctx context.Context, request WaitRequest) (None, error) {
	return None{}, s.node.Wait(ctx, request)
}

func (c Call[Request, Reply]) route(mux *http.ServeMux, answer func(context.Context, Request) (Reply, error)) {
	mux.HandleFunc("POST "+c.path, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		// A newer command's option must not be dropped in silence.
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			writeError(w, &Error{Kind: Invalid, Message: fmt.Sprintf("the node cannot read the request: %v", err), Fix: sameVersion})
			return
		}
		ctx := withPassedCaller(r.Context(), r.Header.Get(callerHeader))
		if timeout, err := time.ParseDuration(r.Header.Get(timeoutHeader)); err == nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		reply, err := answer(ctx, request)
		respond(ctx, w, reply, err)
	})
}

func respond(ctx context.Context, w http.ResponseWriter, reply any, err error) {
	switch {
	case err == nil:
		writeJSON(w, http.StatusOK, reply)
	case errors.Is(ctx.Err(), context.Canceled):
		writeError(w, &Error{Kind: Interrupted, Message: "the node stopped before it could answer", Fix: "Ask another member, or this one once it runs again."})
	default:
		writeError(w, describe(ctx, err))
	}
}

const sameVersion = "Use the same version of waldex for the command and on every member."

func unknownCall(w http.ResponseWriter, _ *http.Request) {
	writeError(w, &Error{Kind: Invalid, Message: "the node does not know this command", Fix: sameVersion})
}

// Serve answers on a listener until ctx ends, which also ends the requests under
// way, or until the listener is closed.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnContext:    withCaller,
		ReadTimeout:    readTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(draining) != nil {
		_ = server.Close() // Whoever still holds a connection has had their time.
	}
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
