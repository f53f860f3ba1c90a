package search

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestEachItemIsJudged(t *testing.T) {
	f := newIndex(t)
	// Each of these is refused once, and is then not passed on.
	refusals := map[string]string{
		"busy":    `"status":429,"error":{"type":"rejected_execution_exception","reason":"the queue is full"}`,
		"crowded": `"status":429,"error":{"type":"es_rejected_execution_exception","reason":"the queue is full"}`,
		"breaker": `"status":429,"error":{"type":"circuit_breaking_exception","reason":"too much data"}`,
		"moving":  `"status":503,"error":{"type":"unavailable_shards_exception","reason":"primary shard is not active"}`,
		"closing": `"status":500,"error":{"type":"node_closed_exception","reason":"node closed"}`,
	}
	var mutex sync.Mutex
	sent := map[string]int{}
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		mutex.Lock()
		defer mutex.Unlock()
		var items []string
		for lines := bytes.SplitAfter(sinktest.BodyOf(r), []byte("\n")); len(lines) > 2; lines = lines[2:] {
			var action struct {
				Index struct {
					ID string `json:"_id"`
				}
			}
			_ = json.Unmarshal(lines[0], &action)
			id := action.Index.ID
			if sent[id]++; sent[id] == 1 && refusals[id] != "" {
				items = append(items, `{"index":{"_index":"`+f.gen.Name()+`",`+refusals[id]+`}}`)
				continue
			}
			var reply struct{ Items []json.RawMessage }
			_ = f.search.Call(http.MethodPost, r.URL.RequestURI(), bytes.Join(lines[:2], nil), &reply)
			items = append(items, string(reply.Items[0]))
		}
		_, _ = io.WriteString(w, `{"errors":true,"items":[`+strings.Join(items, ",")+`]}`)
	})
	misfit := model.Document{Action: model.Write, ID: "misfit", Body: []byte(`{"n":"x"}`)}
	rejects, err := f.try(10, sinktest.Write("busy", 1), sinktest.Write("good", 1), sinktest.Write("moving", 1), misfit, sinktest.Write("breaker", 1), sinktest.Write("closing", 1), sinktest.Write("crowded", 1))
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"misfit": "parsing_exception"})
	f.want("busy=1", "good=1", "moving=1", "breaker=1", "closing=1", "crowded=1")
	mutex.Lock()
	defer mutex.Unlock()
	for id, count := range sent {
		if retried := refusals[id] != ""; retried && count != 2 || !retried && count != 1 {
			t.Errorf("%s was sent %d times", id, count)
		}
	}
}

func TestNothingIsLostToAProxy(t *testing.T) {
	f := newIndex(t)
	version := model.Version(0)
	// Only the last fault lets a request through, so a false success would leave documents out.
	for name, fault := range map[string]testenv.Rule{
		"error page":       sinktest.Answer(http.StatusBadGateway, "<html>Bad gateway</html>"),
		"login page":       sinktest.Answer(http.StatusOK, "<html>Sign in</html>"),
		"empty reply":      sinktest.Answer(http.StatusOK, ""),
		"another API":      sinktest.Answer(http.StatusOK, `{"errors":false}`),
		"too few items":    sinktest.Answer(http.StatusOK, `{"errors":false,"items":[{"index":{"_index":"`+f.gen.Name()+`","status":201}}]}`),
		"no such route":    sinktest.Answer(http.StatusNotFound, "404 page not found"),
		"refuses all":      sinktest.Answer(http.StatusBadRequest, "<html>Bad request</html>"),
		"all is too large": sinktest.Answer(http.StatusRequestEntityTooLarge, ""),
		"hangs up":         testenv.HangUp,
		"reply cut short": func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			whole := httptest.NewRecorder()
			server.ServeHTTP(whole, r)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := f.in(t)
			version++
			f.gateway.Follow(sinktest.Times(2, fault))
			f.send(version, sinktest.Padded(4, 10, version)...)
			f.wantPadded(4, version)
		})
	}

	t.Run("hangs", func(t *testing.T) {
		f := f.in(t)
		f.cluster = connect(t, Config{URLs: []string{f.gateway.URL}})
		f.cluster.timeout = 2 * time.Second
		f.gateway.Follow(sinktest.Times(1, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			sinktest.BodyOf(r)
			<-r.Context().Done()
		}))
		f.send(50, sinktest.Padded(4, 10, 50)...)
		f.wantPadded(4, 50)
	})

	version = 100
	for code, fault := range map[string]testenv.Rule{
		"opensearch_credentials": sinktest.Answer(http.StatusUnauthorized, "Unauthorized"),
		"opensearch_forbidden":   sinktest.Answer(http.StatusForbidden, `{"message":"The security token included in the request is expired"}`),
		"opensearch_redirect":    sinktest.Answer(http.StatusFound, ""),
		"opensearch_unreachable": testenv.HangUp,
	} {
		t.Run(code, func(t *testing.T) {
			f := f.in(t)
			version++
			f.gateway.Follow(fault)
			f.sendThrough(code, func() { f.gateway.Follow(nil) }, version, sinktest.Padded(4, 10, version)...)
			f.wantPadded(4, version)
		})
	}
}

func TestARefusedRequestIsSplit(t *testing.T) {
	f := newIndex(t)
	f.gateway.Follow(sinktest.Limit(40 << 10))
	huge := sinktest.Padded(1, 50<<10, 10)[0]
	huge.ID = "huge"
	rejects, err := f.try(10, append(sinktest.Padded(200, 1000, 10), huge)...)
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"huge": "http.max_content_length"})
	f.wantPadded(200, 10)

	var refused atomic.Int32
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.ContentLength > 40<<10 {
			refused.Add(1)
		}
		sinktest.Limit(40<<10)(w, r, server)
	})
	if f.send(20, sinktest.Padded(200, 1000, 20)...); refused.Load() > 0 {
		t.Errorf("%d later requests were too large again", refused.Load())
	}

	// A web application firewall takes offence at one document.
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if bytes.Contains(sinktest.BodyOf(r), []byte("offence")) {
			sinktest.Answer(http.StatusBadRequest, "<html>Blocked</html>")(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	rejects, err = f.try(30, append([]model.Document{sinktest.Write("offence", 1)}, sinktest.Padded(200, 10, 30)...)...)
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"offence": "400"})
	f.wantPadded(200, 30)
}
