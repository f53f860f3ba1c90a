package search

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"waldex/internal/model"
	"waldex/sink/sinktest"
)

func TestADryRunOutlastsABusyClusterManager(t *testing.T) {
	f := newIndex(t)
	var timedOut atomic.Bool
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/_mapping") && !timedOut.Swap(true) {
			sinktest.Answer(http.StatusServiceUnavailable, `{"error": {"type": "process_cluster_event_timeout_exception"}}`)(w, r, server)
			return
		}
		server.ServeHTTP(w, r)
	})
	index := *f.gen.Plan
	index.Name = f.gen.Alias
	misfits, err := f.cluster.Try(t.Context(), &index, &f.gen, []model.Document{{ID: "1", Body: []byte(`{"n": 1}`)}})
	if err != nil || misfits != nil || !timedOut.Load() {
		t.Errorf("got %v and %v; timed out: %v", misfits, err, timedOut.Load())
	}
}
