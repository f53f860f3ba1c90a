package main

import (
	"fmt"
	"time"

	"waldex/testenv"
)

const (
	visitsSchema = `
		DROP TABLE IF EXISTS pages, visits, tomorrow, newest;
		CREATE TABLE pages AS SELECT generate_series(0, %[1]d / 10) AS id;
		ALTER TABLE pages ADD PRIMARY KEY (id);
		CREATE TABLE visits (id int, day int, page int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
		CREATE INDEX ON visits (page);
		CREATE TABLE history PARTITION OF visits FOR VALUES FROM (MINVALUE) TO (0);
		INSERT INTO visits SELECT n, -1 - n %% 300, n / 10 FROM generate_series(1, %[1]d) n`
	// oneDay is the same at every size of the table.
	oneDay = `
		CREATE TABLE newest (LIKE visits INCLUDING ALL);
		INSERT INTO newest SELECT -n, 0, n / 10 FROM generate_series(0, 1999) n`
	visitsConfig = `
source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  ` + alias + `:
    table: pages
    query: SELECT id, (SELECT count(*) FROM visits WHERE page = p.id) AS visits FROM pages p WHERE id = ANY($1)
    watch: {visits: {join: {id: page}}}
`
	visitsQuery = "SELECT p.id::text, jsonb_build_object('id', p.id, 'visits', count(page)) FROM pages p LEFT JOIN visits ON page = p.id GROUP BY p.id"
)

// partitionSteps leave the table as they found it.
var partitionSteps = []struct{ what, sql string }{
	{"an empty partition is made", "CREATE TABLE tomorrow PARTITION OF visits FOR VALUES FROM (1) TO (2)"},
	{"an empty partition is dropped", "DROP TABLE tomorrow"},
	{"2,000 rows are attached", "ALTER TABLE visits ATTACH PARTITION newest FOR VALUES FROM (0) TO (1)"},
	{"2,000 rows are rewritten", "VACUUM FULL newest"},
	{"2,000 rows are detached", "ALTER TABLE visits DETACH PARTITION newest CONCURRENTLY"},
	{"2,000 rows are attached again", "ALTER TABLE visits ATTACH PARTITION newest FOR VALUES FROM (0) TO (1)"},
	{"2,000 rows are dropped", "DROP TABLE newest"},
}

// partitionCost is what one step took in each run, and the most that it read and built.
type partitionCost struct {
	costs
	rows, documents float64
}

// partitions compares the same changes of partitions in a table, and in one ten times as large.
func (b *bench) partitions() {
	n := 3 * b.products
	small, large := b.partitionCosts(n/10), b.partitionCosts(n)
	for i, step := range partitionSteps {
		few, many := small[i], large[i]
		b.atMost(fmt.Sprintf("%d rows against %d: %s", n, n/10, step.what), many.took().Seconds()/few.took().Seconds(), 2,
			"%v, %.0f rows read and %.0f documents, against %v, %.0f and %.0f",
			many.took().Round(time.Millisecond), many.rows, many.documents, few.took().Round(time.Millisecond), few.rows, few.documents)
	}
}

func (b *bench) partitionCosts(rows int) []partitionCost {
	b.exec(fmt.Sprintf(visitsSchema, rows))
	b.tidy()
	node, _ := b.firstLoad(testenv.NodeOptions{Config: visitsConfig, Env: testenv.Connections(b.db, b.search.OpenSearch)})
	all := make([]partitionCost, len(partitionSteps))
	for range b.runs {
		b.exec(oneDay)
		for i, step := range partitionSteps {
			rowsBefore, documentsBefore, err := node.Work()
			check(err)
			cost := &all[i]
			cost.work(node, func() {
				b.exec(step.sql)
				check(node.WaitFor(patience))
			})
			rows, documents, err := node.Work()
			check(err)
			cost.rows, cost.documents = max(cost.rows, rows-rowsBefore), max(cost.documents, documents-documentsBefore)
			b.compare(visitsQuery)
		}
	}
	b.close(node)
	return all
}
