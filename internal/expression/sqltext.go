package expression

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

// sqlString is string() in a join, where it must equal a text that Postgres has made of the value.
var sqlString = function{takes: []kinds{ordered}, seesTypes: true, gives: always(String), run: func(m *machine, args []any) any {
	switch value := args[0].(type) {
	case float32:
		return m.floatText(float64(value), 32, 1e6)
	case float64:
		return m.floatText(value, 64, 1e15)
	case *typed:
		return value.sqlText()
	}
	return m.text(args[0])
}}

// mustHaveSQLText refuses an argument of sqlString whose text in Postgres cannot be told from its JSON.
func mustHaveSQLText(argument term) {
	const lacks = "in a join, string() gives Postgres's text, which is not known for %v; %s"
	switch {
	case argument.Kind == ListKind:
		fail(argument.at, lacks, argument.Type, "to join by each element, write map(LIST, string(#))")
	case argument.Kind == ObjectKind || argument.SQL.IsShape():
		fail(argument.at, lacks, argument.Type, "name a part of it, as in string(COLUMN.KEY)")
	case argument.SQL.is("money"):
		fail(argument.at, lacks, argument.Type, "join it to a column of that type, or write the document with query")
	}
}

func (v *typed) sqlText() string {
	switch {
	case v.of.IsTime():
		return TimeText(v.text)
	case !v.of.is(inetRule) || strings.Contains(v.text, "/"):
		return plain(v).(string)
	case strings.Contains(v.text, ":"):
		return v.text + "/128"
	}
	return v.text + "/32"
}

// TimeText turns a time as a document has it into Postgres's text in UTC.
func TimeText(iso string) string {
	return strings.Replace(strings.Replace(iso, "T", " ", 1), "+00:00", "+00", 1)
}

func (m *machine) floatText(number float64, bits int, exponentFrom float64) string {
	size := math.Abs(number)
	switch {
	case math.IsNaN(size) || math.IsInf(size, 0):
		return m.text(number)
	case size == 0 || size < exponentFrom && (size >= 1e-4 || bits == 32 && float32(size) == 1e-4):
		return strconv.FormatFloat(number, 'f', -1, bits)
	}
	// Unlike Go, Postgres takes more digits than a decimal that lies halfway to the next float.
	text := strconv.FormatFloat(number, 'e', -1, bits)
	for decimals := 1; !nearestTo(number, bits, text); decimals++ {
		text = strconv.FormatFloat(number, 'e', decimals, bits)
	}
	return text
}

// nearestTo reports whether a decimal is nearer to the number than to any other float.
func nearestTo(number float64, bits int, decimal string) bool {
	if read, err := strconv.ParseFloat(decimal, bits); err != nil || read != number {
		return false
	}
	mirrored, _ := new(big.Rat).SetString(decimal)
	mirrored.Sub(mirrored.Add(mirrored, mirrored), new(big.Rat).SetFloat64(number))
	other, exact := mirrored.Float64()
	return !exact || other == number || bits == 32 && float64(float32(other)) != other
}
