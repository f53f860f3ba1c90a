package random

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

func mapped[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

func commas[T any](items []T, text func(T) string) string {
	return strings.Join(mapped(items, text), ", ")
}

type column struct {
	name, typ string
	*kind
	// array is set on a column whose elements are of its kind.
	array, notNull bool
}

func (c *column) quoted() string { return quote(c.name) }

func (c *column) in(alias string) string { return alias + "." + c.quoted() }

func (c *column) declaration() string {
	if c.notNull {
		return c.quoted() + " " + c.typ + " NOT NULL"
	}
	return c.quoted() + " " + c.typ
}

// Every table has the columns that joins, ids and expressions use, and some more.
type table struct {
	schema, name string
	columns      []*column
	key          []*column
	// id, up and refs are of the schema's one key kind, so any of them joins any id.
	id, part, up, refs, n, flag, slug, body *column
	// partitions are by part. spareBound is that of one more, for which no row is drawn.
	partitions []partition
	spareBound string
	// index is unique, and has other columns, or another order, than the key.
	index string
}

func (t *table) String() string { return quote(t.schema, t.name) }

// drawing is dice, and what has been drawn with them.
type drawing struct {
	dice
	tables []*table
	// keyless are more tables, which have no key and may hold a row twice.
	keyless []*table
	// sources all have the same tables and rows, so that one can answer for all.
	sources []string
	// redefines is set if the definitions are to change on the way.
	redefines bool
	names     int
	// settled is when the last comparison with now() flips.
	settled time.Time
}

func (d *drawing) anyTable() *table { return pick(d.dice, slices.Concat(d.tables, d.keyless)...) }

func (d *drawing) name(prefix string) string {
	d.names++
	return fmt.Sprint(prefix, d.names)
}

func (d *drawing) column(name string, k *kind) *column {
	return &column{name: name, typ: pick(d.dice, k.types...), kind: k}
}

func (d *drawing) valueColumn() *column {
	return d.column(d.name(pick(d.dice, "v", "v", "Mixed Case ", `qu"o'te`, "größe")), pick(d.dice, valueKinds...))
}

func (d *drawing) table(keys *kind) *table {
	t := &table{
		schema: pick(d.dice, "public", "public", "Other Schema"), name: d.name(pick(d.dice, "t", "t", "My.Table ", `it's"`)),
		id: d.column("id", keys), part: d.column("part", partKind), up: d.column(pick(d.dice, "up", "order"), keys), refs: d.column("refs", keys),
		n: d.column("n", numberKind), flag: d.column("flag", flagKind), slug: d.column("slug", slugKind), body: d.column("body", bodyKind),
	}
	t.id.notNull, t.part.notNull, t.refs.array, t.refs.typ = true, true, true, t.refs.typ+"[]"
	t.columns = []*column{t.id, t.part, t.up, t.refs, t.n, t.flag, t.slug, t.body, d.column("at", momentKind)}
	for range 1 + d.IntN(4) {
		t.columns = append(t.columns, d.valueColumn())
	}
	d.Shuffle(len(t.columns), func(i, j int) { t.columns[i], t.columns[j] = t.columns[j], t.columns[i] })
	t.key = pick(d.dice, []*column{t.id}, []*column{t.id}, []*column{t.id}, []*column{t.id, t.part}, []*column{t.part, t.id})
	return t
}

// create gives the SQL for a table, which is laid out anew each time.
func (d *drawing) create(t *table) string {
	parts := mapped(t.columns, (*column).declaration)
	if t.key != nil {
		parts = append(parts, "PRIMARY KEY ("+commas(t.key, (*column).quoted)+")")
	}
	sql := fmt.Sprintf("CREATE TABLE %s (%s)", t, strings.Join(parts, ", "))
	t.partitions, t.index = nil, ""
	switch {
	case t.key == nil:
		sql += "; " + d.replicaIdentity(t)
	case len(t.key) == 2 && d.oneIn(2):
		sql += d.partition(t)
	default:
		t.index = d.name("unique")
		sql += fmt.Sprintf("; CREATE UNIQUE INDEX %s ON %s (part, id); %s", t.index, t, d.replicaIdentity(t))
	}
	return sql + fmt.Sprintf("; ALTER TABLE %s ALTER body SET STORAGE EXTERNAL", t)
}

func (d *drawing) replicaIdentity(t *table) string {
	if t.key == nil {
		return fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL", t)
	}
	return fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY %s", t, pick(d.dice, "DEFAULT", "DEFAULT", "DEFAULT", "FULL", "USING INDEX "+t.index))
}

func (d *drawing) value(c *column) string {
	switch {
	case !c.notNull && d.oneIn(7):
		return "NULL::" + c.typ
	case c.kind == momentKind && d.oneIn(2):
		return d.soon()
	case c.array:
		element := &column{typ: strings.TrimSuffix(c.typ, "[]"), kind: c.kind}
		return fmt.Sprintf("ARRAY[%s]::%s", commas(make([]int, d.IntN(4)), func(int) string { return d.value(element) }), c.typ)
	}
	return fmt.Sprintf("(%s)::%s", pick(d.dice, c.values...), c.typ)
}

// soon is a literal, so that every source gets the same. Expressions shift it by up to 200 ms.
func (d *drawing) soon() string {
	at := time.Now().Add(time.Duration(d.IntN(500)) * time.Millisecond)
	if last := at.Add(201 * time.Millisecond); last.After(d.settled) {
		d.settled = last
	}
	return literal(at.Format(time.RFC3339Nano)) + "::timestamptz"
}

func (d *drawing) insert(t *table, rows int) string {
	row := func(int) string {
		values := "(" + commas(t.columns, d.value) + ")"
		if t.key == nil && d.oneIn(3) {
			return values + ", " + values
		}
		return values
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES %s ON CONFLICT DO NOTHING", t, commas(t.columns, (*column).quoted), commas(make([]int, rows), row))
}

func (d *drawing) statement() string {
	t := d.anyTable()
	one := "id = " + d.value(t.id)
	some := pick(d.dice, one, one, one, "n = "+d.value(t.n), "part = "+d.value(t.part))
	set := func(c *column) string { return c.quoted() + " = " + d.value(c) }
	switch choice := d.IntN(40); {
	case choice == 0:
		return fmt.Sprintf("TRUNCATE %s; %s", t, d.insert(t, 1+d.IntN(6)))
	case choice < 12:
		return d.insert(t, 1+d.IntN(3))
	case choice < 16:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t, some)
	case choice < 23:
		return fmt.Sprintf("DO $$ BEGIN UPDATE %s SET %s WHERE %s; EXCEPTION WHEN unique_violation THEN END $$", t, set(pick(d.dice, t.id, t.id, t.part)), one)
	case choice < 25:
		return fmt.Sprintf("SAVEPOINT undone; DELETE FROM %s; ROLLBACK TO undone", t)
	}
	changed := slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return c.notNull || !d.oneIn(4) })
	if len(changed) == 0 {
		changed = []*column{t.up}
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t, commas(changed, set), some)
}

