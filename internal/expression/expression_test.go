package expression

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"waldex/internal/model"
)

var price = ObjectOf(map[string]Type{"amount": Float, "region": String})

var testEnv = map[string]Type{
	"title": String, "discount": Float, "flag": Bool, "tags": ListOf(String), "sizes": ListOf(Int),
	"seller": ObjectOf(map[string]Type{"name": String}), "prices": ListOf(price), "offers": ListOf(price),
	"big": Int, "whole": Float, "nan": Float, "extra": Any, "grid": ListOf(Float), "unit price": Int,
	"cost": Numeric, "at": Named("timestamptz"), "rank": Enum("rank", []string{"guest", "staff", "boss"}),
	"email": Citext(model.Folding{}), "code": Char,
}

type row map[string]string

var testRow = row{
	"title": `"Red Kettle"`, "discount": "null", "flag": "null", "tags": `["b","a"]`, "sizes": "[3,null,1]",
	"seller": "null", "prices": "[]",
	"offers": `[{"amount":10,"region":"us"},{"amount":2.50,"region":"eu"},{"amount":null,"region":"eu"}]`,
	"big":    "9223372036854775807", "whole": "4", "nan": `"NaN"`, "grid": `[[1,2],[3,4]]`, "unit price": "5",
	"cost": "19.99", "at": `"2025-05-02T07:00:00+00:00"`, "rank": `"boss"`, "email": `"Al@Example.com"`, "code": `"gone    "`,
	"extra": `{"n":9007199254740993,"s":"é\n","list":[1,"x"],"b":true}`,
}

var errUnreadable = errors.New("unreadable")

func (r row) Input(name string) (any, error) {
	if r[name] == "" {
		return nil, errUnreadable
	}
	return Decode([]byte(r[name]), testEnv[name])
}

func evaluate(source string) (string, error) {
	program, err := Compile(source, testEnv)
	if err != nil {
		return "", err
	}
	out, err := program.AppendJSON(nil, testRow)
	return string(out), err
}

func expectValue(t *testing.T, source, want string) {
	t.Helper()
	if got, err := evaluate(source); got != want || err != nil {
		t.Errorf("%s = %s, %v; want %s", source, got, err, want)
	}
}

func TestManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?m)\\| `([^`]+)` \\| `([^`]+)` \\|$").FindAllStringSubmatch(string(manual), -1)
	if len(examples) < 20 {
		t.Errorf("found %d examples", len(examples))
	}
	for _, example := range examples {
		expectValue(t, example[1], example[2])
	}
	for _, name := range reflect.ValueOf(functions).MapKeys() {
		if !strings.Contains(string(manual), "`"+name.String()+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`offers | map(.amount) | min()`:                                                      `2.5`,
		`[max(1, 2.5, nil), max(tags), min(grid), median([4, 1, 2, 3])]`:                     `[2.5,"b",1,2.5]`,
		`[any(offers, .amount > 5), all(offers, .amount > 1), none(offers, .amount > 99)]`:   `[true,false,true]`,
		`[all(prices, false), one(offers, .region == "us"), count([true, nil])]`:             `[true,true,1]`,
		`[findIndex(sizes, # < 2), findLastIndex(sizes, # > 0), findIndex(sizes, # > 9)]`:    `[2,2,null]`,
		`[find(offers, .region == "eu").amount, findLast(sizes, # > 0), find(sizes, false)]`: `[2.5,1,null]`,
		`map(sortBy(offers, .amount, "desc"), .amount)`:                                      `[null,10,2.5]`,
		`groupBy(1..4, # % 2)`: `{"0":[2,4],"1":[1,3]}`,
		`fromPairs(map(filter(offers, .amount != nil), [.region, .amount]))`:                   `{"eu":2.5,"us":10}`,
		`[keys(extra), values({b: 1, a: 2}), toPairs({b: 1, a: 2})]`:                           `[["b","list","n","s"],[2,1],[["a",2],["b",1]]]`,
		`map(tags, map(1..2, #index) == [0, 1] ? # + string(#index) : "")`:                     `["b0","a1"]`,
		`[reduce(1..4, #acc * #), reduce(tags, #acc + #, ">"), reduce(prices, #acc)]`:          `[24,">ba",null]`,
		`[extra.n, extra.s, extra.missing.deeper, extra["list"][1], "b" in extra]`:             `[9007199254740993,"é\n",null,"x",true]`,
		`[extra.n == 9007199254740992.0, big - 1 < big, 1 == 1.0, {a: [1]} == {a: [1.0]}]`:     `[false,true,true,true]`,
		`[nan > 1e300, nan == nan, nan < 1, type(whole), type(grid[0]), type(nil)]`:            `[true,true,false,"float","array","nil"]`,
		`[flag && true, true && flag, flag || false, false || flag, !(flag && false)]`:         `[null,null,null,null,true]`,
		`[len("né"), "néa"[1:], indexOf("néa", "a"), lastIndexOf("aa", "b"), title[5:2]]`:      `[2,"éa",2,-1,""]`,
		`[split("a,b,c", ",", 2), splitAfter("a,b", ","), split("", ","), split("ab", "")]`:    `[["a","b,c"],["a,","b"],[""],["a","b"]]`,
		`[replace("aaa", "a", "<", 2), repeat("ab", 2), trim(" a "), trim("_a", "_")]`:         `["<<a","abab","a","a"]`,
		`[join(sizes, "-"), uniq([1, 1.0, nil, nil]), flatten(grid), reverse(tags), tags]`:     `["3-1",[1,null],[1,2,3,4],["a","b"],["b","a"]]`,
		`[first(prices), last(tags), get(tags, 9), take(tags, 9), tags?.[9], 3..1]`:            `[null,"a",null,["b","a"],null,[]]`,
		`[int("12"), int(-2.9), float("1.5"), string(2.50), toJSON(tags), fromJSON(" 7 ")]`:    `[12,-2,1.5,"2.50","[\"b\",\"a\"]",7]`,
		`[abs(-2), round(2.5), floor(-0.5), bitand(6, 3), bitshl(1, 4), bitushr(-1, 63)]`:      `[2,3,-1,2,16,1]`,
		`[fromBase64(toBase64(title)), merge({a: 1}, nil, {a: 2, b: 3}), $env["unit price"]]`:  `["Red Kettle",{"a":2,"b":3},5]`,
		`[title matches "^" + "R", title startsWith "Red", title not endsWith "e", -big - 1 ]`: `[true,true,false,-9223372036854775808]`,
	} {
		expectValue(t, source, want)
	}
}

func TestDecimals(t *testing.T) {
	for source, want := range map[string]string{
		`[0.1 + 0.2, 1.50 * 2, 1e3, 1_0.5, .5, -0.0, 0.0 * -1, big + 1.0]`:                 `[0.3,3.00,1000,10.5,0.5,0.0,0.0,9223372036854775808.0]`,
		`[round(-2.5), round(0.49), round(-0.4), ceil(-0.5), ceil(0.001), floor(-0.001)]`:  `[-3,0,0,0,1,-1]`,
		`[0.3 / 0.1, 1 / 3.0, -1e30 / 1e28, 1e-30 / 1e-29, mean([big, big]), 0.1 + whole]`: `[3,0.3333333333333333,-100,0.1,9223372036854776000,4.1]`,
		`[uniq([1.0, 1, 1.00, 10]), groupBy([2.50, 2.5], #), fromJSON("1.5e-3")]`:          `[[1.0,10],{"2.50":[2.50,2.5]},0.0015]`,
		`[1e300 * 1e300 < nan, 1e300 * 1e300 > whole, "é" + string(0.10)]`:                 `[true,true,"é0.10"]`,
	} {
		expectValue(t, source, want)
	}
}

// Postgres would read these by a setting or by the clock, or round them.
func TestLiteralsThatAreRefused(t *testing.T) {
	for name, literals := range map[string][]string{
		"timestamptz": {"", "now", "today", "2025", "2025-05", "05/02/2025", "25-05-02", "2025-13-01", "2025-02-29", "0000-01-01", "2025-05-02 09",
			"2025-05-02 25:00", "2025-05-02 09:00 Europe/Paris", "2025-05-02 09:00 EST", "2025-05-02 09:00:00.1234567", "2025-05-02 09:00+530"},
		"time":     {"9", "24:01", "9:60", "9:00 pm"},
		"interval": {"", "5", "P", "1 fortnight", "0.1 years", "0.5 us", "1:00 1 day"},
		"uuid":     {"", "a0eebc99"},
		"inet":     {"10.0.0", "10.0.0.0/33", "fe80::1%eth0"},
		"bytea":    {`\x0`, `\000`, "é"},
		"money":    {"", "€1", "1e3"},
		"oid":      {"", "-1", "010"},
	} {
		for _, text := range literals {
			source := "x == " + strconv.Quote(text)
			_, err := Check(source, map[string]Type{"x": Named(name)})
			expectError(t, source, err, "is not a value of "+name)
		}
	}
}

func TestSQLIsToldFromExpressions(t *testing.T) {
	for source, want := range map[string]string{
		`title IS NULL`:                      "at column 7 of the expression: expressions are not SQL: for IS NULL write == nil",
		`"é" != title and title is not null`: "at column 24 of the expression: expressions are not SQL: for IS NOT NULL write != nil",
		`title = 'a OR b' AND big <> 1`:      "SQL: for AND write &&; for <> write !=; for = write ==",
		`NOT flag OR flag IS TRUE`:           "== false; for OR write ||; for NOT write !",
		`big BETWEEN 1 AND 2`:                "SQL: for x BETWEEN a AND b write a <= x <= b",
		`title IN ('a', 'b')`:                "write in [a, b]",
		`title NOT ILIKE 'a%'`:               "SQL: for LIKE write contains",
		`extra->>'s' == "a"`:                 "write data.key",
		`'a' = ANY(tags)`:                    "SQL: for x = ANY(list) write x in list",
		`flag == TRUE`:                       "write true",
		`coalesce(big, 1) > 0`:               "a ?? b",
		`let a = "IS NULL"; a +`:             "unexpected token",
	} {
		_, err := Check(source, testEnv)
		expectError(t, source, err, want)
	}
}

func TestTypes(t *testing.T) {
	for source, want := range map[string]string{
		`min(map(prices, .amount))`: "float", `sum(sizes)`: "int", `sum(prices, .amount)`: "float", `big / 2`: "float",
		`flag ? nil : title`: "string", `flag ? 1 : 2.5`: "numeric", `flag ? 1 : "a"`: "any", `nil`: "any",
		`[]`: "list of any", `concat([], tags)`: "list of string", `first(prices).region`: "string",
		`reduce(sizes, #acc + #, 0)`: "int", `reduce(prices, #acc + .amount, 0)`: "float", `extra.a + 1`: "any",
		`reduce(sizes, [#acc])`: "any", `discount ?? 0`: "float",
	} {
		if info, err := Check(source, testEnv); err != nil || info.Type.String() != want {
			t.Errorf("%s has type %v, %v; want %s", source, info.Type, err, want)
		}
	}
	info, err := Check(`let tags = title; tags + title + string(any(prices, .amount > $env["unit price"]))`, testEnv)
	if want := []string{"prices", "title", "unit price"}; err != nil || !reflect.DeepEqual(info.Names, want) {
		t.Errorf("names are %q, %v; want %q", info.Names, err, want)
	}
}

func expectError(t *testing.T, source string, err error, want string) {
	t.Helper()
	if _, is := errors.AsType[*Error](err); !is || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got %v; want %s", source, err, want)
	}
}

func TestCheckErrors(t *testing.T) {
	for source, want := range map[string]string{
		`title == `:                  "unexpected token",
		`"é" + titel`:                `at column 7 of the expression: unknown name "titel"; did you mean "title"?`,
		"flag &&\n  seller.nam == 1": `at line 2, column 10 of the expression: unknown field "nam"; did you mean "name"?`,
		`map(prices, .amuont)`:       `did you mean "amount"?`,
		`prices.amount`:              "map(list, .amount)",
		`title == 1`:                 "string cannot be compared with int",
		`1 in tags`:                  "int cannot be compared with string",
		`title + 1`:                  "string and int cannot be added",
		`title && flag`:              "&& needs bool, not string",
		`whole % 2`:                  "% needs int, not float",
		`any(prices, .amount)`:       "any() needs bool, not float",
		`min(prices)`:                "min() needs elements of",
		`sum(tags)`:                  "sum() needs int or float, not string",
		`title == null`:              "NULL is written nil",
		`now() > title`:              "cannot be used here",
		`date(title)`:                "clock",
		`lowr(title)`:                `did you mean "lower"?`,
		`lower()`:                    "too few",
		`lower(title, title)`:        "too many",
		`title.Len()`:                "no methods",
		`title matches "("`:          "missing closing )",
		`map(tags, #acc)`:            "there is no #acc",
		`$env`:                       "needs a name",
		`flag; flag`:                 "never used",
		strings.Repeat("(", 40) + "flag" + strings.Repeat(" ?: flag)", 40): "parts",
		"let a = 1; " + strings.Repeat("let a = {x: a, y: a}; ", 40) + "a": "parts",
	} {
		_, err := Check(source, testEnv)
		expectError(t, source, err, want)
	}
	expectError(t, "a +", Parse("a +"), "column 3")
	if err := Parse("unknown + 1"); err != nil {
		t.Error(err)
	}
}

func TestRunErrors(t *testing.T) {
	for want, sources := range map[string][]string{
		"64-bit": {`big + 1`, `-big - 2`, `big * 2`, `-1 * (-big - 1)`, `-(-big - 1)`, `abs(-big - 1)`, `sum([big, 1])`,
			`int(1e19)`, `int(1e19 * whole)`, `int(title)`, `-big..big`},
		"division by zero":  {`1 / 0`, `1 % 0`, `whole / 0.0`, `cost / 0.00`},
		"not a finite":      {`nan`, `[nan]`, `nan + 1 > 0`, `1e308 * whole`, `log2(0)`, `(-1) ** 0.5`, `float("inf")`},
		"outside a list":    {`tags[2]`, `tags[-3]`},
		"needs":             {`extra.s * 2`, `grid[0] + 1`, `extra.n && true`, `mean(extra.list)`, `fromPairs([1])`},
		"cannot be ordered": {`extra.s > 1`, `sort(extra.list)`},
		"negative":          {`repeat("a", -1)`, `take(tags, -1)`, `bitshl(1, -1)`},
		"not JSON":          {`fromJSON("1 2")`},
		"steps": {`let l = 1..9999; count(l, count(l, # > 0) > 0)`, `let l = reduce(1..60, [#acc, #acc], 0); l == l`,
			`let s = repeat("a", 1000000); all(1..9999, s not contains "b")`, `repeat("a", 9000000) matches "a{900}b"`,
			`all(1..9999, fromJSON("1e99999") != nil)`},
		"MiB": {`1..big`, `repeat(title, big)`, `reduce(1..60, #acc + #acc, "a")`, `reduce(1..60, [#acc, #acc], 0)`,
			`let s = repeat("a", 99999); replace(s, "", s)`, `reduce(1..60, concat(#acc, #acc), [1])`},
		"digits": {`reduce(1..20, #acc * #acc, 0.1)`},
		"deep":   {`reduce(1..5000, [#acc], 0)`},
	} {
		for _, source := range sources {
			program, err := Compile(source, testEnv)
			if err != nil {
				t.Errorf("%s: %v", source, err)
				continue
			}
			_, err = program.AppendJSON(nil, testRow)
			expectError(t, source, err, want)
		}
	}
}

func TestMatches(t *testing.T) {
	for source, want := range map[string]bool{`flag`: false, `!flag`: false, `extra.b`: true, `flag == nil`: true} {
		program, _ := Compile(source, testEnv)
		if got, err := program.Matches(testRow); got != want || err != nil {
			t.Errorf("%s matches: %v, %v", source, got, err)
		}
	}
	program, _ := Compile(`extra.n`, testEnv)
	_, err := program.Matches(testRow)
	expectError(t, "extra.n", err, "a condition needs bool, not int")

	program, _ = Compile(`flag && title == ""`, testEnv)
	if _, err := program.Matches(row{"flag": "false"}); err != nil {
		t.Errorf("an input that does not matter was read: %v", err)
	}
	if _, err := program.Matches(row{"flag": "true"}); !errors.Is(err, errUnreadable) {
		t.Errorf("got %v; want the input's error", err)
	}
}

// FuzzEvaluate looks for a panic, or for two runs that differ.
func FuzzEvaluate(f *testing.F) {
	for name := range functions {
		f.Add(name + "(extra.list, extra.n)")
		f.Add(name + "(extra.s, title, nil)")
		f.Add(name + "(extra)")
		f.Add(name + "(code, email, rank)")
		f.Add(name + "(values({a: code})[0], values({a: at})[0])")
		f.Add(name + "([cost, 1], code)")
		f.Add(name + "(cost)")
	}
	for name := range loops {
		f.Add(name + "(extra.list, #)")
		f.Add("grid | " + name + "(#index > 0 ? # : nil)")
	}
	f.Fuzz(func(t *testing.T, source string) {
		first, firstErr := evaluate(source)
		if second, err := evaluate(source); first != second || !reflect.DeepEqual(firstErr, err) {
			t.Errorf("%s gave %s, %v and then %s, %v", source, first, firstErr, second, err)
		}
	})
}
