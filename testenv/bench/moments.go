package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// moments compares an idle node that waits for a thousand scheduled posts with one that waits for many more.
func (b *bench) moments() {
	const few, window = 1000, 15 * time.Second
	var base costs
	for _, posts := range []int{few, 10 * b.products} {
		b.exec(fmt.Sprintf(`DROP TABLE IF EXISTS posts;
			CREATE TABLE posts (id int PRIMARY KEY, published_at timestamptz NOT NULL);
			INSERT INTO posts SELECT i, now() + interval '1 day' * (1 + 365 * random()) FROM generate_series(1, %d) i`, posts))
		b.tidy()
		node, _ := b.firstLoad(b.postOptions("  " + alias + ": {table: posts, columns: [id], where: published_at <= now()}\n"))
		time.Sleep(window) // for the load's compactions to end
		var idle costs
		var delays []time.Duration
		for range b.runs {
			idle.work(node, func() { time.Sleep(window) })
		}
		for run := range b.runs {
			delays = append(delays, b.delayOfMoment(run+1))
		}
		b.finish(`SELECT id::text, jsonb_build_object('id', id) FROM posts WHERE published_at <= now()`, node)
		b.within(fmt.Sprintf("from one of %d moments to its document", posts), median(delays), 5*time.Second)
		if posts == few {
			base = idle
			continue
		}
		share := func(c costs) float64 { return 100 * median(c.cpu).Seconds() / window.Seconds() }
		b.atMost(fmt.Sprintf("idle CPU with %d moments ahead, of that with %d", posts, few), share(idle)/share(base), 1.5,
			"%.2f%% of a core and %.0f MB on disk, against %.2f%% and %.0f MB",
			share(idle), float64(median(idle.disk))/megabyte, share(base), float64(median(base.disk))/megabyte)
	}
}

// delayOfMoment schedules a post, and gives the time from its moment until OpenSearch has it.
func (b *bench) delayOfMoment(id int) time.Duration {
	var moment time.Time
	check(b.conn.QueryRow(context.Background(),
		`UPDATE posts SET published_at = now() + interval '2 seconds' WHERE id = $1 RETURNING published_at`, id).Scan(&moment))
	for ; time.Since(moment) < time.Minute; time.Sleep(5 * time.Millisecond) {
		var reply struct{ Docs []struct{ Found bool } }
		check(b.search.Call(http.MethodPost, "/"+alias+"/_mget", fmt.Sprintf(`{"ids": ["%d"]}`, id), &reply))
		if reply.Docs[0].Found {
			return time.Since(moment)
		}
	}
	check(errors.New("a scheduled post never reached the index"))
	return 0
}
