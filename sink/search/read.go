package search

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

// hit is a document in the reply to a search or an _mget. Neither may be asked
// with filter_path, which prints the numbers of _source anew and loses digits.
type hit struct {
	sink.Address
	Index   string          `json:"_index"`
	Version model.Version   `json:"_version"`
	Source  json.RawMessage `json:"_source"`
	Error   *exception      `json:"error"`
}

func (h hit) copy() sink.Copy {
	c := sink.Copy{Address: h.Address, Index: h.Index, Version: h.Version}
	if h.Version == 0 {
		return c
	}
	var stamp struct {
		IndexedAt time.Time `json:"indexed_at"`
		Deleted   bool
	}
	// As appendSource wrote it, _waldex comes last and the rest need not be parsed.
	const label = `,"_waldex":`
	if at := bytes.LastIndex(h.Source, []byte(label)); at > 0 && json.Unmarshal(h.Source[at+len(label):len(h.Source)-1], &stamp) == nil {
		c.Body = append(h.Source[:at], '}')
	} else {
		fields := map[string]json.RawMessage{}
		_ = json.Unmarshal(h.Source, &fields)         // A document without _source has no fields.
		_ = json.Unmarshal(fields["_waldex"], &stamp) // Another writer may have left anything there.
		delete(fields, "_waldex")
		c.Body, _ = json.Marshal(fields)
	}
	if c.IndexedAt = stamp.IndexedAt; stamp.Deleted {
		c.Body = nil
	}
	return c
}

// inHalves asks again for each half of a list whose reply was too long to be read.
func inHalves(from, to int, ask func(from, to int) error) error {
	if from == to {
		return nil
	}
	err := ask(from, to)
	if half := (from + to) / 2; errors.Is(err, errGarbled) && half > from {
		if err = inHalves(from, half, ask); err == nil {
			err = inHalves(half, to, ask)
		}
	}
	return err
}

// Get visits what lies at each address at this moment, refreshed or not. On a
// shard that two routings share, that may be a copy under the other.
func (c *Cluster) Get(ctx context.Context, gen sink.Generation, addresses []sink.Address, visit func(i int, found sink.Copy)) (err error) {
	defer public(&err, "read documents of "+gen.Name())
	return inHalves(0, len(addresses), func(from, to int) error {
		type wanted struct {
			ID      model.DocumentID `json:"_id"`
			Routing string           `json:"routing,omitempty"`
		}
		docs := make([]wanted, 0, to-from)
		for _, address := range addresses[from:to] {
			docs = append(docs, wanted(address))
		}
		var reply struct{ Docs []hit }
		if err := c.ask(ctx, http.MethodPost, pathOf(gen.Name())+"/_mget", object{"docs": docs}, &reply); err != nil {
			return err
		} else if len(reply.Docs) != len(docs) {
			return errGarbled
		}
		for i, doc := range reply.Docs {
			if doc.Error != nil {
				return &refusal{engine: c.engine, status: http.StatusServiceUnavailable, exception: *doc.Error}
			}
			visit(from+i, doc.copy())
		}
		return nil
	})
}

// Find visits the documents that a search of any index or alias finds for at most
// 2,000 ids, under whatever routing. Unless bodies is set, each Body is empty.
func (c *Cluster) Find(ctx context.Context, name string, ids []model.DocumentID, bodies bool, visit func(sink.Copy)) (err error) {
	defer public(&err, "search index "+name)
	return inHalves(0, len(ids), func(from, to int) error {
		const spareHits = 100
		var reply struct {
			Shards shardCount `json:"_shards"`
			Hits   struct{ Hits []hit }
		}
		err := c.ask(ctx, http.MethodPost, pathOf(name)+"/_search?allow_partial_search_results=false", object{
			"size": 2*(to-from) + spareHits, "sort": "_doc", "version": true, "_source": bodies, "track_total_hits": false,
			"query": object{"bool": object{"filter": []any{object{"ids": object{"values": ids[from:to]}}, searchAlias("").Filter}}},
		}, &reply)
		if err != nil {
			return err
		}
		for _, hit := range reply.Hits.Hits {
			visit(hit.copy())
		}
		return reply.Shards.whole()
	})
}

// listFor is how long the visit of one page of EachAddress may take.
const listFor = "30m"

var errEnough = errors.New("no more pages are wanted")

// EachAddress visits, a page at a time, where the searchable documents of any
// index or alias lie: all of those among the routings, or so many that are picked at random.
func (c *Cluster) EachAddress(ctx context.Context, name string, among sink.Routings, sample int, visit func([]sink.Address) error) (err error) {
	search := object{"size": 2 * scrollPage, "sort": "_doc", "_source": false, "query": searchAlias(among.Only).Filter}
	if len(among.Not) > 0 {
		search["query"] = object{"bool": object{"filter": search["query"], "must_not": object{"terms": object{"_routing": among.Not}}}}
	}
	if sample > 0 {
		random := object{"query": search["query"], "boost_mode": "replace", "random_score": object{"seed": rand.Int32(), "field": "_seq_no"}}
		search = object{"size": min(sample, 2*scrollPage), "_source": false, "query": object{"function_score": random}}
	}
	var stopped error
	listed := 0
	err = c.scroll(ctx, name, search, listFor, func(page []address) error {
		var addresses []sink.Address
		for _, hit := range page {
			if listed++; sample == 0 || listed <= sample {
				addresses = append(addresses, sink.Address{ID: hit.ID, Routing: hit.Routing})
			}
		}
		if stopped = visit(addresses); stopped != nil || sample > 0 && listed >= sample {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return stopped
	}
	public(&err, "list the documents of "+name)
	return err
}
