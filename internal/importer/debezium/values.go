package debezium

import (
	"cmp"
	"slices"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

// encoding is a kind of column that the pipeline writes otherwise than to_jsonb does.
type encoding struct {
	// types are Postgres's names, parted by spaces.
	types, kind, was, is string
}

// encodings follows the connector's modes.
func (s *source) encodings() []encoding {
	mode := func(key, fallback string) string { return cmp.Or(strings.ToLower(s.plain(key)), fallback) }
	list := []encoding{
		{"timestamptz timetz", "time with a zone", "text in UTC that ends in Z", "text that ends in an offset, +00:00 for a timestamp"},
		{"json jsonb", "JSON", "a string", "the JSON itself, which can be searched once mappings says how"},
		{"bytea", "bytea", mode("binary.handling.mode", "base64") + " text", `hex text that starts with \x`},
		{"bit varbit point geometry geography money vector halfvec", "bit, geometric, money or vector", "in Debezium's own form", "as to_jsonb gives it"},
	}
	switch precision := mode("time.precision.mode", "adaptive"); precision {
	case "isostring":
		list = append(list, encoding{"date time timestamp", "date or time", "text that ends in Z", "text with no zone"})
	default:
		unit := cmp.Or(map[string]string{"connect": "milliseconds", "microseconds": "microseconds", "nanoseconds": "nanoseconds"}[precision], "milli- or microseconds")
		list = append(list,
			encoding{"date", "date", "a number counted from 1970", `text such as "2024-03-01", mapped as a date`},
			encoding{"timestamp time", "timestamp or time", "a number of " + unit, `text such as "2024-03-01T09:30:00" or "09:30:00"`})
	}
	switch mode("decimal.handling.mode", "precise") {
	case "double":
		list = append(list, encoding{"numeric", "numeric", "rounded to a double", "a number with all its digits"})
	case "string":
		list = append(list, encoding{"numeric", "numeric", "a string", "a number"})
	default:
		list = append(list, encoding{"numeric", "numeric", "a double or base64 text, as the converter and the sink had it", "a number with all its digits"})
	}
	was := "a number of microseconds"
	if mode("interval.handling.mode", "numeric") == "string" {
		was = "ISO 8601 text"
	}
	list = append(list, encoding{"interval", "interval", was, `text such as "1 day 02:00:00"`})
	if mode("hstore.handling.mode", "json") == "json" {
		list = append(list, encoding{"hstore", "hstore", "a string", "an object"})
	}
	return list
}

// noteValues names the fields whose values change form, or only their kinds if the catalog is not at hand.
func (s *source) noteValues(index *draft.Index) {
	for _, e := range s.encodings() {
		var names []string
		for _, field := range index.List {
			if field.Type != nil && field.Expression == "" && slices.Contains(strings.Fields(e.types), cmp.Or(field.Type.Element, field.Type).Name) {
				names = append(names, field.Name)
			}
		}
		if s.draft.Database == nil {
			s.out.Differences.Addf("Any %s column was %s, and is now %s.", e.kind, e.was, e.is)
		} else if len(names) > 0 {
			s.out.Differences.Addf("%s: %s: was %s, and is now %s.", index.Name, draft.Names(names), e.was, e.is)
		}
	}
	if s.draft.Database == nil {
		s.out.Differences.Addf("An enum or a uuid is a keyword with no .keyword subfield. Import with --url, which maps them as they were, " +
			"and names the columns whose values change.")
	}
	if s.draft.Database == nil || slices.ContainsFunc(index.List, func(f draft.Field) bool { return f.Is(plan.Composite) }) {
		s.out.Differences.Addf("Columns of types that Debezium does not know, such as composite ones, are there as to_jsonb gives them, if columns has them.")
	}
	s.out.Differences.Addf("A long value that an update left unchanged is now whole, where Debezium may have sent a placeholder. " +
		"NULL is now null, where a converter may have put the column's default.")
	s.out.Differences.Addf("The mapping now follows the column types. Index templates apply only if they match NAME_v1, " +
		"and what you set on the old index is not in these files: copy it to settings and mappings.")
}
