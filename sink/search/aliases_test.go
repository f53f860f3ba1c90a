package search

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestALateMoveLeavesTheAliasOnOneIndex(t *testing.T) {
	f := newIndex(t)
	testenv.Must(t, f.point())
	next := func() {
		f.gen.Number++
		f.gen.Stamp.Nonce += "1"
		f.create()
	}
	next()
	held := make(chan func(), 1)
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path != "/_aliases" {
			server.ServeHTTP(w, r)
			return
		}
		late := httptest.NewRequest(r.Method, r.URL.Path, bytes.NewReader(sinktest.BodyOf(r)))
		late.Header = r.Header.Clone()
		held <- func() { server.ServeHTTP(httptest.NewRecorder(), late) }
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	if f.point() == nil {
		t.Fatal("the move was not held up")
	}
	f.gateway.Follow(nil)
	next()
	testenv.Must(t, f.point())
	(<-held)()

	holders, err := f.cluster.describe(t.Context(), f.gen.Alias)
	if err != nil || len(holders) != 1 || holders[f.gen.Name()] == nil {
		t.Errorf("the alias is on %d indexes (%v), want %s alone", len(holders), err, f.gen.Name())
	}
}
