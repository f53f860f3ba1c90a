package decoder

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"waldex/internal/model"
	"waldex/internal/plan"
)

func arrayOf(element *plan.Type) *plan.Type {
	return &plan.Type{Name: "_" + element.Name, Class: plan.Array, Element: element, Delimiter: ','}
}

var (
	intType    = &plan.Type{OID: 23, Name: "int4", Class: plan.Integer}
	textType   = &plan.Type{OID: 25, Name: "text", Class: plan.Text}
	jsonType   = &plan.Type{OID: 114, Name: "json", Class: plan.JSON}
	boolType   = &plan.Type{Name: "bool", Class: plan.Boolean}
	floatType  = &plan.Type{Name: "float8", Class: plan.Float}
	timeType   = &plan.Type{Name: "timestamptz", Class: plan.TimestampTZ}
	hstoreType = &plan.Type{Name: "hstore", Class: plan.Hstore}
	vectorType = &plan.Type{Name: "vector", Class: plan.Vector}
	pairType   = &plan.Type{Name: "pair", Class: plan.Composite, Fields: []plan.Column{
		{Name: "names", Type: arrayOf(textType)}, {Name: "doc", Type: jsonType},
	}}
)

// samples has a value for each parser.
var samples = []struct {
	of   *plan.Type
	text string
}{
	{intType, "-12"},
	{textType, "a\"\\\n\x01é"},
	{jsonType, ` {"b": [1e2, -0.0, true, {}], "a": "\ud83d\ude00\n", "\u0062": null}`},
	{boolType, "t"},
	{floatType, "-1.5e-07"},
	{timeType, "0044-03-15 12:00:00.5+00 BC"},
	{hstoreType, `"a"=>"\"", "bb"=>NULL`},
	{vectorType, "[1,-0,1e+20]"},
	{arrayOf(intType), "[0:1][1:1]={{1},{NULL}}"},
	{&plan.Type{Name: "int2vector", Class: plan.Array, Element: intType}, "1 2"},
	{arrayOf(pairType), `{"(\"{a,b}\",\"{\"\"k\"\": 1}\")","(,)",NULL}`},
}

