package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"waldex/testenv"
)

const (
	pgsyncVersion = "7.3.0"
	redisVersion  = "8.8.0"
	pgsyncIndex   = "pgsync"
)

// pgsyncModes are its ways to follow changes: by triggers and Redis, and by the WAL.
var pgsyncModes = []string{"--daemon", "--wal"}

// pgsync runs PGSync on the shop's pgsync.json.
type pgsync struct {
	*bench
	venv, redisServer string

	// Of the present set-up:
	dir   string
	env   []string
	redis *testenv.Program
}

func (p *pgsync) install() {
	p.venv = must(testenv.TempDir("pgsync"))
	check(p.launch("PGSync", exec.Command("python3", "-m", "venv", p.venv)).Wait())
	check(p.launch("PGSync", exec.Command(filepath.Join(p.venv, "bin", "pip"), "install", "pgsync=="+pgsyncVersion)).Wait())
	p.redisServer = filepath.Join(must(testenv.Install("redis-server", redisVersion)), "bin", "redis-server")
}

func (p *pgsync) run(program string, args ...string) *testenv.Program {
	cmd := exec.Command(filepath.Join(p.venv, "bin", program), append([]string{"--config", "schema.json"}, args...)...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return p.launch("PGSync", cmd)
}

// setUp starts Redis, and makes PGSync's triggers, its slot and an empty index.
func (p *pgsync) setUp(searchURL string) {
	p.dir = must(testenv.TempDir("pgsync"))
	schema := string(must(os.ReadFile(must(testenv.ShopFile("pgsync.json")))))
	schema = strings.Replace(schema, `"index": "products"`, `"index": "`+pgsyncIndex+`"`, 1)
	check(os.WriteFile(filepath.Join(p.dir, "schema.json"), []byte(schema), 0o600))
	port := fmt.Sprint(must(testenv.FreePort()))
	p.redis = p.launch("PGSync", exec.Command(p.redisServer, "--bind", "127.0.0.1", "--port", port, "--dir", p.dir))
	check(p.redis.Await(func() error { return listens("127.0.0.1:" + port) }))
	p.env = []string{
		"PG_HOST=127.0.0.1", fmt.Sprint("PG_PORT=", p.postgres.Port), "PG_USER=postgres", "REDIS_HOST=127.0.0.1", "REDIS_PORT=" + port,
		"OPENSEARCH=true", "ELASTICSEARCH=false", "ELASTICSEARCH_URL=" + searchURL, "ELASTICSEARCH_TIMEOUT=120",
		// Compression only costs time on loopback, and so do debug messages that are never shown.
		"ELASTICSEARCH_HTTP_COMPRESS=false", "GENERAL_LOGGING_LEVEL=WARNING", "AWS_EC2_METADATA_DISABLED=true",
	}
	check(p.run("bootstrap").Wait())
}

func listens(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (p *pgsync) tearDown() {
	p.endPeer("PGSync")
	p.dropIndexes(pgsyncIndex)
	p.freshShop()
}

// loads tries both of PGSync's loaders, and gives the runs of the faster.
func (p *pgsync) loads() (faster string, runs *costs) {
	faster, runs = "pgsync", &costs{}
	p.load(faster, runs, patience)
	p.tearDown()
	// It can hang when one of its workers fails, so it gets no more time than it would need to win.
	parallel := &costs{}
	if err := attempt(func() { p.load("parallel_sync", parallel, runs.took()) }); err != nil {
		p.note("first load by PGSync (parallel_sync)", "%s", firstLine(err))
	} else {
		faster, runs = "parallel_sync", parallel
	}
	for p.tearDown(); len(runs.wall) < p.runs; p.tearDown() {
		p.load(faster, runs, patience)
	}
	return faster, runs
}

func (p *pgsync) load(loader string, into *costs, limit time.Duration) {
	p.setUp(p.search.URL)
	// It gets the mapping and the build settings that waldex and the baseline have.
	var mappings struct{ Properties json.RawMessage }
	check(json.Unmarshal(p.rawOfShop().mappings, &mappings))
	check(p.search.Call(http.MethodPut, "/"+pgsyncIndex+"/_mapping", map[string]any{"properties": mappings.Properties}, nil))
	check(p.search.Call(http.MethodPut, "/"+pgsyncIndex+"/_settings", `{"refresh_interval": -1, "number_of_replicas": 0}`, nil))

	began, program := time.Now(), p.run(loader)
	if !program.EndsWithin(limit) {
		check(fmt.Errorf("%s was not done after %.0f s", loader, limit.Seconds()))
	}
	check(program.Wait())
	p.refresh()
	into.add(time.Since(began), together(program.Usage(), p.redis.Usage()), diskUse(p.dir))
	check(p.difference())
}

func (p *pgsync) refresh() {
	check(p.search.Call(http.MethodPost, "/"+pgsyncIndex+"/_refresh", nil, nil))
}

// follow loads the index, and calls during while PGSync keeps it up to date.
func (p *pgsync) follow(mode, searchURL string, during func()) {
	p.setUp(searchURL)
	check(p.run("pgsync").Wait())
	if mode == "--wal" {
		p.exec(`DROP FUNCTION table_notify CASCADE`) // this mode needs no triggers
	}
	program := p.run("pgsync", mode)
	check(program.Await(func() error {
		var pid int
		return p.db.Scan(&pid, `SELECT pid FROM pg_stat_activity WHERE query ~* '^(LISTEN|START_REPLICATION)'`)
	}))
	during()
	p.awaitQuiet()
	check(p.difference())
	p.tearDown()
}

// awaitQuiet returns once PGSync has stopped writing. It has no way to say that it has caught up.
func (p *pgsync) awaitQuiet() {
	for last, now := int64(-1), int64(0); now != last; {
		time.Sleep(3 * time.Second)
		var stats struct {
			All struct {
				Total struct {
					Indexing struct {
						Writes int64 `json:"index_total"`
					}
				}
			} `json:"_all"`
		}
		check(p.search.Call(http.MethodGet, "/"+pgsyncIndex+"/_stats/indexing", nil, &stats))
		last, now = now, stats.All.Total.Indexing.Writes
	}
	p.refresh()
}

// difference compares with SQL, but allows for PGSync's _meta field, its lists in any order, and its category.parent.
func (p *pgsync) difference() error {
	expected := map[string]string{}
	var id string
	var document map[string]any
	rows, _ := p.conn.Query(context.Background(), testenv.ShopQuery) // the rows report its error
	must(pgx.ForEachRow(rows, []any{&id, &document}, func() error {
		expected[id] = unordered(document)
		return nil
	}))
	check(p.search.EachDocument(pgsyncIndex, func(hit testenv.Hit) error {
		var found map[string]any
		err := json.Unmarshal(hit.Source, &found)
		if delete(found, "_meta"); err == nil && unordered(found) != expected[hit.ID] {
			err = fmt.Errorf("PGSync's document %s differs from SQL\nit has %s\nSQL has %s", hit.ID, unordered(found), expected[hit.ID])
		}
		delete(expected, hit.ID)
		return err
	}))
	if len(expected) > 0 {
		return fmt.Errorf("PGSync's index lacks %d documents", len(expected))
	}
	return nil
}

func unordered(document map[string]any) string {
	// Where a table is joined to itself, PGSync embeds the row itself as its parent.
	if category, is := document["category"].(map[string]any); is {
		delete(category, "parent")
	}
	for _, value := range document {
		if list, is := value.([]any); is {
			slices.SortFunc(list, func(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		}
	}
	return string(must(json.Marshal(document)))
}
