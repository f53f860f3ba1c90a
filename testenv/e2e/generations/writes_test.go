package generations

import (
	"bytes"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"waldex/sink/sinktest"
	"waldex/testenv"
)

const (
	postsSQL = `CREATE TABLE boards (id int PRIMARY KEY, name text, open bool);
		CREATE TABLE posts (id int PRIMARY KEY, board_id int REFERENCES boards, public bool, stock int, title text DEFAULT 'A post', note text DEFAULT 'A note');
		INSERT INTO boards VALUES (1, 'Board', true);
		INSERT INTO posts SELECT i, 1, i <= 10, 100 FROM generate_series(1, 300) i`
	postsConfig = `source: {url: "${DATABASE_URL}"}
opensearch: {url: "${OPENSEARCH_URL}"}
indexes:
  ALIAS:
    table: posts
    columns: [id, title]
    where: public && board.open
    verify: false
    computed: {in_stock: stock > 0}
    embed: {board: {table: boards, columns: [name, open]}}
`
	postsQuery = `SELECT p.id::text, jsonb_build_object('id', p.id, 'title', title, 'in_stock', stock > 0, 'board', to_jsonb(b) - 'id')
		FROM posts p JOIN boards b ON b.id = board_id WHERE public AND open`
)

// posts is an index that leaves most rows out, behind a gate that counts the items of bulk requests.
type posts struct {
	*shop
	gate  *gate
	items atomic.Int64
	// deleted has the ids that count once, since a new leader repeats its first deletes.
	deleted sync.Map
}

var bulkItem = regexp.MustCompile(`(?m)^\{"(index|delete)":.*?"_id":"(\d+)"`)

func startPosts(t *testing.T, edits ...string) *posts {
	t.Parallel()
	p := &posts{shop: &shop{T: t, db: testenv.Database(t), search: testenv.SharedOpenSearch(t), config: "ALL"}}
	p.alias = p.search.IndexName(t, "posts")
	p.db.Exec(t, postsSQL)
	p.edit(append([]string{"ALL", postsConfig}, edits...)...)
	p.gate = p.newGate()
	p.gate.on(func(r *http.Request) {
		if strings.Contains(r.URL.Path, "_v1_") && strings.HasSuffix(r.URL.Path, "/_bulk") { // and not apply's dry run
			for _, item := range bulkItem.FindAllStringSubmatch(string(sinktest.BodyOf(r)), -1) {
				if item[1] == "delete" {
					if _, again := p.deleted.LoadOrStore(item[2], true); again {
						continue
					}
				}
				p.items.Add(1)
			}
		}
	})
	p.start(p.gate.URL)
	return p
}

// requireSent waits for what was done since the last call, and counts the documents written or deleted for it.
func (p *posts) requireSent(what string, want int64) {
	p.Helper()
	p.nodes[0].Wait(p)
	p.deleted.Clear()
	if got := p.items.Swap(0); got != want {
		p.Fatalf("%s: %d documents were sent, not %d", what, got, want)
	}
}

func (p *posts) requireCost(sql string, want int64) {
	p.Helper()
	p.db.Exec(p, sql)
	p.requireSent(sql, want)
}

func TestOnlyWhatChangesTheIndexIsSent(t *testing.T) {
	p := startPosts(t)
	p.requireSent("the build", 10)
	p.requireCost(`UPDATE boards SET name = 'Renamed'`, 10)
	p.requireCost(`INSERT INTO posts VALUES (301, 1, false, 1)`, 0)
	p.requireCost(`UPDATE posts SET title = 'Hidden' WHERE NOT public`, 0)
	p.requireCost(`DELETE FROM posts WHERE id > 250`, 0)
	p.requireCost(`UPDATE posts SET stock = stock - 1`, 0)
	p.requireCost(`UPDATE posts SET stock = 0 WHERE id IN (1, 100)`, 1)
	p.requireCost(`UPDATE posts SET public = NOT public WHERE id IN (2, 101)`, 2)
	p.requireCost(`UPDATE posts SET title = 'Gone' WHERE id = 2`, 0)
	p.requireCost(`UPDATE posts SET public = true, title = 'A post' WHERE id = 2`, 1)
	p.requireEqual(postsQuery)

	p.edit("[id, title]", "[id, title, note]")
	p.run("apply --yes", 0)
	p.requireSent("a new column", 11)
	p.edit("[id, title, note]", "[id, title]")
	p.run("apply --yes", 0)
	p.requireEqual(postsQuery)

	// A new leader knows which rows have no document, but not what the others have.
	p.nodes[0].Kill()
	testenv.Must(t, p.nodes[0].Start())
	p.nodes[0].Wait(t)
	p.items.Store(0)
	p.requireCost(`UPDATE posts SET stock = stock * 2`, 10)
	p.requireCost(`UPDATE posts SET stock = stock * 2`, 0)
	p.requireCost(`UPDATE boards SET open = false`, 11)
	p.requireEqual(postsQuery)
}

