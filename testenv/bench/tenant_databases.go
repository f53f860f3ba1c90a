package main

import (
	"fmt"
	"net/http"
	"time"

	"waldex/testenv"
)

const databasesConfig = `
source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  cases:
    table: cases
    columns: [id, title]
    embed:
      owner: {table: people, columns: [name]}
    tenant: {database: "org_{tenant}"}
`

// tenantDatabases is what it costs to follow many databases that are idle, and to add one.
func (b *bench) tenantDatabases() {
	const window = 18 * time.Second // a multiple of each period of polling
	n, listing := b.databases, b.postgres.Open("postgres")
	check(listing.Run("CREATE DATABASE org_template IS_TEMPLATE true"))
	check(b.postgres.Open("org_template").Run(`
		CREATE TABLE people AS SELECT i AS id, 'person ' || i AS name FROM generate_series(1, 20) i;
		CREATE TABLE cases AS SELECT i AS id, 'case ' || i AS title, 1 + i % 20 AS owner_id FROM generate_series(1, 200) i;
		ALTER TABLE people ADD PRIMARY KEY (id);
		ALTER TABLE cases ADD PRIMARY KEY (id), ADD FOREIGN KEY (owner_id) REFERENCES people`))
	signUp := func(i int) { check(listing.Run(fmt.Sprintf("CREATE DATABASE org_%d TEMPLATE org_template", i))) }
	for i := range n {
		signUp(i)
	}
	what := func(work string) string { return fmt.Sprintf("%d databases: %s", n, work) }
	node, took := b.firstLoad(testenv.NodeOptions{Config: databasesConfig, Env: testenv.Connections(listing, b.search.OpenSearch)})
	b.note(what("first load"), "%.1f s", took.Seconds())

	// most gives the greatest number that one database had, of walsenders and of other sessions.
	var most [2]int
	measure := func(each func()) (cores float64) {
		before := must(node.Usage()).CPU
		took := timed(func() {
			for began := time.Now(); time.Since(began) < window; time.Sleep(100 * time.Millisecond) {
				var counts []int
				check(listing.Scan(&counts, `SELECT ARRAY[max(senders), max(others)] FROM (
					SELECT count(*) FILTER (WHERE backend_type = 'walsender') AS senders, count(*) FILTER (WHERE backend_type <> 'walsender') AS others
					FROM pg_stat_activity WHERE datname LIKE 'org\_%' AND application_name LIKE 'waldex%' GROUP BY datname) AS each_database`))
				most = [2]int{max(most[0], counts[0]), max(most[1], counts[1])}
				each()
			}
		})
		return (must(node.Usage()).CPU - before).Seconds() / took.Seconds()
	}
	b.note(what("CPU on an idle server"), "%.1f%% of a core", 100*measure(func() {}))
	b.note(what("CPU while another database commits"), "%.1f%% of a core", 100*measure(func() { b.exec("UPDATE sellers SET name = name WHERE id = 1") }))
	b.judge(what("sessions in an idle one"), fmt.Sprintf("%d for its slot, and %d more", most[0], most[1]), "1, and at most 1 more", most[0] == 1 && most[1] <= 1)

	signUp(n)
	b.within(what("one more is searchable"), timed(func() {
		check(testenv.Poll(patience, func() error {
			var reply struct{ Count int }
			if err := b.search.Call(http.MethodGet, fmt.Sprintf("cases-%d/_count", n), nil, &reply); err != nil || reply.Count == 200 {
				return err
			}
			return fmt.Errorf("it has %d documents", reply.Count)
		}))
	}), 10*time.Second)

	check(node.WaitFor(patience))
	for i := range n + 1 {
		check(b.search.Compare(fmt.Sprint("cases-", i), b.postgres.Open(fmt.Sprint("org_", i)), fmt.Sprintf(`
			SELECT '%d|' || c.id, jsonb_build_object('id', c.id, 'title', title, 'tenant', '%[1]d', 'owner', jsonb_build_object('name', name))
			FROM cases c JOIN people p ON p.id = owner_id`, i)))
	}
	command(node, "teardown", "--yes")
	node.Close()
	b.dropIndexes("cases_v*")
	for i := range n + 1 {
		check(listing.Run(fmt.Sprintf("DROP DATABASE org_%d", i)))
	}
}
