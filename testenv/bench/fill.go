package main

import (
	"bufio"
	"context"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"waldex/testenv"
)

// keys is the type of all of a shop's keys.
type keys int

const (
	serialKeys keys = iota
	// uuidKeys are the MD5 of the serial ones, so rows lie in the order they were made and their keys in none.
	uuidKeys
)

func (k keys) of(serial int) string {
	if k == uuidKeys {
		return md5Of(serial)
	}
	return strconv.Itoa(serial)
}

func md5Of(number int) string {
	sum := md5.Sum([]byte(strconv.Itoa(number)))
	return hex.EncodeToString(sum[:])
}

// rowsOfProduct writes what one product has in a table, as COPY reads it.
type rowsOfProduct func(out io.Writer, product int, random *rand.Rand)

// largeTables makes rows like those of the shop's load.sql, which takes too long for millions.
func largeTables(key keys) map[string]rowsOfProduct {
	words := make([]string, 5000)
	for i := range words {
		words[i] = md5Of(i)[:6]
	}
	styles := []string{"Trail", "Road", "Winter", "Classic", "Folding"}
	things := []string{"shoe", "jacket", "tent", "lamp", "kettle", "chair", "bike"}
	first, logWords := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), math.Log(float64(len(words)))
	return map[string]rowsOfProduct{
		"products": func(out io.Writer, i int, random *rand.Rand) {
			description := make([]byte, 0, 60*7)
			for range 60 {
				description = append(append(description, ' '), words[min(int(math.Exp(logWords*random.Float64())), len(words)-1)]...)
			}
			fmt.Fprintf(out, "%s\t%s\t%s\tproduct-%d\t%s %s %d\t%s\tactive\t%d.%02d\t%s\n", key.of(i), key.of(1+i%1000), key.of(1+i%200),
				i, styles[i%5], things[i%7], i, description[1:], random.IntN(100), random.IntN(100), first.Add(time.Duration(i)*time.Second).Format(time.RFC3339))
		},
		"prices": func(out io.Writer, i int, random *rand.Rand) {
			for _, region := range []string{"eu", "uk", "us"} {
				fmt.Fprintf(out, "%s\t%s\t%d.%02d\n", key.of(i), region, 5+random.IntN(200), random.IntN(100))
			}
		},
		"stock": func(out io.Writer, i int, random *rand.Rand) {
			fmt.Fprintf(out, "%[1]s\teast\t%[2]d\n%[1]s\twest\t%[3]d\n", key.of(i), random.IntN(50), random.IntN(50))
		},
		"product_tags": func(out io.Writer, i int, _ *rand.Rand) {
			fmt.Fprintf(out, "%[1]s\t%[2]s\n%[1]s\t%[3]s\n%[1]s\t%[4]s\n", key.of(i), key.of(1+i%500), key.of(1+(i+101)%500), key.of(1+(i+307)%500))
		},
	}
}

// Each of these gives statements that take something off the tables, and those that put it back.
const (
	foreignKeys = `SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
		format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', conrelid::regclass, conname, pg_get_constraintdef(oid))
		FROM pg_constraint WHERE contype = 'f'`
	indexesOfTable = `SELECT
		CASE WHEN c.oid IS NULL THEN format('DROP INDEX %s', indexrelid::regclass) ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', $1::text, conname) END,
		CASE WHEN c.oid IS NULL THEN pg_get_indexdef(indexrelid) ELSE format('ALTER TABLE %s ADD %s', $1::text, pg_get_constraintdef(c.oid)) END
		FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid WHERE indrelid = $1::text::regclass`
)

const keysToUUIDs = `SELECT string_agg(format('ALTER TABLE %I ALTER %I TYPE uuid USING md5(%2$I::text)::uuid', table_name, column_name), ';')
	FROM information_schema.columns WHERE table_schema = 'public' AND column_name ~ '(^|_)id$'`

// fill makes a shop in a new database. It restarts Postgres, which must have no slot.
func (b *bench) fill(name string, products int, key keys) {
	b.createDatabase(name, "template0")
	// At this level a table that one transaction empties and fills does not pass through the WAL, nor does a new index.
	b.restartPostgres("minimal", "0")
	defer b.restartPostgres("logical", "100")
	db := b.postgres.Open(name)
	run := func(file string) { check(db.RunFile(must(testenv.ShopFile(file)), "products=0")) }
	run("schema.sql")
	run("load.sql")
	without(db, foreignKeys, nil, func(*pgx.Conn) {
		if key == uuidKeys {
			var statements string
			check(db.Scan(&statements, keysToUUIDs))
			check(db.Run(statements))
		}
		var jobs []func()
		for table, rows := range largeTables(key) {
			jobs = append(jobs, func() {
				without(db, indexesOfTable, []any{table}, func(conn *pgx.Conn) { copyInto(conn, table, products, rows) })
			})
		}
		atOnce(jobs...)
	})
	run("expected.sql")
	check(db.Run("VACUUM ANALYZE"))
}

func (b *bench) restartPostgres(walLevel, senders string) {
	check(b.postgres.Stop())
	check(b.postgres.Configure(map[string]string{"wal_level": walLevel, "max_wal_senders": senders}))
	check(b.postgres.Start())
}

// without does something while the keys or indexes that a query lists are off their tables.
func without(db *testenv.DB, query string, args []any, do func(*pgx.Conn)) {
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, db.URL))
	defer conn.Close(ctx)
	steps := must(pgx.CollectRows(must(conn.Query(ctx, query, args...)), pgx.RowToStructByPos[struct{ Drop, Restore string }]))
	for _, step := range steps {
		must(conn.Exec(ctx, step.Drop))
	}
	do(conn)
	must(conn.Exec(ctx, "SET maintenance_work_mem = '1GB'; SET max_parallel_maintenance_workers = 0"))
	for _, step := range steps {
		must(conn.Exec(ctx, step.Restore))
	}
}

func copyInto(conn *pgx.Conn, table string, products int, rows rowsOfProduct) {
	ctx := context.Background()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		out, random := bufio.NewWriterSize(writer, 1<<20), rand.New(rand.NewPCG(42, uint64(len(table))))
		for i := 1; i <= products; i++ {
			rows(out, i, random)
		}
		writer.CloseWithError(out.Flush())
	}()
	must(conn.Exec(ctx, "BEGIN; TRUNCATE "+table))
	must(conn.PgConn().CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN (FREEZE)"))
	must(conn.Exec(ctx, "COMMIT"))
}
