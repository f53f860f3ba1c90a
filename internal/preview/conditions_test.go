package preview

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

var conditionSeed = flag.Uint64("conditions.seed", 1, "the first seed of the random conditions")

// verify shares the evaluator, so only Postgres itself can show that it compares wrongly.
func TestRandomConditionsEqualPostgres(t *testing.T) { checkConditions(t, *conditionSeed, 1) }

func checkConditions(t *testing.T, firstSeed, seeds uint64) {
	pg := testenv.NewPostgres(t, testenv.PostgresOptions{Locales: []string{"en_US.UTF-8"}})
	for i, l := range []struct{ name, database string }{{"c", ""}, {"libc", "LOCALE 'en_US.UTF-8'"}, {"icu", "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"}} {
		t.Run(l.name, func(t *testing.T) {
			pg := pg
			if l.name == "icu" && pg.Major != testenv.VersionWithICU() {
				pg = testenv.NewPostgres(t, testenv.PostgresOptions{Version: testenv.VersionWithICU()})
			}
			pg.Open("postgres").Exec(t, "CREATE DATABASE "+l.name+" TEMPLATE template0 "+l.database)
			c := newTranscript(t)
			c.connect(model.DefaultSource, pg.Open(l.name))
			c.run("sql", model.DefaultSource, sampleSchema)
			for seed := firstSeed; seed < firstSeed+seeds; seed++ {
				for j, family := range families {
					d := &drawing{Rand: rand.New(rand.NewPCG(seed, uint64(i*len(families)+j))), family: family}
					c.run("sql", model.DefaultSource, d.table())
					d.check(c, seed)
				}
			}
		})
	}
}

// formula is an expression, and SQL with the same value.
type formula struct{ expression, sql string }

// compose puts formulas into the two patterns.
func compose(expression, sql string, parts ...formula) formula {
	for i, part := range parts {
		place := "$" + strconv.Itoa(i+1)
		expression, sql = strings.ReplaceAll(expression, place, part.expression), strings.ReplaceAll(sql, place, part.sql)
	}
	return formula{"(" + expression + ")", "(" + sql + ")"}
}

// drawing makes rows and formulas for types that can be compared with each other.
type drawing struct {
	*rand.Rand
	family []sample
}

func pick[T any](d *drawing, all ...T) T { return all[d.IntN(len(all))] }

func sqlString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (d *drawing) cell(s sample) string {
	if d.IntN(7) == 0 {
		return "NULL::" + s.sql
	}
	return sqlString(pick(d, slices.Concat(s.literals, s.stored)...)) + "::" + s.sql
}

func (d *drawing) table() string {
	const rowCount = 16
	script := "DROP SCHEMA IF EXISTS drawn CASCADE; CREATE SCHEMA drawn; CREATE TABLE drawn.one AS SELECT 1 AS id; ALTER TABLE drawn.one ADD PRIMARY KEY (id);"
	columns := "id int PRIMARY KEY, one int, next_id int, flag bool"
	for _, s := range d.family {
		script += fmt.Sprintf("CREATE TYPE drawn.pair_%s AS (v %s, n int);", s.name, s.sql)
		columns += fmt.Sprintf(", a_%[1]s %[2]s, b_%[1]s %[2]s, list_%[1]s %[2]s[], pair_%[1]s drawn.pair_%[1]s", s.name, s.sql)
	}
	script += "CREATE TABLE drawn.samples (" + columns + ");"
	for id := range rowCount {
		row := fmt.Sprintf("%d, 1, %d, %s", id, d.IntN(rowCount/3)-1, pick(d, "true", "false", "NULL"))
		for _, s := range d.family {
			list := make([]string, d.IntN(5))
			for i := range list {
				list[i] = d.cell(s)
			}
			row += fmt.Sprintf(", %s, %s, ARRAY[%s]::%s[], ROW(%s, 1)", d.cell(s), d.cell(s), strings.Join(list, ", "), s.sql, d.cell(s))
		}
		script += "INSERT INTO drawn.samples VALUES (" + row + ");"
	}
	return script
}