func TestABackfillAndARepairSendWhatSeemsToBeThere(t *testing.T) {
	p := startPosts(t)
	for _, command := range []string{"backfill ALIAS", "verify --repair"} {
		index := "/" + p.alias + "_v1"
		p.search.Do(t, "POST", index+"/_update/3?refresh", `{"doc": {"title": "Edited"}}`)
		p.search.Do(t, "PUT", index+"/_doc/200?refresh", `{"id": 200, "title": "Never public"}`)
		p.run(command, 0)
		p.requireEqual(postsQuery)
	}
}

func TestAFilterThatComesLaterRemovesWhatWasWrittenBefore(t *testing.T) {
	p := startPosts(t, "    where: public && board.open\n", "")
	p.run("pause ALIAS", 0)
	p.db.Exec(t, `DELETE FROM posts WHERE id > 290`)
	p.edit("    verify:", "    where: public && board.open\n    verify:")
	p.run("apply --yes --force --no-wait", 0)
	p.run("resume ALIAS", 0)
	p.search.AwaitEqual(t, p.alias, p.db, postsQuery) // wait covers commits, and not an apply
	p.requireEqual(postsQuery)
	p.items.Store(0)
	p.requireCost(`UPDATE boards SET name = 'Renamed'`, 10)
}

func TestADocumentWrittenJustBeforeACrashIsRemovedLater(t *testing.T) {
	p := startPosts(t)
	written := make(chan error, 100)
	p.gate.on(func(r *http.Request) {
		if body := sinktest.BodyOf(r); bytes.Contains(body, []byte("For a moment")) {
			written <- p.search.Call("POST", r.URL.RequestURI(), body, nil)
			<-r.Context().Done() // waldex never hears of it
		}
	})
	p.db.Exec(t, `UPDATE posts SET public = true, title = 'For a moment' WHERE id = 100`)
	testenv.Must(t, <-written)
	p.awaitText(100, "For a moment")
	p.db.Exec(t, `UPDATE posts SET public = false WHERE id = 100`)
	hidden := testenv.Value[string](t, p.db, "SELECT pg_current_wal_lsn()::text")
	testenv.Eventually(t, func() error {
		const logged = "SELECT confirmed_flush_lsn >= $1::text::pg_lsn FROM pg_replication_slots WHERE database = current_database()"
		if !testenv.Value[bool](t, p.db, logged, hidden) {
			return errors.New("the change is not in the log yet")
		}
		return nil
	})
	p.nodes[0].Kill()
	testenv.Must(t, p.nodes[0].Start())
	p.requireEqual(postsQuery)
}

// The survivor may have a change, and lack the later entry that listed its document.
func TestADocumentThatOnlyLostMembersListedIsRemoved(t *testing.T) {
	p := startPosts(t)
	p.nodes[0].Kill()
	p.search.Do(t, "PUT", "/"+p.alias+"_v1/_doc/100?refresh", `{"id": 100, "title": "For a moment"}`)
	p.db.Exec(t, `DELETE FROM posts WHERE id = 100`)
	p.run("member recover --yes --node "+p.nodes[0].Name, 0)
	testenv.Must(t, p.nodes[0].Start())
	p.requireEqual(postsQuery)
}
