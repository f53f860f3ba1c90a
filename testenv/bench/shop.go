package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"waldex/testenv"
)

const (
	alias    = "products"
	patience = 30 * time.Minute
)

// shop is one size of it, with what scenarios share at that size.
type shop struct {
	products int
	raw      *rawBulk
	// loads are the first loads of the plain shop.
	loads costs
}

// bench is the servers and the shop that every scenario uses.
type bench struct {
	*shop
	indexes, runs int
	postgres      *testenv.Postgres
	search        *testenv.OpenSearchServer
	// databases is how many tenants have one each.
	databases int
	// schemas is how many tenants have one each, and posts how many documents, of about six rows each.
	schemas, posts int
	// texts is how many get a vector.
	texts int
	// other is the waldex binary to compare with, if any.
	other string
	// db is the running scenario's copy of the shop.
	db *testenv.DB
	// conn is for timed statements, which must not wait for a connection.
	conn *pgx.Conn
	// The peers are nil unless they were asked for and work.
	pgsync   *pgsync
	debezium *debezium
	programs map[string][]*testenv.Program

	results
	// failed names the scenarios, and parts of them, that did.
	failed []string
}

func (b *bench) start() {
	progress("%s starting the servers and filling the shop", time.Now().Format(time.TimeOnly))
	var others errgroup.Group
	others.Go(func() error { _, err := testenv.Binary(); return err })
	others.Go(func() (err error) {
		b.search, err = testenv.StartOpenSearch(testenv.OpenSearchOptions{HeapMB: 2048, FullSpeed: true})
		return err
	})
	b.postgres = must(testenv.StartPostgres(testenv.PostgresOptions{Settings: map[string]string{
		"fsync": "on", "shared_buffers": "512MB", "max_wal_size": "4GB", "shared_preload_libraries": "pg_stat_statements",
	}}))
	b.fill("pristine", b.products, serialKeys)
	check(b.postgres.Open("postgres").Run("CREATE EXTENSION pg_stat_statements"))
	check(others.Wait())
}

// freshShop spares a scenario the dead rows and triggers of those before it.
func (b *bench) freshShop() { b.replaceShop("pristine") }

func (b *bench) replaceShop(template string) {
	b.createDatabase("shop", template)
	b.connect("shop")
}

func (b *bench) createDatabase(name, template string) {
	create := "CREATE DATABASE " + name + " TEMPLATE " + template
	if b.postgres.Major >= 15 {
		create += " STRATEGY file_copy" // and not through the WAL
	}
	server := b.postgres.Open("postgres")
	check(server.Run("DROP DATABASE IF EXISTS " + name + " WITH (FORCE)"))
	check(server.Run(create))
}

func (b *bench) connect(database string) {
	if b.conn != nil {
		_ = b.conn.Close(context.Background()) // its database may be gone
	}
	b.db = b.postgres.Open(database)
	b.conn = must(pgx.Connect(context.Background(), b.db.URL))
}

// ownShop gives the running scenario a shop of another size.
func (b *bench) ownShop(products int) {
	b.shop = &shop{products: products}
	took := timed(func() { b.fill("shop", products, serialKeys) })
	progress("  %d products made in %.0f s", products, took.Seconds())
	b.connect("shop")
}

// clearAway removes what a scenario that failed has left.
func (b *bench) clearAway() {
	check(testenv.KillAllBut(b.postgres, b.search))
	b.dropSlots("")
	for _, pattern := range []string{"*_v*", "raw*", "flusso*", pgsyncIndex + "*"} {
		b.dropIndexes(pattern)
	}
}

