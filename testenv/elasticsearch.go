package testenv

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"

	"waldex/internal/model"
)

// Engine is what the shared server and new ones run, unless a test names an engine.
func Engine() model.Engine {
	switch engine := cmp.Or(model.Engine(os.Getenv("WALDEX_TEST_ENGINE")), model.OpenSearch); engine {
	case model.OpenSearch, model.Elasticsearch:
		return engine
	}
	panic("WALDEX_TEST_ENGINE must be opensearch or elasticsearch")
}

// FullEngine is the one whose test server has every module. A test that needs ingest processors, scripts,
// language analyzers, geo_shape, scaled_float or _delete_by_query runs on it, whatever [Engine] is.
const FullEngine = model.OpenSearch

// pinned has the names of the tests that called OnFullEngine.
var pinned sync.Map

// OnFullEngine gives a test and its subtests [FullEngine] as the shared server and for new ones,
// and leaves the configs of their nodes as they are written.
func OnFullEngine(t interface{ Name() string }) { pinned.Store(t.Name(), nil) }

// engineFor is [Engine], unless the test has called OnFullEngine.
func engineFor(t T) model.Engine {
	if named, has := t.(interface{ Name() string }); has {
		for name := named.Name(); name != "." && name != "/"; name = path.Dir(name) {
			if _, is := pinned.Load(name); is {
				return FullEngine
			}
		}
	}
	return Engine()
}

var openSearchKey, openSearchTitle = regexp.MustCompile(`\bopensearch\b`), regexp.MustCompile(`\bOpenSearch\b`)

// ForEngine turns a config or a message that is written for OpenSearch into the one for [Engine].
// Problem codes and OPENSEARCH_URL stay as they are.
func ForEngine(text string) string {
	return openSearchTitle.ReplaceAllString(openSearchKey.ReplaceAllString(text, string(Engine())), Engine().Title())
}

// installElasticsearch gives the build that Elastic publishes for tests of plugins. It has the
// server and security, and none of the other modules.
func installElasticsearch(version string) (installation, error) {
	java, err := Install("openjdk", "21")
	if err != nil {
		return installation{}, err
	}
	dir, err := InstallZip("org.elasticsearch.distribution.integ-test-zip:elasticsearch:" + version)
	return installation{home: filepath.Join(dir, "elasticsearch-"+version), java: filepath.Join(java, "lib", "jvm")}, err
}

// front stands on an Elasticsearch's port to answer GET /, for which that build lacks the module.
// It passes all else on, and listens only while the server runs.
type front struct {
	server    *http.Server
	transport *http.Transport
}

func (s *OpenSearchServer) openFront() (*front, error) {
	quiet := log.New(io.Discard, "", 0)
	f := &front{transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, TLSClientConfig: anyAuthority}}
	behind := &url.URL{Scheme: "http", Host: loopback(s.ownPort)}
	if s.frontTLS != nil {
		behind.Scheme = "https"
	}
	f.server = &http.Server{ErrorLog: quiet, Handler: &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(behind) },
		ModifyResponse: s.answerRoot,
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Transport:      f.transport, ErrorLog: quiet, BufferPool: copyBuffers{},
	}}
	for _, host := range s.hosts {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(s.Port)))
		if err != nil {
			f.close()
			return nil, err
		}
		if s.frontTLS != nil {
			listener = tls.NewListener(listener, s.frontTLS)
		}
		go func() { _ = f.server.Serve(listener) }() // until close
	}
	return f, nil
}

func (f *front) close() {
	if f != nil {
		_ = f.server.Close()
		f.transport.CloseIdleConnections()
	}
}

// answerRoot replaces the refusal of GET / with the answer of a full build. A refusal of the credentials stands.
func (s *OpenSearchServer) answerRoot(reply *http.Response) error {
	lacksRoute := reply.StatusCode == http.StatusBadRequest || reply.StatusCode == http.StatusMethodNotAllowed
	if reply.Request.Method != http.MethodGet || reply.Request.URL.Path != "/" || !lacksRoute {
		return nil
	}
	var cluster struct {
		Name string `json:"cluster_name"`
		UUID string `json:"cluster_uuid"`
	}
	_ = s.Call(http.MethodGet, "/_cluster/state/version?master_timeout=1s", nil, &cluster) // fails until it has joined one
	body, err := json.Marshal(map[string]any{
		"cluster_name": cluster.Name, "cluster_uuid": cmp.Or(cluster.UUID, "_na_"), "tagline": "You Know, for Search",
		"version": map[string]any{"number": s.version, "build_flavor": "default"},
	})
	reply.Body.Close()
	reply.StatusCode, reply.Body, reply.ContentLength = http.StatusOK, io.NopCloser(bytes.NewReader(body)), int64(len(body))
	reply.Header = http.Header{"Content-Type": {"application/json"}, "X-Elastic-Product": {"Elasticsearch"}}
	return err
}

// copyBuffers keeps the front's garbage out of the benchmarks.
type copyBuffers struct{}

var spareBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (copyBuffers) Get() []byte       { return spareBuffers.Get().(*[32 << 10]byte)[:] }
func (copyBuffers) Put(buffer []byte) { spareBuffers.Put((*[32 << 10]byte)(buffer)) }
