package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"waldex/testenv"
)

const (
	ofRawBulk = "raw bulk"
	// Of 500, 2,000 and 5,000 of the shop's documents a request, at 2 and 4 requests at once, these are the fastest.
	rawSize, rawConcurrency = 5000, 4
)

// rawBulk is the baseline: waldex's own documents, sent ready-made to the bulk
// API, under the same mapping and build settings.
type rawBulk struct {
	baseline
	search   *testenv.OpenSearchServer
	mappings json.RawMessage
	// settings are any besides those of a build.
	settings map[string]any
	// file has each document's action and source, and starts has where each begins and the last ends.
	file   *os.File
	starts []int64

	size, concurrency int
}

// rawOfShop takes the documents from a first load, which also warms up OpenSearch. Scenarios share it.
func (b *bench) rawOfShop() *rawBulk {
	if b.raw == nil {
		node, _ := b.firstLoad(b.options())
		b.raw = b.rawOfIndex()
		b.close(node)
	}
	return b.raw
}

// rawOfIndex takes the mapping and the documents of a first load.
func (b *bench) rawOfIndex() *rawBulk {
	raw := &rawBulk{
		baseline: baseline{name: ofRawBulk}, search: b.search, mappings: b.mappings(alias), size: rawSize, concurrency: rawConcurrency,
		file: must(os.Create(filepath.Join(must(testenv.TempDir("raw")), "documents"))), starts: []int64{0},
	}
	check(os.Remove(raw.file.Name())) // the open file lasts as long as the baseline
	out := bufio.NewWriterSize(raw.file, 1<<20)
	check(b.search.EachDocument(alias, func(hit testenv.Hit) error {
		length, err := fmt.Fprintf(out, `{"index":{"_id":%q,"version":%d,"version_type":"external"}}`+"\n%s\n", hit.ID, hit.Version, hit.Source)
		raw.starts = append(raw.starts, raw.starts[raw.documents()]+int64(length))
		return err
	}))
	check(out.Flush())
	check(raw.file.Sync()) // and not during a measurement
	return raw
}

// mappings are those of the one index behind an alias.
func (b *bench) mappings(alias string) json.RawMessage {
	var indexes json.RawMessage
	check(b.search.Call(http.MethodGet, "/"+alias+"/_mapping", nil, &indexes))
	return json.RawMessage(gjson.GetBytes(indexes, "*.mappings").Raw)
}

func (r *rawBulk) documents() int { return len(r.starts) - 1 }

// read gives up to so many documents, as the body of a request.
func (r *rawBulk) read(first, count int) []byte {
	body := make([]byte, r.starts[min(first+count, r.documents())]-r.starts[first])
	must(r.file.ReadAt(body, r.starts[first]))
	return body
}

// takeTurn times one more run for the ratios.
func (r *rawBulk) takeTurn() {
	took, _ := r.send(r.size, r.concurrency)
	r.turns = append(r.turns, took)
	progress("  raw bulk: %.1f s", took.Seconds())
}

func (r *rawBulk) String() string {
	return fmt.Sprintf("%.0f documents/s of %d bytes at its fastest, %d at a time of %d",
		float64(r.documents())/r.fastest().Seconds(), r.starts[r.documents()]/int64(r.documents()), r.concurrency, r.size)
}

// send fills a new index, and gives the time to the end of the final refresh, and each request's.
func (r *rawBulk) send(size, concurrency int) (took time.Duration, each []time.Duration) {
	defer r.drop()
	return r.fill(size, concurrency)
}

func (r *rawBulk) create() {
	settings := map[string]any{"refresh_interval": -1, "number_of_replicas": 0}
	maps.Copy(settings, r.settings)
	check(r.search.Call(http.MethodPut, "/raw", map[string]any{"settings": settings, "mappings": r.mappings}, nil))
}

func (r *rawBulk) refresh() { check(r.search.Call(http.MethodPost, "/raw/_refresh", nil, nil)) }

func (r *rawBulk) drop() { check(r.search.Call(http.MethodDelete, "/raw", nil, nil)) }

func (r *rawBulk) fill(size, concurrency int) (took time.Duration, each []time.Duration) {
	r.create()
	each = make([]time.Duration, (r.documents()+size-1)/size)
	took = timed(func() {
		var requests errgroup.Group
		requests.SetLimit(concurrency)
		for i := range each {
			body := r.read(i*size, size)
			requests.Go(func() (err error) {
				each[i], err = sendRaw(r.search.OpenSearch, body)
				return err
			})
		}
		check(requests.Wait())
		r.refresh()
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
			line := r.read(rand.IntN(r.documents()), 1)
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
