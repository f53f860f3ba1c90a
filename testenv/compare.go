package testenv

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

// maxExamples is how many documents of each kind of difference a report names.
const maxExamples = 5

// ownField is what waldex adds to a document.
const ownField = "_waldex"

// RequireEqual ends the test unless [OpenSearch.Compare] finds no difference now.
func (s *OpenSearch) RequireEqual(t T, alias string, db *DB, query string) {
	t.Helper()
	Must(t, s.Compare(alias, db, query))
}

// AwaitEqual ends the test unless [OpenSearch.Compare] finds no difference within [Patience].
func (s *OpenSearch) AwaitEqual(t T, alias string, db *DB, query string) {
	t.Helper()
	Eventually(t, func() error { return s.Compare(alias, db, query) })
}

// Compare returns nil if a search of the alias finds exactly the rows of query, whose two columns are an id (text)
// and a document (jsonb), and otherwise an error that shows a few differences. The query runs in UTC, _waldex is
// ignored, and numbers are equal if their exact values are. Compare does not refresh the alias, and it holds only
// an id and a digest of each document in memory.
func (s *OpenSearch) Compare(alias string, db *DB, query string) error {
	type digest = [sha256.Size]byte
	expected, indexed := map[string]digest{}, map[string]digest{}
	var missing, extra, repeated, different tally
	var sides errgroup.Group
	sides.Go(func() error {
		return db.eachExpected(query, func(id string, source []byte) (err error) {
			if _, twice := expected[id]; twice {
				return fmt.Errorf("the query returns id %q twice", id)
			}
			expected[id], err = digestDocument(source)
			return err
		})
	})
	sides.Go(func() error {
		return s.EachDocument(alias, func(hit Hit) (err error) {
			if _, twice := indexed[hit.ID]; twice {
				repeated.add(hit.ID)
				return nil
			}
			indexed[hit.ID], err = digestDocument(hit.Source)
			return err
		})
	})
	err := sides.Wait()
	if err != nil {
		return err
	}
	for id, got := range indexed {
		if want, known := expected[id]; !known {
			extra.add(id)
		} else if got != want {
			different.add(id)
		}
	}
	for id := range expected {
		if _, found := indexed[id]; !found {
			missing.add(id)
		}
	}

	report := missing.line("missing") + extra.line("extra") + repeated.line("found twice") + different.line("different")
	if report == "" {
		return nil
	}
	if different.count > 0 {
		examples := map[string][]byte{}
		err = s.EachDocument(alias, func(hit Hit) error {
			if slices.Contains(different.ids, hit.ID) {
				examples[hit.ID] = hit.Source
			}
			return nil
		})
		if err != nil {
			return err
		}
		err = db.eachExpected(query, func(id string, source []byte) error {
			if indexed, ok := examples[id]; ok {
				if difference := DiffDocuments(indexed, source); difference != "" {
					report += fmt.Sprintf("\n    %q: %s", id, difference)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("%s differs from the %d documents of the SQL:%s", alias, len(expected), report)
}

func (db *DB) eachExpected(query string, visit func(id string, source []byte) error) error {
	return db.session(func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, "SET TimeZone = 'UTC'; SET client_encoding = 'UTF8'; SET extra_float_digits = 1"); err != nil {
			return err
		}
		var id string
		var source []byte
		rows, _ := conn.Query(ctx, query) // the rows report its error
		_, err := pgx.ForEachRow(rows, []any{&id, &source}, func() error { return visit(id, source) })
		return inStatement(err, query)
	})
}

// A tally counts documents and remembers a few of their ids.
type tally struct {
	count int
	ids   []string
}

func (t *tally) add(id string) {
	if t.count++; t.count <= maxExamples {
		t.ids = append(t.ids, id)
	}
}

func (t *tally) line(kind string) string {
	if t.count == 0 {
		return ""
	}
	slices.Sort(t.ids)
	return fmt.Sprintf("\n  %d %s, such as %q", t.count, kind, t.ids)
}

// DiffDocuments describes the first difference between two JSON objects, or returns "" if they are equal by the
// rules of [OpenSearch.Compare].
func DiffDocuments(got, want []byte) string {
	gotDocument, err := parseDocument(got)
	if err != nil {
		return "got " + err.Error()
	}
	wantDocument, err := parseDocument(want)
	if err != nil {
		return "want " + err.Error()
	}
	return diffValues("", gotDocument, wantDocument)
}

func parseDocument(source []byte) (gjson.Result, error) {
	document := gjson.ParseBytes(source)
	if !gjson.ValidBytes(source) || !document.IsObject() {
		return document, fmt.Errorf("something other than a JSON object: %.200q", source)
	}
	return document, nil
}

func digestDocument(source []byte) ([sha256.Size]byte, error) {
	document, err := parseDocument(source)
	return sha256.Sum256(appendCanonical(make([]byte, 0, 2*len(source)), document, ownField)), err
}

// appendCanonical gives the same bytes for equal values, and for no others.
func appendCanonical(out []byte, value gjson.Result, without ...string) []byte {
	switch {
	case value.IsObject():
		members := make([][2]gjson.Result, 0, 4)
		for key, member := range value.ForEach {
			if !slices.Contains(without, key.Str) {
				members = append(members, [2]gjson.Result{key, member})
			}
		}
		slices.SortFunc(members, func(a, b [2]gjson.Result) int { return strings.Compare(a[0].Str, b[0].Str) })
		out = append(out, '{')
		for _, member := range members {
			out = appendCanonical(appendCanonical(out, member[0]), member[1])
		}
		return append(out, '}')
	case value.IsArray():
		out = append(out, '[')
		for _, element := range value.ForEach {
			out = appendCanonical(out, element)
		}
		return append(out, ']')
	case value.Type == gjson.String:
		return append(append(strconv.AppendInt(append(out, 's'), int64(len(value.Str)), 10), ':'), value.Str...)
	case value.Type == gjson.Number:
		return append(append(append(out, 'n'), exactValue(value.Raw)...), ';')
	}
	return append(append(out, value.Raw...), ';')
}

// exactValue spells a number as a fraction in lowest terms, so that 1.50 and 15e-1 read the same.
func exactValue(number string) string {
	if !strings.ContainsAny(number, "-.eE") {
		return number
	}
	if fraction, ok := new(big.Rat).SetString(number); ok {
		return fraction.RatString()
	}
	return number // its exponent is beyond any that Postgres gives
}

func diffValues(path string, got, want gjson.Result) string {
	switch {
	case slices.Equal(appendCanonical(nil, got), appendCanonical(nil, want)):
		return ""
	case got.IsObject() && want.IsObject():
		return diffObjects(path, got.Map(), want.Map())
	case got.IsArray() && want.IsArray() && len(got.Array()) == len(want.Array()):
		elements := got.Array()
		for i, wanted := range want.Array() {
			if difference := diffValues(fmt.Sprintf("%s[%d]", path, i), elements[i], wanted); difference != "" {
				return difference
			}
		}
	}
	return fmt.Sprintf("%s is %s, want %s", path, show(got), show(want))
}

func diffObjects(path string, got, want map[string]gjson.Result) string {
	if path == "" {
		delete(got, ownField)
		delete(want, ownField)
	}
	field := func(key string) string { return strings.TrimPrefix(path+"."+key, ".") }
	for _, key := range slices.Sorted(maps.Keys(want)) {
		value, present := got[key]
		if !present {
			return fmt.Sprintf("%s is absent, want %s", field(key), show(want[key]))
		}
		if difference := diffValues(field(key), value, want[key]); difference != "" {
			return difference
		}
	}
	for _, key := range slices.Sorted(maps.Keys(got)) {
		if _, wanted := want[key]; !wanted {
			return fmt.Sprintf("%s is %s, want no such field", field(key), show(got[key]))
		}
	}
	return ""
}

func show(value gjson.Result) string { return fmt.Sprintf("%.200s", value.Get("@ugly").Raw) }