func (d *drawing) literal(s sample) formula {
	text := pick(d, s.literals...)
	if s.bare {
		return formula{"(" + text + ")", "(" + text + ")"}
	}
	return formula{strconv.Quote(text), sqlString(text)}
}

// of fills in the type's name, and has SQL compare text by bytes.
func (s sample) of(expression, sql string) formula { return s.cast(expression, sql, "numeric") }

func (s sample) listOf(expression, sql string) formula { return s.cast(expression, sql, "numeric[]") }

func (s sample) cast(expression, sql, jsonAs string) formula {
	if s.json {
		sql = "(" + sql + ")::" + jsonAs
	}
	if s.text {
		sql = "(" + sql + `) COLLATE "C"`
	}
	return compose(strings.ReplaceAll(expression, "@", s.name), strings.ReplaceAll(sql, "@", s.name))
}

// column is a value by one of the ways in which an expression can come to see it.
func (d *drawing) column(s sample) formula {
	return pick(d, s.of("a_@", "r.a_@"), s.of("b_@", "r.b_@"), s.of("a_@", "r.a_@"), s.of("pair_@.v", "(r.pair_@).v"),
		s.of("first(list_@)", "r.list_@[1]"), s.of("next.a_@", "next.a_@"), s.of("next.copy_@", "next.b_@"), s.of("copy_@", "r.b_@"),
		s.of("let v = a_@; v", "r.a_@"), s.of("{v: b_@}.v", "r.b_@"))
}

func (d *drawing) list(s sample) formula {
	kids := "ARRAY(SELECT k.%s_@ FROM drawn.samples k WHERE k.next_id = r.id ORDER BY k.id)"
	return pick(d, s.listOf("list_@", "r.list_@"), s.listOf("[a_@, b_@]", "ARRAY[r.a_@, r.b_@]"),
		s.listOf("map(kids, .a_@)", fmt.Sprintf(kids, "a")), s.listOf("plucked_@", fmt.Sprintf(kids, "b")))
}

// value has the one type. Which of two equal values it takes is not defined.
func (d *drawing) value(s sample) formula {
	switch d.IntN(10) {
	case 0:
		return compose("min($1, $2)", "least($1, $2)", d.column(s), d.column(s))
	case 1:
		return compose("max($1, $2)", "greatest($1, $2)", d.column(s), d.literal(s))
	case 2:
		return compose("max($1)", "SELECT x FROM unnest($1) x ORDER BY x DESC NULLS LAST LIMIT 1", d.list(s))
	case 3:
		return compose("get(sort($1), 1)", "SELECT x FROM unnest($1) x ORDER BY x OFFSET 1 LIMIT 1", d.list(s))
	case 4:
		return compose("$1 ?? $2", "coalesce($1, $2)", d.column(s), d.literal(s))
	}
	return d.column(s)
}

// blend has the type that Postgres finds for two.
func (d *drawing) blend() formula {
	a, b := pick(d, d.family...), pick(d, d.family...)
	// Postgres finds none for citext and char(n).
	if d.IntN(2) == 0 || strings.Contains(a.name+b.name, "char") && strings.Contains(a.name+b.name, "citext") {
		return d.column(a)
	}
	return pick(d, compose("$1 ?? $2", "coalesce($1, $2)", d.column(a), d.column(b)),
		compose("flag ? $1 : $2", "CASE WHEN r.flag THEN $1 ELSE $2 END", d.column(a), d.column(b)))
}

func (d *drawing) comparison(left, right formula) formula {
	if d.IntN(4) == 0 {
		left, right = right, left
	}
	switch op := pick(d, "==", "==", "!=", "<", "<=", ">", ">="); op {
	case "==":
		return compose("$1 == $2", "$1 IS NOT DISTINCT FROM $2", left, right)
	case "!=":
		return compose("$1 != $2", "$1 IS DISTINCT FROM $2", left, right)
	default:
		return compose("$1 "+op+" $2", "coalesce($1 "+op+" $2, false)", left, right)
	}
}