func convertOne(t *plan.Type, text []byte) model.Value {
	return NewTuples([]plan.Column{{Num: 1, Name: "v", Type: t}}).Row([][]byte{append([]byte{}, text...)}).Get(1)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestUnusableValues(t *testing.T) {
	for _, c := range []struct {
		of   *plan.Type
		text string
		want error
	}{
		{intType, "", errSyntax},
		{intType, `1,"secret":2`, errSyntax},
		{boolType, "secret", errSyntax},
		{textType, "secret\xff", errEncoding},
		{jsonType, "{\"secret\xff\":1}", errEncoding},
		{jsonType, `{"secret":1,}`, errSyntax},
		{jsonType, "1e131072", errNumber},
		{jsonType, "1e-16384", errNumber},
		{jsonType, "1e99999999999999999999", errNumber},
		{jsonType, "[" + strings.Repeat("1e131071,", 600) + "1]", errJSONSize},
		{jsonType, nested(maxDepth + 1), errTooDeep},
		{jsonType, nested(1 << 20), errTooDeep},
		{arrayOf(jsonType), "{" + nested(maxDepth) + "}", errTooDeep},
		{arrayOf(textType), `{"secret}`, errSyntax},
		{pairType, "({secret})", errFields},
		{pairType, "({secret},1,)", errFields},
		{hstoreType, `"secret"=`, errSyntax},
		{vectorType, "[1,]", errSyntax},
	} {
		reason, _ := convertOne(c.of, []byte(c.text)).Unusable()
		if want := `column "v" (` + c.of.Name + "): " + c.want.Error(); reason != want {
			t.Errorf("%.40q: the reason is %q, want %q", c.text, reason, want)
		}
	}
	if got := convertOne(jsonType, []byte(nested(maxDepth))); string(got) != nested(maxDepth) {
		t.Errorf("at the deepest level allowed: %.100s", got)
	}
}

func TestValuesThatJSONBRefusesOrMisreads(t *testing.T) {
	money := func(extra int) *plan.Type { return &plan.Type{Name: "money", Class: plan.Other, ExtraDecimals: extra} }
	for _, c := range []struct {
		of         *plan.Type
		text, want string
	}{
		{jsonType, `{"\u0000": "a\u0000"}`, `{"\u0000":"a\u0000"}`},
		{jsonType, `["\ud83d", "\ud83dx", "\ud83d\u0041", "\ude00\ud83d\ude00"]`, "[\"\uFFFD\",\"\uFFFDx\",\"\uFFFDA\",\"\uFFFD😀\"]"},
		{money(0), "-$92,233,720,368,547,758.08", `"-$92,233,720,368,547,758.08"`},
		{money(-2), "$12.34", `"$1,234"`},
		{money(-2), "￥-1,234", `"-$1,234"`},
		{money(-2), "$0.00", `"$0"`},
		{money(1), "$0.05", `"$0.005"`},
		{money(1), "(1.234,567 KD)", `"-$1,234.567"`},
	} {
		if got := convertOne(c.of, []byte(c.text)); string(got) != c.want {
			t.Errorf("%s gives %s, want %s", c.text, got, c.want)
		}
	}
}

func TestTuples(t *testing.T) {
	tuples := NewTuples([]plan.Column{
		{Num: 9, Name: `a"b`, Type: textType}, {Num: 2, Name: "n", Type: intType}, {Num: 4, Name: "e", Type: textType},
	})
	values := [][]byte{nil, []byte("7"), {}}
	if got, want := showRow(tuples.Row(values)), `2=7 4="" 9=null`; got != want {
		t.Errorf("the row is %s, want %s", got, want)
	}
	if got, unusable := tuples.Object(values); string(got) != `{"n":7,"e":"","a\"b":null}` || unusable != "" {
		t.Errorf("the object is %s (%s)", got, unusable)
	}
	values[2] = make([]byte, model.MaxRowBytes)
	if got, unusable := tuples.Object(values); got != nil || unusable != `column "e" (text): `+errRowTooLarge.Error() {
		t.Errorf("too large an object is %.40s (%s)", got, unusable)
	}
}

func TestLargestValuesOfAnOversizedRowAreUnusable(t *testing.T) {
	var columns []plan.Column
	for num := range model.ColumnNum(4) {
		columns = append(columns, plan.Column{Num: num + 1, Type: textType})
	}
	tuples := NewTuples(columns, 1)
	const mib = 1 << 20
	for sizes, want := range map[[4]int]string{
		{1, model.MaxRowBytes - 3, 1, 1}:        "....",
		{1, model.MaxRowBytes - 2, 1, 1}:        ".!..",
		{1, 5 * mib, 6 * mib, 4 * mib}:          ".!!.",
		{5 * mib, 2 * mib, 3 * mib, 1}:          "..!.",
		{model.MaxRowBytes + 1, 1, 0, 10 * mib}: ".!.!",
	} {
		var values [][]byte
		for _, size := range sizes {
			values = append(values, bytes.Repeat([]byte{'x'}, size))
		}
		got := ""
		for _, value := range tuples.Row(values).All() {
			_, unusable := value.Unusable()
			got += map[bool]string{false: ".", true: "!"}[unusable]
		}
		if got != want {
			t.Errorf("sizes %v gave %s, want %s", sizes, got, want)
		}
	}
}

func TestTuplesDoNotAllocate(t *testing.T) {
	for _, sample := range samples {
		tuples := NewTuples([]plan.Column{{Num: 1, Name: "v", Type: sample.of}})
		values := [][]byte{[]byte(sample.text)}
		if count := testing.AllocsPerRun(10, func() { tuples.Row(values); tuples.Object(values) }); count > 0 {
			t.Errorf("%s: %v allocations for a row", sample.of.Name, count)
		}
	}
}

func checkValue(t *testing.T, value model.Value) {
	t.Helper()
	if _, unusable := value.Unusable(); unusable {
		return
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, value); err != nil || !bytes.Equal(compact.Bytes(), value) || !utf8.Valid(value) {
		t.Fatalf("%q is not compact UTF-8 JSON (%v)", value, err)
	}
}

func FuzzValue(f *testing.F) {
	for i, sample := range samples {
		for end := range len(sample.text) + 1 {
			f.Add(uint8(i), []byte(sample.text[:end]))
		}
	}
	f.Fuzz(func(t *testing.T, sample uint8, text []byte) {
		checkValue(t, convertOne(samples[int(sample)%len(samples)].of, text))
	})
}

func FuzzJSONKeepsItsMeaning(f *testing.F) {
	for _, seed := range []string{
		samples[2].text, `{"b":{"y":1,"x":2,"y":3},"a":[{"\"":1,"":2}]}`, `[01]`, `"\/\b\u00e9"`, "\"\t\"", `12.50E-1`, `[1 2]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		value := convertOne(jsonType, text)
		if reason, unusable := value.Unusable(); unusable {
			if json.Valid(text) && strings.HasSuffix(reason, errSyntax.Error()) {
				t.Fatalf("%q is valid, but: %s", text, reason)
			}
			return
		}
		if again := convertOne(jsonType, value); !json.Valid(text) || !bytes.Equal(again, value) {
			t.Fatalf("%q became %q, and that %q", text, value, again)
		}
		var got, want any
		if json.Unmarshal(text, &want) == nil && (json.Unmarshal(value, &got) != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("%q became %q", text, value)
		}
	})
}

func TestRowThatGrowsAsJSONKeepsItsIdentity(t *testing.T) {
	tuples := NewTuples([]plan.Column{{Num: 1, Type: textType}, {Num: 2, Type: textType}, {Num: 3, Type: textType}}, 3)
	// Each of these bytes becomes six.
	row := tuples.Row([][]byte{make([]byte, maxRowJSON/6-10), make([]byte, 100), make([]byte, 100)})
	if got := showRow(row); !strings.Contains(got, "> 2=unusable 3=\"") {
		t.Errorf("the row is %s", got)
	}
}
