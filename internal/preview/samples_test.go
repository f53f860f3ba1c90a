package preview

import "strings"

// sample is a type with values that are easy to compare wrongly.
type sample struct {
	name, sql string
	// literals are also stored, and stored are never literals.
	literals, stored []string
	// bare literals have no quotes. Arithmetic on finite values cannot fail.
	bare, finite, text, time bool
	// json holds numbers, which SQL must cast to compare.
	json bool
}

const sampleSchema = `CREATE EXTENSION citext; CREATE EXTENSION ltree;
	CREATE TYPE rank AS ENUM ('guest', 'staff', 'boss'); ALTER TYPE rank ADD VALUE 'Temp' BEFORE 'staff';
	CREATE DOMAIN email AS citext; CREATE DOMAIN price AS numeric(12, 2); CREATE DOMAIN moment AS timestamptz`

func split(values string) []string { return strings.Split(values, "|") }

var (
	words   = split("|a|A|a |A  | a|a\t|b|B|ab|Åsa|åsa|ipek|İpek|Ipek|ß|SS|ΟΔΟΣ|οδος|οδοσ|é|Z")
	moments = split("2025-05-02|2025-5-2|2025-05-02 09:00|2025-05-02T07:00:00Z|2025-05-02 09:00:00+02|2025-05-02T09:00:00.5+02:00|" +
		"2025-05-02 07:00:00.000001|2025-05-01 24:00|2025-05-01 23:30-0100|2025-05-02 07:00 UTC|2025-05-03|1969-12-31 23:59:59.999999|" +
		"0044-03-15 BC|0001-02-29 12:00:00 BC|0999-01-01|10000-01-01|2024-02-29|infinity|-infinity")
	exact    = split("0|0.1|0.10|0.1000000000000000000001|-2.5|7|7.0|9007199254740993|9007199254740992.5|1e30")
	specials = split("NaN|Infinity|-Infinity")
)

