//go:build soak

package generations

import (
	"bytes"
	"net/http"
	"strings"
	"sync"
	"testing"

	"waldex/sink/sinktest"
	"waldex/testenv"
)

func TestALargeBuildIsRefreshedAheadOfItsEnd(t *testing.T) {
	s := prepare(t)
	s.addProducts(40_000 - products)
	gate, refreshed := s.newGate(), make(chan struct{})
	sawRefresh := sync.OnceFunc(func() { close(refreshed) })
	gate.on(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/_refresh") {
			sawRefresh()
		} else if bytes.Contains(sinktest.BodyOf(r), []byte(`"added-40000"`)) {
			select {
			case <-refreshed:
			case <-t.Context().Done():
			}
		}
	})
	s.start(gate.URL).requireEqual(testenv.ShopQuery)
}
