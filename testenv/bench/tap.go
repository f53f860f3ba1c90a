package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

// tap is a proxy that notes when OpenSearch acknowledged each document. Asking
// OpenSearch instead would slow the writes that are being timed.
type tap struct {
	*httptest.Server
	// requests counts those of any kind.
	requests atomic.Int64

	mu sync.Mutex
	// unread requests are parsed only when a latency is asked for, for the same reason.
	unread []tapped
	writes map[string][]acknowledged
}

type tapped struct {
	body    io.Reader
	gzipped bool
	at      time.Time
}

type acknowledged struct {
	// version is zero from a tool that sends none.
	version model.Version
	at      time.Time
}

var bulkAction = regexp.MustCompile(`"_id": ?"(\d+)"(?:,"version":(\d+))?`)

func startTap(upstream string) *tap {
	t := &tap{writes: map[string][]acknowledged{}}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(upstream)))
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 32}
	t.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.requests.Add(1)
		body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)))
		r.Body = io.NopCloser(io.TeeReader(r.Body, body))
		proxy, taken := *proxy, false
		proxy.ModifyResponse = func(reply *http.Response) error {
			taken = reply.StatusCode == http.StatusOK
			return nil
		}
		if proxy.ServeHTTP(w, r); taken && strings.HasSuffix(r.URL.Path, "/_bulk") && !strings.HasPrefix(r.URL.Path, "/raw/") {
			request := tapped{body, r.Header.Get("Content-Encoding") == "gzip", time.Now()}
			t.mu.Lock()
			defer t.mu.Unlock()
			t.unread = append(t.unread, request)
		}
	}))
	return t
}

func (t *tap) search() *testenv.OpenSearch { return &testenv.OpenSearch{URL: t.URL} }

// forget drops the requests so far, such as those of a first load.
func (t *tap) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unread = nil
	clear(t.writes)
}

// read notes the documents of the unread requests. The caller holds mu.
func (t *tap) read() {
	for _, request := range t.unread {
		if request.gzipped {
			request.body = must(gzip.NewReader(request.body)) // OpenSearch has read it
		}
		for _, action := range bulkAction.FindAllSubmatch(must(io.ReadAll(request.body)), -1) {
			version, _ := strconv.ParseInt(string(action[2]), 10, 64)
			t.writes[string(action[1])] = append(t.writes[string(action[1])], acknowledged{model.Version(version), request.at})
		}
	}
	t.unread = nil
}

// latency waits for the first write of a commit's document that includes it.
func (t *tap) latency(c commit) time.Duration {
	first := patience
	check(poll(func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.read()
		for _, write := range t.writes[c.id] {
			if write.at.After(c.at) && (write.version == 0 || write.version > c.before) {
				first = min(first, write.at.Sub(c.at))
			}
		}
		return first < patience
	}))
	return first
}
