package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

const (
	scrollPage = 1000
	scrollFor  = "2m"
)

func (s shardCount) whole() error {
	if s.Successful < s.Total {
		return fmt.Errorf("%d of %d shards answered", s.Successful, s.Total)
	}
	return nil
}

// Count counts the searchable documents of a tenant, or of all for "", that match
// a query, which may be nil.
func (c *Cluster) Count(ctx context.Context, gen sink.Generation, tenant string, query json.RawMessage) (count int64, err error) {
	defer public(&err, "search index "+gen.Name())
	clauses := []any{searchAlias(tenant).Filter}
	if query != nil {
		clauses = append(clauses, query)
	}
	// Under segment replication, a refresh does not reach the replicas at once.
	var reply struct {
		Count  int64
		Shards shardCount `json:"_shards"`
	}
	err = c.ask(ctx, http.MethodPost, pathOf(gen.Name())+"/_count"+c.engine.onPrimary(""), object{"query": object{"bool": object{"filter": clauses}}}, &reply)
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusBadRequest && query != nil {
		return 0, &model.Problem{Code: sink.QueryRefused, Message: c.engine.Title() + " refuses it: " + r.reasons(), Fix: "Correct the query."}
	} else if err != nil {
		return 0, err
	}
	return reply.Count, reply.Shards.whole()
}

// EachWritten visits the address of each that is selected.
func (c *Cluster) EachWritten(ctx context.Context, gen sink.Generation, w sink.Written, visit func(id model.DocumentID, routing string) error) (err error) {
	defer public(&err, "search index "+gen.Name())
	if err := c.refresh(ctx, gen); err != nil {
		return err
	}
	clauses := []object{{"range": object{"_waldex.source_version": object{"gte": w.Version, "lte": w.UpTo}}}}
	if !w.Time.IsZero() {
		clauses = append(clauses, object{"range": object{"_waldex.indexed_at": object{"gte": w.Time.UnixMilli(), "format": "epoch_millis"}}})
	}
	return c.eachAddress(ctx, gen, clauses, func(page []address) error {
		for _, hit := range page {
			if err := visit(hit.ID, hit.Routing); err != nil {
				return err
			}
		}
		return nil
	})
}

// address is a hit without its source.
type address struct {
	ID      model.DocumentID `json:"_id"`
	Routing string           `json:"_routing"`
	Version model.Version    `json:"_version"`
}

// eachAddress visits, in pages, all that match every clause.
func (c *Cluster) eachAddress(ctx context.Context, gen sink.Generation, clauses []object, visit func([]address) error) error {
	search := object{"size": scrollPage, "sort": "_doc", "version": true, "_source": false, "query": object{"bool": object{"filter": clauses}}}
	return c.scroll(ctx, gen.Name(), search, scrollFor, visit)
}

// scroll visits the pages of a search, each of which may take as long as keptFor.
func (c *Cluster) scroll(ctx context.Context, name string, search object, keptFor string, visit func([]address) error) error {
	const only = "filter_path=_scroll_id,_shards,hits.hits._id,hits.hits._routing,hits.hits._version"
	path := pathOf(name) + "/_search" + c.engine.onPrimary("scroll="+keptFor+"&"+only)
	var scroll string
	defer func() {
		if scroll != "" {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = c.ask(ctx, http.MethodDelete, "/_search/scroll", object{"scroll_id": scroll}, nil) // or it expires
		}
	}()
	for {
		var page struct {
			Scroll string     `json:"_scroll_id"`
			Shards shardCount `json:"_shards"`
			Hits   struct{ Hits []address }
		}
		// A page that is asked for twice is lost, since the server has moved on.
		if err := c.exchange(ctx, call{method: http.MethodPost, path: path, once: scroll != ""}, search, &page); err != nil {
			return err
		}
		scroll = page.Scroll
		if err := page.Shards.whole(); err != nil || len(page.Hits.Hits) == 0 {
			return err
		}
		if err := visit(page.Hits.Hits); err != nil {
			return err
		}
		path, search = "/_search/scroll?"+only, object{"scroll": keptFor, "scroll_id": scroll}
	}
}