func (d *drawing) transaction() string {
	statements := mapped(make([]int, 1+d.IntN(5)), func(int) string { return d.statement() })
	return "BEGIN; " + strings.Join(statements, ";\n\t") + "; COMMIT"
}

// schemaChange gives a migration after which every definition still holds. Most
// of them change rows with nothing in the WAL to say so.
func (d *drawing) schemaChange() string {
	t := d.anyTable()
	switch choice := d.IntN(12); {
	case t.partitions != nil && d.oneIn(2):
		return d.repartition(t)
	case choice == 0:
		c := d.valueColumn()
		t.columns = append(t.columns, c)
		return fmt.Sprintf("ALTER TABLE %s ADD %s DEFAULT %s", t, c.declaration(), d.value(c))
	case choice == 1:
		c := pick(d.dice, t.columns...)
		if c.notNull || c.array {
			c = t.slug
		}
		return fmt.Sprintf("ALTER TABLE %s DROP %s, ADD %s DEFAULT %s", t, c.quoted(), c.declaration(), d.value(c))
	case choice == 2:
		t.n.typ = pick(d.dice, numberKind.types...)
		return fmt.Sprintf("ALTER TABLE %s ALTER n TYPE %s USING 4 - n", t, t.n.typ)
	case choice == 3:
		return fmt.Sprintf("DO $$ BEGIN EXECUTE format('ALTER TYPE mood RENAME VALUE %%L TO %%L', %s, %s); END $$",
			pick(d.dice, moods()...), literal(d.name("mood")))
	case choice == 4:
		old, names := d.name("old"), commas(t.columns, (*column).quoted)
		return fmt.Sprintf("ALTER TABLE %[1]s RENAME TO %[2]s; %[3]s; INSERT INTO %[1]s (%[4]s) SELECT %[4]s FROM %[5]s WHERE n IS DISTINCT FROM 2; DROP TABLE %[5]s",
			t, old, d.create(t), names, quote(t.schema, old))
	case choice == 5:
		// The index halts in between, and must not miss the update.
		return fmt.Sprintf(`BEGIN; ALTER TABLE %[1]s RENAME n TO renamed; COMMIT; BEGIN; UPDATE %[1]s SET renamed = 3 - renamed; COMMIT;
			SELECT pg_sleep(0.2); ALTER TABLE %[1]s RENAME renamed TO n`, t)
	case choice == 6:
		return "VACUUM FULL " + t.String()
	case choice == 7 && !t.id.mapsOtherwise:
		c := pick(d.dice, t.id, t.up)
		c.typ = pick(d.dice, c.types...)
		return fmt.Sprintf("ALTER TABLE %s ALTER %s TYPE %s", t, c.quoted(), c.typ)
	case t.partitions == nil:
		return d.replicaIdentity(t)
	}
	return d.repartition(t)
}
