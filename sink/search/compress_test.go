package search

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"waldex/sink/sinktest"
)

func TestGzipFollowsTheLink(t *testing.T) {
	var l link
	const size = linkSample / 2
	now := time.Now()
	sample := func(transit time.Duration) bool {
		l.learn(size, transit, time.Second, now)
		l.learn(size, transit, time.Second, now)
		return l.wantsGzip(size, now)
	}
	if sample(time.Second / 2) {
		t.Error("a link that is faster than OpenSearch got gzip")
	}
	if !sample(2*time.Second) || l.wantsGzip(compressAbove, now) {
		t.Error("on a slow link, large requests and no others should get gzip")
	}
	if now = now.Add(slowFor); sample(time.Second / 2) {
		t.Error("gzip went on after the link had become fast")
	}
	for _, reply := range []string{`{"took":5,"ingest_took":7,"errors":false,"items":[]}`, `{"errors":false,"took":5,"ingest_took":7,"items":[]}`} {
		if took, faultless, _ := readHead([]byte(reply)); took != 12*time.Millisecond || !faultless {
			t.Errorf("%s gave %s and %t", reply, took, faultless)
		}
	}
}

func TestASlowLinkGetsGzipUnlessAProxyRefusesIt(t *testing.T) {
	f := newIndex(t)
	var compressed atomic.Int32
	var refuses atomic.Bool
	// Whatever OpenSearch takes, the link takes twice that.
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("Content-Encoding") == "gzip" {
			if compressed.Add(1); refuses.Load() {
				sinktest.Answer(http.StatusBadRequest, "<html>Bad request</html>")(w, r, server)
				return
			}
		}
		start, whole := time.Now(), httptest.NewRecorder()
		server.ServeHTTP(whole, r)
		time.Sleep(2 * time.Since(start))
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes())
	})
	const count, size = 200, linkSample / 100
	f.send(10, sinktest.Padded(count, size, 10)...)
	compressed.Store(0)
	if f.send(20, sinktest.Padded(count, size, 20)...); compressed.Load() == 0 {
		t.Error("no request was compressed")
	}
	f.wantPadded(count, 20)

	refuses.Store(true)
	f.send(30, sinktest.Padded(count, size, 30)...)
	f.wantPadded(count, 30)
	compressed.Store(0)
	if f.send(40, sinktest.Padded(count, size, 40)...); compressed.Load() > 0 {
		t.Errorf("%d more requests were compressed after the refusal", compressed.Load())
	}
}
