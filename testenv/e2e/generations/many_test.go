package generations

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"waldex/testenv"
)

// requestLog has the requests that a gateway has passed on.
type requestLog struct {
	mutex sync.Mutex
	lines []string
}

func (l *requestLog) pass(w http.ResponseWriter, r *http.Request, server http.Handler) {
	l.mutex.Lock()
	l.lines = append(l.lines, r.Method+" "+r.URL.Path)
	l.mutex.Unlock()
	server.ServeHTTP(w, r)
}

func (l *requestLog) since(n int) []string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.lines[n:])
}

func TestRequestsFollowTheChangeAndNotTheNumberOfIndexes(t *testing.T) {
	t.Parallel()
	const indexes = 8
	db, search := testenv.Database(t), testenv.SharedOpenSearch(t)
	testenv.Must(t, db.LoadSmallTables(indexes))
	prefix, gateway, log := search.IndexName(t, "many"), testenv.NewGateway(t, search.URL, nil), &requestLog{}
	gateway.Follow(log.pass)
	node := testenv.RunNode(t, testenv.NodeOptions{
		Config: testenv.SmallIndexesConfig(prefix, indexes), Env: testenv.Connections(db, &testenv.OpenSearch{URL: gateway.URL}),
	})
	node.Wait(t)

	name := regexp.MustCompile(regexp.QuoteMeta(prefix) + `-\d+`)
	named := func(request string) []string {
		return slices.Compact(slices.Sorted(slices.Values(name.FindAllString(request, -1))))
	}
	// The last requests of the start may fall into the first try.
	testenv.Eventually(t, func() error {
		start := len(log.since(0))
		db.Exec(t, "UPDATE t1 SET amount = amount + 1")
		node.Wait(t)
		search.RequireEqual(t, prefix+"-1", db, testenv.SmallIndexQuery(1))
		// All that polls has a turn between two looks at the shards.
		testenv.Eventually(t, func() error {
			if looks := strings.Count(strings.Join(log.since(start), "\n"), "/_stats"); looks < 2 {
				return fmt.Errorf("%d looks at the shards", looks)
			}
			return nil
		})
		for _, request := range log.since(start) {
			if names := named(request); len(names) == 1 && names[0] != prefix+"-1" {
				return fmt.Errorf("an index that has not changed has a request of its own: %s", request)
			}
		}
		return nil
	})

	// A wait still answers for the indexes that it had nothing to write to.
	search.Do(t, http.MethodDelete, fmt.Sprintf("/%s-2_v1/_alias/%[1]s-2", prefix), nil)
	db.Exec(t, "DELETE FROM t3 WHERE id = 1; ALTER TABLE t4 ALTER amount TYPE bigint USING 7")
	node.Wait(t)
	for i := 1; i <= indexes; i++ {
		search.RequireEqual(t, fmt.Sprint(prefix, "-", i), db, testenv.SmallIndexQuery(i))
	}
}