// families are the groups of types that Postgres compares with each other.
var families = [][]sample{
	{
		{name: "text", sql: "text", literals: words, text: true},
		{name: "varying", sql: "varchar(9)", literals: words, text: true},
		{name: "char", sql: "char(6)", literals: words, text: true},
		{name: "citext", sql: "citext", literals: words, text: true},
		{name: "citext_domain", sql: "email", literals: words, text: true},
	},
	{{name: "name", sql: "name", literals: words, text: true}},
	{
		{name: "numeric", sql: "numeric", literals: split("0|0.1|0.10|0.2|0.3|-0.5|2.5|19.99|1e3|-0.001|0.1000000000000000000001"), bare: true, finite: true},
		{name: "price", sql: "price", literals: split("0.10|0.20|19.99|-2.50|1.5|7"), bare: true, finite: true},
		{name: "int", sql: "int", literals: split("0|1|-1|3|7"), bare: true, finite: true},
		{name: "double", sql: "float8", literals: split("0|0.1|0.2|0.3|-2.5|19.99"), bare: true, finite: true},
		{name: "real", sql: "real", literals: split("0|0.1|0.3|0.5|-2.5|19.99"), bare: true, finite: true},
	},
	{
		{name: "bigint", sql: "bigint", literals: split("0|-1|16777217|9007199254740992|9007199254740993|9223372036854775807"), bare: true},
		{name: "numeric", sql: "numeric", literals: split("0.1|9007199254740992.5|9007199254740993.0|1e30|-0.0"), stored: specials, bare: true},
		{name: "double", sql: "float8", literals: split("0.1|9007199254740992|1e30|1e-30"), stored: append(split("-0"), specials...), bare: true},
		{name: "real", sql: "real", literals: split("0.1|16777216|16777217|1e30"), stored: specials, bare: true},
	},
	{
		{name: "date", sql: "date", literals: moments, time: true},
		{name: "timestamp", sql: "timestamp", literals: moments, time: true},
		{name: "timestamptz", sql: "timestamptz", literals: moments, time: true},
		{name: "moment", sql: "moment", literals: moments, time: true},
	},
	{{name: "bool", sql: "bool", literals: split("true|false"), bare: true}},
	{{name: "rank", sql: "rank", literals: split("guest|Temp|staff|boss")}},
	{{name: "time", sql: "time", literals: split("00:00|9:00|09:00:00|09:00:00.5|09:00:00.45|10:00|09:00+02|23:59:59.999999|24:00")}},
	{{name: "timetz", sql: "timetz", literals: split("09:00|09:00Z|11:00+02|04:00-05|09:00:00.5+00|00:30+05:30|23:00-11|09:00:10+00:00:10")}},
	{{name: "interval", sql: "interval", literals: split("0 s|1 day|24 hours|24:00|1 mon|30 days|720:00:00|1 year|360 days|1.5 years|365 days|" +
		"90 minutes|1.5 hours|1:30|-1 day +02:00|-22 hours|22h ago|1 day -00:00:00.5|2 weeks|P1M|PT1H30M|P1Y6M|0.5 months|10 ms|-1 years -2 mons +3 days|" +
		"178000000 years|2000000000 days")}},
	{{name: "uuid", sql: "uuid", literals: split("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11|" +
		"{a0eebc999c0b4ef8bb6d6bb9bd380a11}|B0000000-0000-0000-0000-000000000000|00000000-0000-0000-0000-000000000000|ffffffffffffffffffffffffffffffff")}},
	{
		{name: "inet", sql: "inet", literals: split("10.0.0.9|10.0.0.10|10.0.0.9/32|10.0.0.9/8|10.1.0.0/8|10.0.0.0/8|9.255.0.1|10.0.0.0/7|" +
			"192.168.0.1|::1|0:0::1|::ffff:10.0.0.9|::10.0.0.9|2001:DB8::1|2001:db8::1/32")},
		{name: "cidr", sql: "cidr", literals: split("0.0.0.0/0|10.0.0.0/8|10.0.0.0/16|10.0.0.9/32|9.0.0.0/8|10.128.0.0/9|::/0|2001:db8::/32")},
	},
	{{name: "macaddr", sql: "macaddr", literals: split("08:00:2b:01:02:03|08-00-2B-01-02-03|0800.2b01.0203|08002B010204|ff:00:00:00:00:00")}},
	{{name: "macaddr8", sql: "macaddr8", literals: split("08:00:2b:01:02:03|08:00:2B:FF:FE:01:02:03|08002b0102030405|ff:00:00:00:00:00:00:00")}},
	{{name: "money", sql: "money", literals: split("0|9|9.00|10.5|1,000.00|1000|999.99|-0.50|-1|-1,000.01|92233720368547758.07")}},
	{{name: "bytea", sql: "bytea", literals: split(`|\x|\x00|\x00ff|\x00FF|\xff|abc|\x616263|\x6162`)}},
	{
		{name: "varbit", sql: "varbit", literals: split("|0|00|01|1|10|100|100000000|011111111")},
		{name: "bit", sql: "bit(3)", literals: split("000|001|100|111|10")},
	},
	{
		{name: "jsonb", sql: "jsonb", literals: exact, bare: true, json: true},
		{name: "numeric", sql: "numeric", literals: exact, bare: true},
	},
	{{name: "oid", sql: "oid", literals: split("0|9|10|4294967295")}},
	{{name: "xid8", sql: "xid8", literals: split("3|9|10|9223372036854775808")}},
	{{name: "lsn", sql: "pg_lsn", literals: split("0/9|0/10|0/a|0/A|F/0|10/0")}},
	{{name: "byte", sql: `"char"`, literals: split("|a|B|b|~")}},
	{{name: "ltree", sql: "ltree", literals: split("a|a.b|a.B|a_b|a0|ab|a.b.c|b")}},
}
