package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"waldex/testenv"
)

// shopJoin gives the documents of the view expected_products for a sixth of its CPU. With joinSettings it merges the
// tables along their keys, so that rows flow from the start, and makes the JSON of each seller and category once.
const shopJoin = `
SELECT id::text, row_to_json(document) FROM (
	SELECT p.id, slug, title, description, status, created_at, seller.doc AS seller, category.doc AS category,
		coalesce(r.list, '{}') AS prices, coalesce(k.list, '{}') AS stock, coalesce(t.list, '{}') AS tags
	FROM products p
	LEFT JOIN (SELECT product_id, array_agg(one ORDER BY prices.region) AS list
		FROM prices, LATERAL (SELECT region, amount) one GROUP BY 1) r ON r.product_id = p.id
	LEFT JOIN (SELECT product_id, array_agg(one ORDER BY stock.warehouse) AS list
		FROM stock, LATERAL (SELECT warehouse, quantity) one GROUP BY 1) k ON k.product_id = p.id
	LEFT JOIN (SELECT product_id, array_agg(name ORDER BY tag_id) AS list
		FROM product_tags JOIN tags ON id = tag_id GROUP BY 1) t ON t.product_id = p.id
	LEFT JOIN LATERAL (SELECT json_build_object('id', id, 'name', name, 'rating', rating) AS doc
		FROM sellers WHERE id = seller_id OFFSET 0) seller ON true
	LEFT JOIN LATERAL (SELECT json_build_object('id', id, 'name', name, 'parent',
			(SELECT json_build_object('id', id, 'name', name) FROM categories WHERE id = c.parent_id)) AS doc
		FROM categories c WHERE id = category_id OFFSET 0) category ON true
) document`

// One process does it all, so that its CPU is the whole cost.
const joinSettings = `SET enable_sort = off; SET enable_hashjoin = off; SET enable_hashagg = off; SET max_parallel_workers_per_gather = 0`

// streamJoin visits the rows of shopJoin, whose bytes last only for the call, and gives what Postgres used for it.
func (b *bench) streamJoin(visit func(id, document []byte) error) testenv.Usage {
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, b.db.URL))
	defer conn.Close(ctx)
	must(conn.Exec(ctx, joinSettings))
	rows := conn.PgConn().ExecParams(ctx, shopJoin, nil, nil, nil, nil)
	for rows.NextRow() {
		check(visit(rows.Values()[0], rows.Values()[1]))
	}
	must(rows.Close())
	return must(b.postgres.SessionUsage(conn.PgConn().PID()))
}

// plainLoad is what one would write in place of a tool: one join, streamed into the bulk API under raw bulk's mapping
// and settings. The CPU that it records is Postgres's.
func (b *bench) plainLoad(into *costs) {
	raw := b.raw
	var usage testenv.Usage
	took := timed(func() {
		raw.create()
		var requests errgroup.Group
		requests.SetLimit(raw.concurrency)
		var body []byte
		send := func() {
			full := body
			body = make([]byte, 0, len(full)+len(full)/8)
			requests.Go(func() error {
				_, err := sendRaw(b.search.OpenSearch, full)
				return err
			})
		}
		documents := 0
		usage = b.streamJoin(func(id, document []byte) error {
			body = append(append(append(body, `{"index":{"_id":"`...), id...), "\"}}\n"...) // the ids are numbers
			body = append(append(body, document...), '\n')
			if documents++; documents%raw.size == 0 {
				send()
			}
			return nil
		})
		if len(body) > 0 {
			send()
		}
		check(requests.Wait())
		raw.refresh()
	})
	b.requireCount("raw")
	raw.drop()
	into.add(took, usage, 0)
	progress("  plain loader: %.1f s, and %.1f CPU s in Postgres", took.Seconds(), usage.CPU.Seconds())
}

func (b *bench) requireCount(index string) {
	var found struct{ Count int }
	if check(b.search.Call(http.MethodGet, "/"+index+"/_count", nil, &found)); found.Count != b.products {
		check(fmt.Errorf("%s has %d documents for %d products", index, found.Count, b.products))
	}
}

// joined is what the index should hold, and the CPU that Postgres took to say so.
func (b *bench) joined() (want testenv.Fingerprint, cpu time.Duration) {
	cpu = b.streamJoin(func(id, document []byte) error { return want.Add(string(id), document) }).CPU
	return want, cpu
}

func (b *bench) indexed() (got testenv.Fingerprint) {
	check(b.search.EachDocument(alias, func(hit testenv.Hit) error { return got.Add(hit.ID, hit.Source) }))
	return got
}

func (b *bench) requireEqual(got, want testenv.Fingerprint) {
	if got != want {
		check(b.search.Compare(alias, b.db, testenv.ShopQuery)) // which says how they differ
		check(errors.New("the index differed from the join, but now equals the view"))
	}
}

// compare holds the index against a query. The shop's own is slow, so shopJoin stands in for it.
func (b *bench) compare(query string) {
	if query != testenv.ShopQuery {
		check(b.search.Compare(alias, b.db, query))
		return
	}
	var got, want testenv.Fingerprint
	atOnce(func() { got = b.indexed() }, func() { want, _ = b.joined() })
	b.requireEqual(got, want)
}

// atOnce fails if any of them does.
func atOnce(jobs ...func()) {
	var group errgroup.Group
	for _, job := range jobs {
		group.Go(func() error { return attempt(job) })
	}
	check(group.Wait())
}
