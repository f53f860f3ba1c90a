package api

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/netutil"

	"waldex/internal/model"
)

// The limits of the HTTP port. Waits and statuses together leave connections for
// the health checks.
const (
	maxConnections     = 1024
	maxWaits           = 512
	maxStatuses        = 32
	defaultWaitTimeout = 30 * time.Second
	maxWaitTimeout     = 5 * time.Minute
	// writeTimeout is how long a caller has to take a reply.
	writeTimeout = 10 * time.Second
)

// ListenHTTP opens the HTTP port.
func ListenHTTP(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot open the HTTP port: %w\n    Stop what holds it, or choose another with node.http or --http", err)
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// ForHTTP is the handler of the HTTP port.
func (s *Server) ForHTTP() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]bool{"alive": true})
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		code, ready := http.StatusOK, s.node.Ready()
		if !ready {
			code = http.StatusServiceUnavailable
		}
		writeJSON(w, code, map[string]bool{"ready": ready})
	})
	mux.Handle("GET /v1/status", atMost(maxStatuses, func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusOK, s.status(r.Context()))
	}))
	mux.Handle("GET /metrics", atMost(maxStatuses, func(w http.ResponseWriter, r *http.Request) { s.node.Metrics.ServeHTTP(w, r) }))
	mux.Handle("GET /v1/wait", atMost(maxWaits, s.serveWait))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		allowWriting(w, 0)
		if r.ContentLength != 0 {
			w.Header().Set("Connection", "close")
			writeError(w, &Error{Kind: Invalid, Message: "this port is read-only and takes no request body"})
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// allowWriting bounds a reply that takes at most the given time to prepare.
func allowWriting(w http.ResponseWriter, after time.Duration) {
	// It fails only on a connection that is closed already.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(after + writeTimeout))
}

// atMost refuses a request while limit others are under way.
func atMost(limit int, handler http.HandlerFunc) http.HandlerFunc {
	places := make(chan struct{}, limit)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			handler(w, r)
		default:
			writeError(w, &Error{Kind: Busy, Message: fmt.Sprintf("%d such requests are under way, which is the limit", limit)})
		}
	}
}

func (s *Server) serveWait(w http.ResponseWriter, r *http.Request) {
	request, timeout, err := parseWait(r.URL.RawQuery)
	if err != nil {
		writeError(w, &Error{Kind: Invalid, Message: err.Error()})
		return
	}
	allowWriting(w, timeout)
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	_, err = Wait.atLeader(ctx, s, request, s.waitHere)
	respond(ctx, w, map[string]bool{"searchable": true}, err)
}

func parseWait(rawQuery string) (request WaitRequest, timeout time.Duration, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return request, 0, err
	}
	timeout = defaultWaitTimeout
	for name, values := range query {
		switch {
		case len(values) > 1:
			return request, 0, fmt.Errorf("parameter %q is given more than once", name)
		case (name == "index" || name == "tenant") && values[0] == "":
			return request, 0, fmt.Errorf("parameter %q is empty; leave it out to wait for all", name)
		case name == "index":
			request.Index = values[0]
		case name == "tenant":
			request.Tenant = values[0]
		case name == "lsn":
			request.LSN, err = model.ParseLSN(values[0])
			if err != nil {
				return request, 0, err
			}
		case name == "timeout":
			timeout, err = time.ParseDuration(values[0])
			if err != nil || timeout <= 0 || timeout > maxWaitTimeout {
				return request, 0, fmt.Errorf("timeout must be a duration such as 10s, above zero and at most %s", maxWaitTimeout)
			}
		default:
			return request, 0, fmt.Errorf("unknown parameter %q; there are lsn, index, tenant and timeout", name)
		}
	}
	return request, timeout, nil
}
