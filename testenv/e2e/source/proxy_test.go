package source

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"waldex/testenv"
)

// greeter takes over a connection whose start-up packet has been read.
type greeter func(client net.Conn, startup *pgproto3.StartupMessage)

// proxy gives a URL whose connections go to greet.
func (l *library) proxy(t *testing.T, greet greeter) string {
	address := serve(t, func(client net.Conn) {
		message, _ := pgproto3.NewBackend(client, client).ReceiveStartupMessage()
		if startup, ok := message.(*pgproto3.StartupMessage); ok {
			greet(client, startup)
		}
	})
	return strings.Replace(l.db.URL, l.db.Server.Address, address, 1)
}

// forward connects a client to the server. relay carries the server's side.
func (l *library) forward(client net.Conn, startup *pgproto3.StartupMessage, relay func(server net.Conn)) {
	server, err := net.Dial("tcp", l.db.Server.Address)
	if err != nil {
		return
	}
	defer server.Close()
	packet, _ := startup.Encode(nil)
	_, _ = server.Write(packet)
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	relay(server)
}

// passOnly drops the other start-up parameters without a word.
func (l *library) passOnly(names ...string) greeter {
	return func(client net.Conn, startup *pgproto3.StartupMessage) {
		maps.DeleteFunc(startup.Parameters, func(name, _ string) bool { return !slices.Contains(names, name) })
		l.forward(client, startup, func(server net.Conn) { new(link).carry(client, server, 0) })
	}
}

// These are the parameters that Neon's proxy passes on.
func TestAProxyThatTakesSettingsOnlyAsOptions(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.db.Exec(t, `
		CREATE SCHEMA "far \ away"; CREATE TABLE "far \ away".loans (id int PRIMARY KEY, due timestamptz);
		INSERT INTO "far \ away".loans VALUES (1, '2025-05-02 07:00Z');
		ALTER DATABASE `+l.db.Name+` SET datestyle = German`)
	l.configure(t, "", "{table: loans, columns: [due]}")
	l.connectTo(l.proxy(t, l.passOnly("user", "database", "options", "application_name", "replication")) +
		"&search_path=" + url.PathEscape(`"far \ away"`) + "&options=" + "-c%20timezone%3DAsia/Tokyo")
	requireResult(t, l.CLI("check"), 0)
	testenv.Must(t, l.Start())
	l.Wait(t)
	l.db.Exec(t, `INSERT INTO "far \ away".loans VALUES (2, '2025-05-03 07:00Z')`)
	l.Wait(t)
	l.search.RequireEqual(t, l.alias, l.db, `SELECT id::text, jsonb_build_object('due', due) FROM "far \ away".loans`)
}

// Aurora is reported to answer pg_logical_emit_message with positions of another scale than the stream's.
func TestFencesAreKnownByTheirContent(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.db.Exec(t, `
		CREATE FUNCTION skewed_emit_the_message(bool, text, text) RETURNS pg_lsn LANGUAGE sql
		AS 'SELECT pg_logical_emit_message($1, $2, $3) + current_setting(''skew.bytes'')::numeric'`)
	skewed := l.proxy(t, func(client net.Conn, startup *pgproto3.StartupMessage) {
		l.forward(replacing{client, "pg_logical_emit_message(", "skewed_emit_the_message("}, startup, func(server net.Conn) { new(link).carry(client, server, 0) })
	})
	l.connectTo(skewed)
	for _, skew := range []string{"1e15", "-1e6"} {
		l.db.Exec(t, "ALTER DATABASE "+l.db.Name+" SET skew.bytes = '"+skew+"'")
		l.start(t)
		l.requireFlowing(t)
		l.stop(t)
	}
}

// replacing changes a text to another of its length in what a client sends.
type replacing struct {
	net.Conn
	old, new string
}

func (r replacing) WriteTo(server io.Writer) (written int64, err error) {
	for {
		message := make([]byte, 5)
		if _, err := io.ReadFull(r.Conn, message); err != nil {
			return written, err
		}
		message = append(message, make([]byte, binary.BigEndian.Uint32(message[1:])-4)...)
		if _, err := io.ReadFull(r.Conn, message[5:]); err != nil {
			return written, err
		}
		n, err := server.Write(bytes.ReplaceAll(message, []byte(r.old), []byte(r.new)))
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
}
