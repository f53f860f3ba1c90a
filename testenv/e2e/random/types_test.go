package random

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// dice draws all that is random in a trial.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// kind is types that Postgres compares with each other, and SQL for values of all of them.
type kind struct {
	types  []string
	values []string
	// unsorted is set where order_by is refused.
	unsorted bool
	// mapsOtherwise is set on a kind of key whose types do not share a mapping.
	mapsOtherwise bool
}

func literals(texts ...string) []string {
	for i, text := range texts {
		texts[i] = literal(text)
	}
	return texts
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

const prelude = `
	CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION vector;
	CREATE SCHEMA "Other Schema";
	CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad', 'a "b"', 'Z', 'calm');
	CREATE TYPE pair AS (amount numeric, "The Name" text, feeling mood);
	CREATE DOMAIN counter AS bigint CHECK (VALUE > -100)`

// moods go by place, so that they outlast a rename.
func moods() (values []string) {
	for i := range 6 {
		values = append(values, fmt.Sprintf("(enum_range(NULL::mood))[%d]", i+1))
	}
	return values
}

// keyKinds have few values, so that joins match and writes collide.
var keyKinds = []*kind{
	{types: []string{"smallint", "integer", "bigint"}, values: []string{"-3", "0", "1", "2", "9", "10", "11", "300"}},
	{types: []string{"integer", "counter", "numeric", "numeric(8,2)"}, values: []string{"-3", "0", "1", "1.0", "2.00", "2", "10", "2.5", "100"}, mapsOtherwise: true},
	{types: []string{"text", "varchar(40)"}, values: literals("a", "A", "a b", "é", "a|b", `a\`, "10", "9", `it's "x"`, "a/b?c#d")},
	{types: []string{"citext"}, values: literals("a", "A", "b", "B", "ab", "aB", "c", "Z", "_")},
	{types: []string{"char(4)"}, values: literals("a", "a ", "b", "ab", " a", "Z", "abcd")},
	{types: []string{"text", "char(4)"}, values: literals("a", "a ", "b", "ab", "b  ", "Z", "abcd"), mapsOtherwise: true},
	{types: []string{"integer", "real", "double precision"}, values: []string{"-3", "0", "1", "2", "0.1", "2.5", "10"}, mapsOtherwise: true},
	{types: []string{"date", "timestamp"}, values: literals("2024-02-29", "2024-02-29 10:00", "1999-12-31", "infinity", "2024-03-01"), mapsOtherwise: true},
	{types: []string{"date"}, values: literals("2024-02-29", "1999-12-31", "0044-03-15 BC", "infinity", "-infinity", "12000-01-01", "2024-03-01")},
	{types: []string{"timestamptz"}, values: literals("2024-03-01 09:30+00", "2024-03-01 10:30+01", "2024-03-01 09:30:00.5+00",
		"2024-03-01 00:00+00", "1969-12-31 23:59:59.999999+00", "infinity", "0001-01-01 00:00+00 BC")},
	{types: []string{"mood"}, values: moods()},
	{types: []string{"uuid"}, values: literals("00000000-0000-0000-0000-000000000000", "0a000000-0000-4000-8000-000000000001",
		"90000000-0000-4000-8000-000000000002", "A0000000-0000-4000-8000-000000000003", "ffffffff-ffff-ffff-ffff-ffffffffffff")},
}

// toasted is stored out of line, where a column's storage is external.
func toasted(seed string) string { return "repeat(md5(" + literal(seed) + "), 70)" }

var (
	partKind   = &kind{types: []string{"integer"}, values: []string{"1", "2", "3"}}
	numberKind = &kind{types: []string{"smallint", "integer", "bigint"}, values: []string{"-1", "0", "1", "2", "3", "4", "5"}}
	flagKind   = &kind{types: []string{"boolean"}, values: []string{"true", "true", "false"}}
	// momentKind also has values that are about to pass; see drawing.soon.
	momentKind = &kind{types: []string{"timestamptz"}, values: literals("2001-01-01", "2999-01-01", "infinity")}
	slugKind   = &kind{types: []string{"text", "varchar(20)"}, values: literals("a", "b", "c", "d", "e", "", "x|y", `x\`, "ü 1", `"q"`)}
	bodyKind   = &kind{types: []string{"text"}, values: []string{toasted("a"), toasted("b"), toasted("c"), "''", `E'line\n\t"two" \\ 😀'`}}
)

var valueKinds = append([]*kind{
	{types: []string{"bigint"}, values: literals("9007199254740993", "-9223372036854775808", "0")},
	{types: []string{"numeric"}, values: literals("1234567890123456789012345678901234567890.5", "NaN", "-0.000", "1e-20", "Infinity", "7")},
	{types: []string{"real", "double precision"}, values: literals("0.1", "-1.5e30", "NaN", "-Infinity", "0", "1e-7")},
	{types: []string{"timestamp"}, values: literals("2024-03-01 09:30", "2024-03-01 09:30:00.25", "-infinity", "0100-01-01 12:00 BC")},
	{types: []string{"time"}, values: literals("00:00", "09:30:00.5", "09:30", "24:00")},
	{types: []string{"bytea"}, values: append(literals(`\x`, `\x00ff`, `\x7f`), toasted("d")+"::bytea")},
	{types: []string{"interval"}, values: literals("1 year 2 days", "-00:00:01.5", "0"), unsorted: true},
	{types: []string{"inet"}, values: literals("192.0.2.1", "2001:db8::/32"), unsorted: true},
	{types: []string{"int4range", "numrange"}, values: literals("[1,5]", "empty", "(,3)"), unsorted: true},
	{types: []string{"json", "jsonb"}, unsorted: true, values: append(
		literals(`{"a": [1, {"b": null}], "a.b": 1e2}`, `"text"`, `[]`, `null`, `{"k": 1, "k": 12345678901234567890123}`), "to_jsonb("+toasted("e")+")")},
	{types: []string{"text[]"}, values: append(literals(`{}`, `{a,NULL,"b,\"c"}`, `{{a,b},{c,d}}`, `[0:1]={x,"NULL"}`), "ARRAY["+toasted("f")+"]"), unsorted: true},
	{types: []string{"integer[]", "numeric[]"}, values: literals(`{}`, `{1,NULL,3}`, `{{1},{2}}`), unsorted: true},
	{types: []string{"pair"}, values: append(literals(`(,,)`, `(1.50,"a ""b"", c",)`), "ROW(2, '', "+moods()[1]+")"), unsorted: true},
	{types: []string{"hstore"}, values: literals(``, `a=>1, "b c"=>NULL`), unsorted: true},
	{types: []string{"vector(3)"}, values: literals(`[1,2,3]`, `[0.5,-0.25,0]`), unsorted: true},
}, keyKinds...)
