package generations

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"waldex/sink/sinktest"
	"waldex/testenv"
)

// hold keeps back the bulk requests that have a text, until release.
func (g *gate) hold(t *testing.T, text string) (held <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}, 1000), make(chan struct{})
	g.on(func(r *http.Request) {
		if bytes.Contains(sinktest.BodyOf(r), []byte(text)) {
			arrived <- struct{}{}
			select {
			case <-released:
			case <-t.Context().Done():
			}
		}
	})
	return arrived, func() { close(released) }
}

func (s *shop) awaitText(id int, text string) {
	s.Helper()
	testenv.Eventually(s, func() error {
		if _, document, _ := s.search.Request("GET", fmt.Sprintf("/%s/_doc/%d", s.alias, id), nil); !contains(string(document), text) {
			return fmt.Errorf("no %s in %s", text, document)
		}
		return nil
	})
}

func TestWaitingWorkHoldsBackNoLaterChange(t *testing.T) {
	s := prepare(t, key("urgent: [prices]")...)
	s.db.Exec(t, `INSERT INTO products (id, seller_id, slug, title) SELECT i, 900, 'many-' || i, 'Many' FROM generate_series(1001, 2500) i`)
	gate := s.newGate()
	s.start(gate.URL)
	for i, work := range []string{
		// A large fan-out, an import, and a plain change, which only an urgent one may pass.
		`UPDATE sellers SET name = 'slow0' WHERE id = 900`,
		`INSERT INTO products (id, seller_id, slug, title) SELECT i, 901, 'import-' || i, 'slow1' FROM generate_series(3001, 8100) i`,
		`UPDATE products SET title = 'slow2' WHERE id = 100`,
	} {
		held, release := gate.hold(t, fmt.Sprint("slow", i))
		s.db.Exec(t, work)
		<-held
		if i < 2 {
			s.db.Exec(t, `UPDATE products SET title = $1 WHERE id = 2`, fmt.Sprint("live", i))
			s.awaitText(2, fmt.Sprint("live", i))
		}
		s.db.Exec(t, `UPDATE prices SET amount = $1 WHERE product_id = 1`, 7770+i)
		s.awaitText(1, fmt.Sprint(7770+i))
		release()
		s.nodes[0].Wait(t)
	}
	s.requireEqual(testenv.ShopQuery)
}