// dropSlots waits for the readers of those that match to be gone.
func (b *bench) dropSlots(pattern string) {
	check(testenv.Poll(testenv.Patience, func() error {
		return b.postgres.Open("postgres").Run(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name ~* $1`, pattern)
	}))
}

func (b *bench) exec(sql string, args ...any) { must(b.conn.Exec(context.Background(), sql, args...)) }

// tidy does now what Postgres would else do in the middle of a measurement.
func (b *bench) tidy() {
	b.exec("VACUUM ANALYZE")
	b.exec("CHECKPOINT")
}

// options gives the shop's config, with more keys on its index.
func (b *bench) options(keys ...string) testenv.NodeOptions {
	config := must(testenv.ShopConfig(alias))
	for _, key := range keys {
		config = strings.Replace(config, "    table: products\n", "    table: products\n    "+key+"\n", 1)
	}
	return testenv.NodeOptions{Config: config, Env: testenv.Connections(b.db, b.search.OpenSearch)}
}

// firstLoad times a new node from its start until all is searchable.
func (b *bench) firstLoad(options testenv.NodeOptions) (*testenv.Node, time.Duration) {
	node := must(testenv.PrepareNode(options))
	return node, timed(func() {
		check(node.Start())
		check(node.WaitFor(patience))
	})
}

func command(node *testenv.Node, args ...string) {
	c := node.Command(args...)
	c.Timeout = patience
	check(c.Run().Err())
}

// finish compares the index with SQL, and removes all that the nodes made.
func (b *bench) finish(query string, nodes ...*testenv.Node) {
	check(nodes[0].WaitFor(patience))
	b.compare(query)
	b.close(nodes...)
}

func (b *bench) close(nodes ...*testenv.Node) {
	command(nodes[0], "teardown", "--yes")
	for _, node := range nodes {
		node.Close()
	}
	b.dropIndexes(alias + "_v*")
}

func (b *bench) dropIndexes(pattern string) {
	var indexes map[string]any
	check(b.search.Call(http.MethodGet, "/"+pattern+"/_alias?expand_wildcards=all", nil, &indexes))
	// OpenSearch allows a request's first line 4 KB.
	for names := range slices.Chunk(slices.Collect(maps.Keys(indexes)), 100) {
		check(b.search.Call(http.MethodDelete, "/"+strings.Join(names, ","), nil, nil))
	}
}

func (b *bench) churn(changesPerSecond int) *testenv.Churn {
	return must(b.db.StartChurn(testenv.ChurnOptions{Products: b.products, Rate: changesPerSecond / 10}))
}

// pgbench runs so many transactions of a script, each of ten row changes, as fast as it can.
// The time leaves out its start and its connections.
func (b *bench) pgbench(script string, transactions int, settings string) time.Duration {
	return lengthOf(b.startPgbench(script, transactions, settings), transactions)
}

func (b *bench) startPgbench(script string, transactions int, settings string) *testenv.Program {
	const clients = 2
	cmd := exec.Command(b.postgres.Program("pgbench"), "--no-vacuum", "--file", "-", "--max-tries", "10",
		"--define", fmt.Sprint("products=", b.products), "--client", fmt.Sprint(clients),
		"--transactions", fmt.Sprint(transactions/clients), b.db.URL)
	cmd.Stdin, cmd.Env = strings.NewReader(script), append(os.Environ(), "PGOPTIONS="+settings)
	return must(testenv.StartProgram(cmd))
}

func lengthOf(pgbench *testenv.Program, transactions int) time.Duration {
	check(pgbench.Wait())
	rate := pgbenchRate.FindSubmatch(must(pgbench.Output()))
	if rate == nil {
		check(errors.New("pgbench reported no rate"))
	}
	return time.Duration(float64(transactions) / must(strconv.ParseFloat(string(rate[1]), 64)) * float64(time.Second))
}

var pgbenchRate = regexp.MustCompile(`tps = ([\d.]+) \(without initial connection time\)`)

// withoutFsync lets a workload that is only to be read afterwards be written sooner.
const withoutFsync = "-c synchronous_commit=off"

func churnScript() string { return string(must(os.ReadFile(must(testenv.ShopFile("churn.pgbench"))))) }

// probe changes a price, and gives the time from the commit until OpenSearch has acknowledged it.
func (b *bench) probe() time.Duration {
	return b.probeWith(`UPDATE prices SET amount = amount + 1 WHERE product_id = 1 AND region = 'us'`)
}

// probeWith is probe for any statement that changes document 1.
func (b *bench) probeWith(change string) time.Duration {
	var before int64
	check(b.conn.QueryRow(context.Background(), change+` RETURNING (pg_current_wal_insert_lsn() - '0/0')::bigint`).Scan(&before))
	return timed(func() {
		// Asking takes CPU from the work, so a long wait is timed to within 2% only.
		for began := time.Now(); time.Since(began) < testenv.Patience; time.Sleep(max(5*time.Millisecond, time.Since(began)/50)) {
			var found struct {
				Version int64 `json:"_version"`
			}
			// A GET by id does not wait for a refresh.
			if check(b.search.Call(http.MethodGet, "/"+alias+"/_doc/1?_source=false", nil, &found)); found.Version > before {
				return
			}
		}
		check(errors.New("a change never reached the index"))
	})
}
