package expression

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/file"
)

// habits are spellings of SQL that are no expressions, each with what to write instead.
// One that is found hides its text from those after it.
var habits = []struct {
	spelling *regexp.Regexp
	advice   string
}{
	{regexp.MustCompile(`(?i)\bis\s+not\s+null\b|\bnotnull\b`), "for IS NOT NULL write != nil"},
	{regexp.MustCompile(`(?i)\bis\s+null\b|\bisnull\b`), "for IS NULL write == nil"},
	{regexp.MustCompile(`(?i)\bis\s+not\s+distinct\s+from\b`), "for IS NOT DISTINCT FROM write =="},
	{regexp.MustCompile(`(?i)\bis\s+distinct\s+from\b`), "for IS DISTINCT FROM write !="},
	{regexp.MustCompile(`(?i)\bis\s+not\s+(true|false)\b`), "for IS NOT TRUE write != true, and for IS NOT FALSE != false"},
	{regexp.MustCompile(`(?i)\bis\s+(true|false)\b`), "for IS TRUE write == true, and for IS FALSE == false"},
	{regexp.MustCompile(`(?i)\s(not\s+)?between\s.*?\sand\s`), "for x BETWEEN a AND b write a <= x <= b"},
	{regexp.MustCompile(`(?i)\s(not\s+)?(i?like|similar\s+to)\s+["']`), "for LIKE write contains, startsWith, endsWith or matches"},
	{regexp.MustCompile(`(?i)\s(not\s+)?in\s*\(\s*["'\d-]`), "for IN (a, b) write in [a, b]"},
	{regexp.MustCompile(`(?i)=\s*any\s*\(\s*\w+\s*\)`), "for x = ANY(list) write x in list"},
	{regexp.MustCompile(`(?i)\binterval\s+"`), `for INTERVAL '30 days' write duration("720h")`},
	{regexp.MustCompile(`(?i)\bcase\s+when\b`), "for CASE WHEN c THEN a ELSE b END write c ? a : b"},
	{regexp.MustCompile(`\bAND\b`), "for AND write &&"},
	{regexp.MustCompile(`\bOR\b`), "for OR write ||"},
	{regexp.MustCompile(`\bNOT\b`), "for NOT write !"},
	{regexp.MustCompile(`<>`), "for <> write !="},
	{regexp.MustCompile(`->>?|#>>?`), "for data->>'key' write data.key"},
	{regexp.MustCompile(`\w::\w`), "for a cast write int(), float() or string(); a literal needs none"},
	{regexp.MustCompile(`[^=!<>]=[^=]`), "for = write =="},
	{regexp.MustCompile(`\bNULL\b`), "for NULL write nil"},
}

// sqlWords are names and functions of SQL, by their lower case, with what to write instead.
var sqlWords = map[string]string{
	"null": "NULL is written nil", "true": "write true", "false": "write false", "not": "for NOT write !",
	"coalesce": "for coalesce(a, b) write a ?? b", "length": "write len()", "cardinality": "write len()", "avg": "write mean()",
	"current_date": noClock, "current_timestamp": noClock,
}

const noClock = "write now(), as in published_at <= now()"

var (
	quoted = regexp.MustCompile(`(?s)"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|` + "`[^`]*`")
	// loneBackslash is one that a pattern would take, and a string does not.
	loneBackslash = regexp.MustCompile(`^["'](?:\\.|[^\\])*?(\\[wWdDsSpPAzB.+*^$|(){}\[\]-])`)
	declaration   = regexp.MustCompile(`\blet\s+\S+?\s*=`)
)

// sqlHabits explains a source that does not parse, if it has SQL in it.
func sqlHabits(source string) (at file.Location, message string) {
	for _, text := range quoted.FindAllStringIndex(source, -1) {
		if place := loneBackslash.FindStringSubmatchIndex(source[text[0]:text[1]]); place != nil {
			from := text[0] + place[2]
			at.From = utf8.RuneCountInString(source[:from])
			return at, `a backslash in a string is written twice: \` + source[from:from+2]
		}
	}
	// Each step keeps the length, so that places stay what they are.
	blank := func(text string) string { return strings.Repeat(" ", len(text)) }
	code := quoted.ReplaceAllStringFunc(source, func(text string) string { return `"` + blank(text[2:]) + `"` })
	code = declaration.ReplaceAllStringFunc(code, blank)
	first := len(code)
	var advice []string
	for _, habit := range habits {
		if place := habit.spelling.FindStringIndex(code); place != nil {
			first, advice = min(first, place[1]-len(strings.TrimSpace(code[place[0]:place[1]]))), append(advice, habit.advice)
			code = habit.spelling.ReplaceAllStringFunc(code, blank)
		}
	}
	if advice == nil {
		return at, ""
	}
	at.From = utf8.RuneCountInString(source[:first])
	return at, "expressions are not SQL: " + strings.Join(advice, "; ")
}

// unknown ends the message about a name that is none of the valid ones.
func unknown[V any](name string, valid map[string]V) string {
	if advice, isSQL := sqlWords[strings.ToLower(name)]; isSQL {
		return "; " + advice
	}
	return suggest(name, valid)
}