// sum is arithmetic on numbers of the given types.
func (d *drawing) sum(types []sample, depth int) formula {
	s := pick(d, types...)
	if depth == 0 {
		return pick(d, d.column(s), d.column(s), d.literal(s))
	}
	op := pick(d, "+", "-", "*")
	return pick(d, compose("$1 "+op+" $2", "$1 "+op+" $2", d.sum(types, depth-1), d.sum(types, depth-1)),
		compose("$1 "+op+" $2", "$1 "+op+" $2", d.column(s), d.sum(types, depth-1)),
		compose("sum($1)", "SELECT coalesce(sum(x), 0) FROM unnest($1) x", d.list(s)),
		compose("-$1", "-$1", d.column(s)), compose("abs($1)", "abs($1)", d.column(s)))
}

func (d *drawing) condition() formula {
	s := pick(d, d.family...)
	switch choice := d.IntN(16); {
	case choice == 0:
		first, second := d.comparison(d.value(s), d.literal(s)), d.comparison(d.blend(), d.blend())
		return pick(d, compose("$1 && !$2", "$1 AND NOT $2", first, second), compose("$1 || !flag", "$1 OR NOT r.flag", first))
	case choice == 1:
		return compose("$1 in [$2, $3, $4]", "$1 IS NOT DISTINCT FROM $2 OR $1 IS NOT DISTINCT FROM $3 OR $1 IS NOT DISTINCT FROM $4",
			d.value(s), d.literal(s), d.literal(s), d.column(s))
	case choice == 2:
		return compose("$1 in $2", "EXISTS (SELECT FROM unnest($2) x WHERE $1 IS NOT DISTINCT FROM x)", pick(d, d.literal(s), d.blend()), d.list(s))
	case choice == 3:
		each := d.comparison(formula{"#", "x"}, d.literal(s))
		return compose("count($1, $2)", "SELECT count(*) FROM unnest($1) x WHERE $2", d.list(s), each)
	case choice == 4:
		return compose(pick(d, "len(uniq($1))", "len(groupBy($1, #))"), "SELECT count(*) FROM (SELECT DISTINCT unnest($1)) u", d.list(s))
	case choice == 5:
		return compose("join(map(sortBy(kids, $1), .id), ',')",
			"SELECT coalesce(string_agg(k.id::text, ',' ORDER BY $2, k.id), '') FROM drawn.samples k WHERE k.next_id = r.id",
			s.of(".a_@", ""), s.of("", "k.a_@"))
	case choice == 6:
		return pick(d, compose("$1 == [$2]", "$1 IS NOT DISTINCT FROM ARRAY[$2]", s.listOf("take(list_@, 1)", "r.list_@[:1]"), s.of("a_@", "r.a_@")),
			compose("pair_"+s.name+" == next.pair_"+s.name, "r.pair_"+s.name+" IS NOT DISTINCT FROM next.pair_"+s.name))
	case choice == 7 && s.text:
		// citext's functions fold by the collation that they are given, and its operators by the database's.
		return pick(d, compose("$1 contains $2", `coalesce(strpos($1 COLLATE "default", $2) > 0, false)`, d.column(s), d.literal(s)),
			compose("$1 startsWith $2", `coalesce(strpos($1 COLLATE "default", $2) = 1, false)`, d.column(s), d.literal(s)),
			compose("len($1)", "length($1)", d.column(s)), compose(`$1 + "|"`, "$1 || '|'", d.column(s)))
	case choice == 7 && s.time:
		return compose("string($1)", "to_jsonb($1) #>> '{}'", compose("$1 ?? $2", "coalesce($1, $2)", d.blend(), d.literal(s)))
	case choice < 11 && s.finite:
		exact := compose("$1 + $2", "$1 + $2", d.sum(d.family[:2], 2), d.column(d.family[0]))
		round := pick(d, "round", "floor", "ceil", "")
		return pick(d, d.comparison(d.sum(d.family, 2), d.sum(d.family, 1)), compose("string("+round+"($1))", round+"($1)::text", exact),
			compose("int($1)", "trunc($1)", d.column(d.family[0])))
	case choice < 13:
		return d.comparison(d.value(s), d.literal(s))
	case choice == 13:
		return d.comparison(d.value(s), d.value(s))
	}
	return d.comparison(d.blend(), d.blend())
}

