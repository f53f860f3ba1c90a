package search

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"waldex/internal/model"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

// operations counts those that the index's one shard has given a sequence number, and so sent to its replicas.
func (f *fixture) operations() int64 {
	f.Helper()
	indexes, err := f.cluster.Shards(f.Context(), []string{f.gen.Name()})
	testenv.Must(f, err)
	return indexes[f.gen.Name()][0].Last + 1
}

func TestAWriteOfUnknownOutcomeIsMadeAgain(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine model.Engine) {
		f, log := newFixtureOn(t, engine), &terms{}
		f.gen.Fence, f.gen.Plan.HardDeletes = log.next(), true
		f.gen.Plan.Settings = json.RawMessage(`{"number_of_shards":1}`)
		f.create()
		docs := []model.Document{sinktest.Write("a", 1), sinktest.Remove("b"), sinktest.Write("newer", 1)}
		wantOperations := func(when string, version model.Version, want int64) {
			t.Helper()
			before := f.operations()
			batch := f.cluster.NewBatch(f.Context(), f.gen, model.Bulk, version)
			_, err := sinktest.Flush(batch, docs)
			testenv.Must(t, err)
			if got := f.operations() - before; got != want || !slices.Contains(batch.Conflicts(), "newer") {
				t.Errorf("%s: %d operations, want %d; conflicts %q", when, got, want, batch.Conflicts())
			}
			f.want("a=1", "newer=9")
		}
		f.send(90, sinktest.Write("newer", 9))
		wantOperations("at first", 10, 2)
		wantOperations("after an acknowledgement", 10, 0)

		var lost atomic.Bool
		f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Query().Has("require_alias") && !lost.Swap(true) {
				server.ServeHTTP(httptest.NewRecorder(), r)
				testenv.HangUp(w, r, server)
			}
			server.ServeHTTP(w, r)
		})
		wantOperations("after a lost reply", 20, 4)
		f.gen.Fence = log.next()
		wantOperations("under a new leader", 20, 2)

		docs = docs[1:]
		f.gen.Fence = nil
		f.gen.Number++
		f.create()
		f.send(90, sinktest.Write("newer", 9), sinktest.Write("a", 1))
		lost.Store(false)
		wantOperations("without a fence", 20, 2)
	})
}
