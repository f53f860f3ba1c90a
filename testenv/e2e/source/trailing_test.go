package source

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"waldex/internal/model"
	"waldex/testenv"
)

// The reviews take four chunks, and the second ends among the keys that start with lateKeys.
const (
	lateKeys    = "ffffffff"
	worksSchema = `
CREATE TABLE works (id uuid PRIMARY KEY, author_id int REFERENCES authors, title text);
CREATE TABLE reviews (work_id uuid REFERENCES works ON DELETE CASCADE, number int, body text, PRIMARY KEY (work_id, number));
ALTER TABLE reviews ALTER body SET STORAGE EXTERNAL;
INSERT INTO works SELECT (CASE WHEN i <= 150 THEN '00000000' ELSE '` + lateKeys + `' END || substr(md5(i::text), 9))::uuid, 1 + i % 4, 'work ' || i
FROM generate_series(1, 350) i;
INSERT INTO reviews SELECT id, n, rpad(title || ' ' || n, 5000, '.') FROM works, generate_series(1, 2) n;`
	worksIndex = "{table: works, columns: [title], embed: {author: {table: authors, columns: [name]}, reviews: {pluck: body}}}"
	worksQuery = `
SELECT w.id::text, jsonb_build_object('title', title, 'author', jsonb_build_object('name', name),
	'reviews', (SELECT coalesce(jsonb_agg(body ORDER BY number), '[]') FROM reviews WHERE work_id = w.id))
FROM works w JOIN authors a ON a.id = author_id`
)

// startTrailing returns once a build of the works has written some. Their reviews are not all read until open is set.
func (l *library) startTrailing(t *testing.T) (open *atomic.Bool) {
	l.db.Exec(t, worksSchema)
	l.configure(t, "", worksIndex)
	open = new(atomic.Bool)
	l.connectTo(l.proxy(t, func(client net.Conn, startup *pgproto3.StartupMessage) {
		l.forward(refusing{client, lateKeys + "-", open}, startup, func(server net.Conn) { _, _ = io.Copy(client, server) })
	}))
	testenv.Must(t, l.Start())
	_, err := l.AwaitStatus(func(status model.Status) bool {
		return slices.ContainsFunc(status.Jobs, func(job model.Job) bool { return job.Kind == "build" && job.Done > 0 && job.Total == 350 })
	})
	testenv.Must(t, err)
	return open
}

func TestABuildTrailsALoadThatHasNotEnded(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	open := l.startTrailing(t)

	ids := testenv.Column[string](t, l.db, "SELECT id::text FROM works ORDER BY works.id")
	early, late := ids[:4], ids[len(ids)-4:]
	expect := func(id string, want int) error {
		status, reply, err := l.search.Request("GET", "/"+l.alias+"_v1/_doc/"+id+"?_source=false", nil)
		if err == nil && status != want {
			err = fmt.Errorf("document %s gives %d, not %d: %s", id, status, want, reply)
		}
		return err
	}
	for _, id := range early {
		testenv.Eventually(t, func() error { return expect(id, http.StatusOK) })
	}

	// The reviews that move come without their bodies, and the store has yet to read one of those.
	for _, works := range [][]string{early, late} {
		l.db.Exec(t, "UPDATE works SET title = 'changed', author_id = 1 WHERE id = $1", works[0])
		l.db.Exec(t, "DELETE FROM works WHERE id = $1", works[1])
		l.db.Exec(t, "INSERT INTO reviews VALUES ($1, 3, 'new')", works[2])
	}
	l.db.Exec(t, "UPDATE reviews SET work_id = $1, number = 4 WHERE work_id = $2 AND number = 1", early[3], late[3])
	l.db.Exec(t, "UPDATE reviews SET work_id = $1, number = 5 WHERE work_id = $2 AND number = 2", late[3], early[3])
	lsn := testenv.Value[string](t, l.db, "UPDATE authors SET name = 'changed' WHERE id = 2 RETURNING pg_current_wal_insert_lsn()::text")
	await(t, l.db, "SELECT confirmed_flush_lsn >= $1::text::pg_lsn FROM pg_replication_slots WHERE slot_name = $2", lsn, l.slot)
	// Its row is stored, and its reviews are not.
	testenv.Must(t, expect(late[0], http.StatusNotFound))

	l.Kill()
	open.Store(true)
	testenv.Must(t, l.Start())
	l.Wait(t)
	l.search.RequireEqual(t, l.alias, l.db, worksQuery)
	l.requireGeneration(t, 1)
}

// refusing ends a connection on which a client sends a text, unless it is open.
type refusing struct {
	net.Conn
	text string
	open *atomic.Bool
}

func (r refusing) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	if !r.open.Load() && bytes.Contains(p[:n], []byte(r.text)) {
		return 0, net.ErrClosed
	}
	return n, err
}