// definition has all rows as an embed of one document, so that one preview evaluates everything.
func (d *drawing) definition(conditions []formula) string {
	var columns, copies, plucks, computed []string
	for _, s := range d.family {
		columns = append(columns, "a_"+s.name, "pair_"+s.name)
		copies = append(copies, fmt.Sprintf("copy_%[1]s: b_%[1]s", s.name))
		plucks = append(plucks, fmt.Sprintf("plucked_%[1]s: {table: drawn.samples, join: {id: next_id}, pluck: b_%[1]s}", s.name))
	}
	for _, condition := range conditions {
		computed = append(computed, condition.expression)
	}
	// NaN is no result, so those types are copied by an embed of the row itself.
	self, ownCopies := "", strings.Join(copies, ", ")+", "
	nextCopies := "computed: {" + strings.Join(copies, ", ") + "}, columns: [" + strings.Join(columns, ", ") + "]"
	if slices.ContainsFunc(d.family, func(s sample) bool { return slices.Contains(s.stored, "NaN") }) {
		renamed := "{" + strings.Join(copies, "}, {") + "}"
		self, ownCopies = "self: {table: drawn.samples, join: {id: id}, flatten: true, columns: ["+renamed+"]}, ", ""
		nextCopies = "columns: [" + renamed + ", " + strings.Join(columns, ", ") + "]"
	}
	return fmt.Sprintf(`table: drawn.one
columns: []
embed:
  rows:
    table: drawn.samples
    join: {id: one}
    pluck: results
    computed: {%sresults: %q}
    embed: {%snext: {table: drawn.samples, join: {next_id: id}, %s},
      kids: {table: drawn.samples, join: {id: next_id}, columns: [id, %s]}, %s}`,
		ownCopies, "["+strings.Join(computed, ", ")+"]", self, nextCopies, strings.Join(columns, ", "), strings.Join(plucks, ", "))
}

func (d *drawing) check(c *transcript, seed uint64) {
	conditions := make([]formula, 60*len(d.family))
	var results []string
	for i := range conditions {
		conditions[i] = d.condition()
		results = append(results, "to_jsonb("+conditions[i].sql+")")
	}
	db := c.databases[model.DefaultSource]
	var want [][]any
	testenv.Must(c, db.Scan(&want, "SELECT jsonb_agg(ARRAY["+strings.Join(results, ", ")+"] ORDER BY r.id) "+
		"FROM drawn.samples r LEFT JOIN drawn.samples next ON next.id = r.next_id"))

	c.run("index", model.DefaultSource, d.definition(conditions))
	def, err := c.definition()
	testenv.Must(c, err)
	document, err := c.assemble(def, "1")
	if err != nil {
		c.Errorf("seed %d, %s: %v", seed, d.family[0].name, err)
		return
	}
	var got struct{ Rows [][]any }
	testenv.Must(c, json.Unmarshal(document.Body, &got))
	for i, condition := range conditions {
		for id := range want {
			if got.Rows[id][i] != want[id][i] {
				c.Errorf("seed %d: %s is %v, but %s is %v, for\n%s", seed, condition.expression, got.Rows[id][i], condition.sql, want[id][i],
					testenv.Value[string](c, db, "SELECT to_jsonb(r)::text FROM drawn.samples r WHERE id = $1", id))
				break
			}
		}
	}
}
