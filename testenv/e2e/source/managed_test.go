package source

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"waldex/testenv"
)

func TestAManagedService(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, testenv.PostgresOptions{TLS: true})
	l := newLibrary(t, pg.Database(t))
	role, address := addRole(t, l.db, "REPLICATION")
	l.db.Exec(t, fmt.Sprintf(`
		GRANT SELECT ON books, authors TO %[1]s; GRANT CREATE ON DATABASE %[2]s TO %[1]s;
		CREATE PUBLICATION "Their Own" FOR TABLE books, authors;
		ALTER ROLE %[1]s SET statement_timeout = '1ms'; ALTER ROLE %[1]s SET idle_in_transaction_session_timeout = '1ms';
		ALTER ROLE %[1]s SET lock_timeout = '1ms'; ALTER ROLE %[1]s SET idle_session_timeout = '2s';
		ALTER ROLE %[1]s SET default_transaction_read_only = on; ALTER ROLE %[1]s SET default_transaction_isolation = serializable`, role, l.db.Name))
	if pg.Major >= 17 {
		l.db.Exec(t, "ALTER ROLE "+role+" SET transaction_timeout = '2s'")
	}
	l.configure(t, "publication: Their Own", libraryIndex)

	t.Run("a wrong URL is named, without its password", func(t *testing.T) {
		escaped := url.UserPassword(role, password).String()
		plain := testenv.Database(t).URL
		for _, wrong := range []struct{ code, url string }{
			{"postgres_login", strings.Replace(address, escaped, role+":hush", 1)},
			{"postgres_login", strings.Replace(address, "verify-full", "disable", 1)},
			{"postgres_tls", strings.Replace(address, "sslrootcert", "application_name", 1)},
			{"postgres_tls", strings.Replace(plain, "disable", "require", 1)},
			{"database_missing", strings.Replace(address, l.db.Name, "absent", 1)},
			{"source_config", address + "&schema=public"},
			{"postgres_unreachable", strings.Replace(address, pg.Address, testenv.FreeAddress(t), 1)},
			{"config", strings.Replace(address, escaped, role+":hush@hush", 1)},
			{"config", strings.Replace(address, escaped, "localhost:"+fmt.Sprint(pg.Port)+"/hush", 1)},
			{"config", fmt.Sprintf("host=127.0.0.1 port=%d password=hush hush user=%s", pg.Port, role)},
		} {
			l.connectTo(wrong.url)
			l.finding(t, wrong.code)
		}
	})

	l.connectTo(address + "&channel_binding=require&keepalives=1&gssencmode=prefer")
	requireResult(t, l.CLI("check"), 0)
	l.start(t)
	pid := l.walsender(t)
	time.Sleep(3 * time.Second) // longer than each of the role's time-outs
	l.requireFlowing(t)
	if l.walsender(t) != pid {
		t.Error("the stream was cut")
	}
	for line := range strings.Lines(l.Log(t)) {
		// The search server is shared, and may be slow.
		if strings.Contains(line, "level=WARN") && !strings.Contains(line, "code=opensearch_") {
			t.Errorf("the log has %s", line)
		}
	}

	t.Run("only the owner makes the publication again", func(t *testing.T) {
		paste(t, l.db, `DROP PUBLICATION "Their Own"; UPDATE books SET title = 'unpublished' WHERE id = 1;`)
		await(t, l.db, "SELECT count(*) = 0 FROM pg_replication_slots") // which could never be read again
		problem := l.awaitProblem(t, "publication_missing")
		l.requireFootprint(t, "0 slots, 0 publications")
		paste(t, l.db, problem.Fix)
		l.requireFlowing(t)
	})

	t.Run("teardown leaves it", func(t *testing.T) {
		requireResult(t, l.CLI("teardown", "--yes"), 0)
		l.requireFootprint(t, "0 slots, 1 publications")
	})
	l.requireLogged(t, "hush", 0)
}

// PgBouncer 1.18 refuses a start-up parameter that it does not know, or drops it if told to ignore it.
func TestAPoolerIsNamed(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	refuse := func(client net.Conn, startup *pgproto3.StartupMessage) {
		for name := range startup.Parameters {
			refusal, _ := (&pgproto3.ErrorResponse{Severity: "FATAL", Code: "08P01", Message: "unsupported startup parameter: " + name}).Encode(nil)
			_, _ = client.Write(refusal)
			break
		}
	}
	for _, answer := range []greeter{refuse, l.passOnly("user", "database")} {
		l.connectTo(l.proxy(t, answer))
		requireResult(t, l.CLI("check"), 1, "connection pooler", "Postgres itself", "1 failure,")
		l.requireRefusal(t, "connection pooler")
	}
}
