package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/testenv"
)

// rawBulk is the baseline: waldex's own documents, sent ready-made to the bulk
// API, under the same mapping and build settings.
type rawBulk struct {
	search   *testenv.OpenSearchServer
	mappings json.RawMessage
	// settings are any besides those of a build.
	settings map[string]any
	// lines has each document's action and source.
	lines [][]byte
	// size and concurrency are the fastest that were tried.
	size, concurrency int
}

// baseline takes the documents from a first load, which also warms up OpenSearch.
func (b *bench) baseline() *rawBulk {
	if b.raw != nil {
		return b.raw
	}
	b.raw = b.newBaseline([]int{500, 2000, 5000}, []int{2, 4})
	return b.raw
}

// rawOfIndex takes the mapping and the documents of a first load.
func (b *bench) rawOfIndex() *rawBulk {
	var indexes map[string]struct{ Mappings json.RawMessage }
	check(b.search.Call(http.MethodGet, "/"+alias+"/_mapping", nil, &indexes))
	raw := &rawBulk{search: b.search, mappings: indexes[alias+"_v1"].Mappings}
	check(b.search.EachDocument(alias, func(hit testenv.Hit) error {
		line := fmt.Appendf(nil, `{"index":{"_id":%q,"version":%d,"version_type":"external"}}`+"\n%s\n", hit.ID, hit.Version, hit.Source)
		raw.lines = append(raw.lines, line)
		return nil
	}))
	return raw
}

func (b *bench) newBaseline(sizes, concurrencies []int) *rawBulk {
	node, _ := b.firstLoad(b.options())
	raw := b.rawOfIndex()
	b.finish(testenv.ShopQuery, node)

	best := patience
	for _, size := range sizes {
		for _, concurrency := range concurrencies {
			took, _ := raw.send(size, concurrency)
			if progress("  raw bulk, %d at a time of %d documents: %.1f s", concurrency, size, took.Seconds()); took < best {
				best, raw.size, raw.concurrency = took, size, concurrency
			}
		}
	}
	return raw
}

func (r *rawBulk) best() time.Duration {
	took, _ := r.send(r.size, r.concurrency)
	return took
}

// send fills a new index, and gives the time to the end of the final refresh, and each request's.
func (r *rawBulk) send(size, concurrency int) (took time.Duration, each []time.Duration) {
	defer r.drop()
	return r.fill(size, concurrency)
}

func (r *rawBulk) drop() { check(r.search.Call(http.MethodDelete, "/raw", nil, nil)) }

func (r *rawBulk) fill(size, concurrency int) (took time.Duration, each []time.Duration) {
	var bodies [][]byte
	for lines := range slices.Chunk(r.lines, size) {
		bodies = append(bodies, bytes.Join(lines, nil))
	}
	settings := map[string]any{"refresh_interval": -1, "number_of_replicas": 0}
	maps.Copy(settings, r.settings)
	check(r.search.Call(http.MethodPut, "/raw", map[string]any{"settings": settings, "mappings": r.mappings}, nil))
	each = make([]time.Duration, len(bodies))
	took = timed(func() {
		var requests errgroup.Group
		requests.SetLimit(concurrency)
		for i, body := range bodies {
			requests.Go(func() (err error) {
				each[i], err = sendRaw(r.search.OpenSearch, body)
				return err
			})
		}
		check(requests.Wait())
		check(r.search.Call(http.MethodPost, "/raw/_refresh", nil, nil))
	})
	return took, each
}

func sendRaw(search *testenv.OpenSearch, body []byte) (took time.Duration, err error) {
	var reply struct{ Errors bool }
	took = timed(func() { err = search.Call(http.MethodPost, "/raw/_bulk?filter_path=errors", body, &reply) })
	if reply.Errors {
		err = errors.New("the server refused a document of the baseline")
	}
	return took, err
}

// trickle rewrites random documents of the filled index, 100 a request, and gives each request's time.
func (r *rawBulk) trickle(through *testenv.OpenSearch, perSecond int, length time.Duration) []time.Duration {
	const size = 100
	var requests errgroup.Group
	each := make([]time.Duration, int(length.Seconds())*perSecond/size)
	paced(len(each), length, func(i int) {
		var body []byte
		for range size {
			line := r.lines[rand.IntN(len(r.lines))]
			body = append(body, bytes.Replace(line, []byte(`"external"`), []byte(`"external_gte"`), 1)...)
		}
		requests.Go(func() (err error) {
			each[i], err = sendRaw(through, body)
			return err
		})
	})
	check(requests.Wait())
	return each
}

// paced spreads so many calls evenly over a time, and makes up for those that are late.
func paced(calls int, length time.Duration, call func(i int)) {
	began := time.Now()
	for i := range calls {
		time.Sleep(time.Until(began.Add(length * time.Duration(i) / time.Duration(calls))))
		call(i)
	}
}
