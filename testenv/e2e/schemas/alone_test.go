package schemas

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestOneTenantsTroubleIsItsOwn(t *testing.T) {
	p := prepare(t, "steady", "leaving", "large")
	// So many rows are marked a page at a time when their tenant goes.
	p.in("large", `INSERT INTO S.posts SELECT i, CASE WHEN i % 100 = 0 THEN 'shown' ELSE 'hidden' END FROM generate_series(10, 9000) i`)
	testenv.Must(t, p.node.Start())
	p.requireEqual()
	locker := p.db.Connect(t)
	lock := func(sql string) {
		_, err := locker.Exec(context.Background(), sql)
		testenv.Must(t, err)
	}
	published := func(schema string) (tables int) {
		testenv.Must(t, locker.QueryRow(context.Background(), `SELECT count(*) FROM pg_publication_rel
			JOIN pg_class c ON c.oid = prrelid WHERE relnamespace = $1::text::regnamespace`, schema).Scan(&tables))
		return tables
	}

	p.step("a table that is locked when it should leave the publication holds up no sign-up", func() {
		lock(`BEGIN; LOCK shop_leaving.users IN SHARE MODE`)
		p.db.Exec(t, `ALTER SCHEMA shop_leaving RENAME TO archive`)
		delete(p.tenants, "leaving")
		p.signUp("arriving")
		p.requireTenantEqual("arriving")
		p.requireEqual()
		if tables := published("archive"); tables != 1 {
			t.Fatalf("%d of its tables are published, and only one is locked", tables)
		}
		lock(`ROLLBACK`)
		p.requireEqual()
		if published("archive") != 0 {
			t.Fatal("the table stays published")
		}
	})
	p.step("metrics name no tenant, while one loads and one is halted", func() {
		p.in("steady", `ALTER TABLE S.users RENAME name TO other`)
		p.awaitHalted("steady")
		lock(`BEGIN; SELECT pg_current_xact_id()`)
		p.signUp("delayed")
		_, err := p.node.AwaitStatus(func(s model.Status) bool { return len(s.Jobs) > 0 && s.Indexes[0].Tenants.Building == 1 })
		testenv.Must(t, err)
		testenv.Eventually(t, func() error {
			reply, err := http.Get("http://" + p.node.HTTP + "/metrics")
			testenv.Must(t, err)
			defer reply.Body.Close()
			text, err := io.ReadAll(reply.Body)
			testenv.Must(t, err)
			for line := range strings.Lines(string(text)) {
				for tenant := range p.tenants {
					if _, labels, _ := strings.Cut(line, "{"); strings.Contains(labels, tenant) {
						t.Fatalf("a series names a tenant: %s", line)
					}
				}
			}
			if !strings.Contains(string(text), `kind="load"`) {
				return fmt.Errorf("the metrics show no load:\n%s", text)
			}
			return nil
		})
		lock(`ROLLBACK`)
		p.in("steady", `ALTER TABLE S.users RENAME other TO name`)
	})
	p.step("a large tenant is renamed, and then gives way to another of its name", func() {
		p.db.Exec(t, `ALTER SCHEMA shop_large RENAME TO shop_huge; DELETE FROM shop_huge.posts WHERE id > 8500`)
		delete(p.tenants, "large")
		p.tenants["huge"] = shape{}
		p.requireEqual()
		p.in("huge", "DROP SCHEMA S CASCADE; CREATE SCHEMA S; "+strings.Join(migration, "; "))
		p.requireTenantEqual("huge")
		p.requireEqual()
	})
}
