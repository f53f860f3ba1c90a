//go:build soak

package soak

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"waldex/testenv"
)

// relay stands between the members and OpenSearch, as a load balancer does, and can be slow
// to pass a bulk request on.
type relay struct {
	url    string
	server http.Handler

	mu sync.Mutex
	// delaying has the addresses whose requests are kept. Their senders are cut off if
	// hangUp is set, and otherwise get no answer before release.
	delaying map[string]bool
	hangUp   bool
	kept     []*http.Request
	released chan struct{}
	// late counts the requests that were kept and then passed on.
	late int
}

func newRelay(t *testing.T, upstream string) *relay {
	target, err := url.Parse(upstream)
	testenv.Must(t, err)
	server := httputil.NewSingleHostReverseProxy(target)
	server.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	r := &relay{server: server, released: make(chan struct{})}

	listener, err := net.Listen("tcp", hub+":0")
	testenv.Must(t, err)
	front := &http.Server{Handler: r}
	go func() { _ = front.Serve(listener) }() // until it is closed
	t.Cleanup(func() { _ = front.Close() })
	r.url = "http://" + listener.Addr().String()
	return r
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	from, _, _ := net.SplitHostPort(request.RemoteAddr)
	r.mu.Lock()
	delayed, hangUp, released := r.delaying[from] && strings.HasSuffix(request.URL.Path, "/_bulk"), r.hangUp, r.released
	r.mu.Unlock()
	if !delayed {
		r.server.ServeHTTP(w, request)
		return
	}
	if body, err := io.ReadAll(request.Body); err == nil {
		kept := request.Clone(context.Background())
		kept.Body = io.NopCloser(bytes.NewReader(body))
		r.mu.Lock()
		r.kept = append(r.kept, kept)
		r.mu.Unlock()
	}
	if !hangUp {
		<-released
	}
	panic(http.ErrAbortHandler)
}

// delay keeps the bulk requests of these nodes, and of no others, from now on.
func (r *relay) delay(hangUp bool, nodes ...*testenv.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delaying, r.hangUp = map[string]bool{}, hangUp
	for _, node := range nodes {
		r.delaying[addresses[node.Name]] = true
	}
}

// release lets all that was kept arrive.
func (r *relay) release() {
	r.mu.Lock()
	kept, released := r.kept, r.released
	r.delaying, r.kept, r.released = nil, nil, make(chan struct{})
	r.late += len(kept)
	r.mu.Unlock()
	for _, request := range kept {
		r.server.ServeHTTP(httptest.NewRecorder(), request)
	}
	close(released)
}
