package replication

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"waldex/internal/model"
	"waldex/internal/plan"
)

var uuidText = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Sieve gives a condition on the table t that holds for at least the rows which a lookup finds for
// some probes, and its parameters, which are arrays. Postgres cannot run an expression of a join,
// so its caller does that on the rows that are left.
func Sieve(table *plan.Table, by *plan.Lookup, probes []model.Probe) (condition string, arrays [][]string) {
	terms := []string{"true"}
	for i := range by.Columns {
		term, convert := sieveTerm(table, &by.Columns[i])
		if term == nil {
			continue
		}
		var texts []string
		for _, probe := range probes {
			if text, possible := convert(probe.Values[i].Text()); possible {
				texts = append(texts, text)
			}
		}
		arrays = append(arrays, texts)
		terms = append(terms, term(len(arrays)))
	}
	return strings.Join(terms, " AND "), arrays
}

// sieveTerm knows columns and conversions of the usual types. convert reports false for a value that no row can have.
func sieveTerm(table *plan.Table, key *plan.KeyColumn) (term func(parameter int) string, convert func(string) (string, bool)) {
	function, num := key.Conversion()
	if key.Expression == nil {
		num = key.Num
	}
	column := table.Column(num)
	if column == nil || key.Cast != "" || key.Kind == model.PaddedKey || key.Kind == model.FoldedKey {
		return nil, nil
	}
	name := pgx.Identifier{"t", column.Name}.Sanitize()
	among := func(value, of string) func(int) string {
		return func(parameter int) string { return fmt.Sprintf("%s = ANY ($%d::%s[])", value, parameter, of) }
	}
	switch of := column.Type; {
	case of.Class == plan.Integer:
		return among(name, "int8"), integerText
	case of.Class == plan.Text && function == "int":
		return among("ltrim("+name+"::text, '+0-')", "text"), func(text string) (string, bool) {
			digits, possible := integerText(text)
			return strings.TrimLeft(digits, "-0"), possible
		}
	case function == "int":
	case of.Name == "uuid":
		return among(name, "uuid"), func(text string) (string, bool) { return text, uuidText.MatchString(text) }
	case of.Class == plan.Text:
		return among(name+"::text", "text"), func(text string) (string, bool) { return text, !strings.Contains(text, "\x00") }
	}
	return nil, nil
}

// integerText gives a number as a bigint is written, if one equals it.
func integerText(text string) (string, bool) {
	if !decimalText.MatchString(text) {
		return "", false
	}
	number, _ := new(big.Rat).SetString(text)
	if number == nil || !number.IsInt() || !number.Num().IsInt64() {
		return "", false
	}
	return number.RatString(), true
}

var decimalText = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
