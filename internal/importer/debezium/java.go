package debezium

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// javaRegexp rewrites one of Java's regular expressions for regexp2, which has .NET's syntax. The two read
// some texts differently without an error, such as [a-z&&[^x]], so what is not known to agree is refused.
type javaRegexp struct {
	rest string
	// groups has the name, or "", of each capturing group. .NET would number the named ones last.
	groups []string
	err    error
}

var (
	quotation  = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.`)
	groupStart = regexp.MustCompile(`^\((?:\?<([a-zA-Z][a-zA-Z0-9]*)>|\?[ims]*(?:-[ims]+)?[:)]|\?<?[=!]|\?>)?`)
	quantifier = regexp.MustCompile(`^([*+?]|\{\d+(?:,\d*)?\})([?+]?)`)
	// classEscape may stand anywhere, and otherEscape only outside a class.
	classEscape = regexp.MustCompile(`^\\(?:[dDsSwWtnrf]|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|[pP]\{\w+\}|[^a-zA-Z0-9])`)
	otherEscape = regexp.MustCompile(`^\\(?:[AzZbB1-9]|k<\w+>)`)
	anyRune     = regexp.MustCompile(`^(?s).`)

	posixClasses = map[string]string{
		"Lower": "a-z", "Upper": "A-Z", "Alpha": "a-zA-Z", "Digit": "0-9", "Alnum": "a-zA-Z0-9", "XDigit": "0-9a-fA-F", "ASCII": `\x00-\x7f`,
		"Punct": `\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e`, "Graph": `\x21-\x7e`, "Print": `\x20-\x7e`, "Blank": `\x20\t`, "Space": `\x20\t-\r`,
	}
)

// fromJava gives regexp2's form of an expression, and the names of its groups.
func fromJava(source string) (string, []string, error) {
	j := &javaRegexp{rest: quotation.ReplaceAllStringFunc(source, func(found string) string {
		if quoted, is := strings.CutPrefix(found, `\Q`); is {
			return strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(quoted, `\E`)), "-", `\-`)
		}
		return found
	})}
	text := j.sequence()
	if j.rest != "" {
		j.fail("it has a ) too many")
	}
	return text, j.groups, j.err
}

func (j *javaRegexp) fail(reason string) {
	if j.rest = ""; j.err == nil {
		j.err = errors.New(reason)
	}
}

// take consumes what the pattern matches, and gives it with its groups, or nil.
func (j *javaRegexp) take(pattern *regexp.Regexp) []string {
	found := pattern.FindStringSubmatch(j.rest)
	if found != nil {
		j.rest = j.rest[len(found[0]):]
	}
	return found
}

func (j *javaRegexp) skip(text string) (found bool) {
	j.rest, found = strings.CutPrefix(j.rest, text)
	return found
}

func (j *javaRegexp) sequence() string {
	var out strings.Builder
	for j.rest != "" && j.rest[0] != ')' {
		atom := j.atom()
		switch count := j.take(quantifier); {
		case count == nil:
			out.WriteString(atom)
		case count[2] == "+":
			out.WriteString("(?>" + atom + count[1] + ")")
		default:
			out.WriteString(atom + count[0])
		}
	}
	return out.String()
}

func (j *javaRegexp) atom() string {
	if start := j.take(groupStart); start != nil {
		return j.group(start[0], start[1])
	}
	if j.skip("[") {
		return j.class()
	}
	if escape := j.take(otherEscape); escape != nil {
		for i, name := range j.groups {
			if escape[0] == `\k<`+name+">" {
				return fmt.Sprintf(`\k<%d>`, i+1)
			}
		}
		return escape[0]
	}
	switch j.rest[0] {
	case '\\':
		return j.member()
	case '{', '*', '+', '?':
		j.fail("it has a count with nothing to repeat, or a flag other than i, m and s")
		return ""
	}
	return j.take(anyRune)[0]
}

func (j *javaRegexp) group(start, name string) string {
	if strings.HasSuffix(start, ")") {
		return start
	}
	if start == "(" || name != "" {
		start, j.groups = "(", append(j.groups, name)
	}
	inner := j.sequence()
	if !j.skip(")") {
		j.fail("a ( is not closed")
	}
	return start + inner + ")"
}

// class reads on from a [. A union becomes a choice, and an intersection a look-ahead.
func (j *javaRegexp) class() string {
	negated := j.skip("^")
	var required string
	var union []string
	for len(union) == 0 || !j.skip("]") {
		switch {
		case j.rest == "":
			j.fail("a [ is not closed")
			return ""
		case j.skip("["):
			union = append(union, j.class())
		case len(union) > 0 && j.skip("&&"):
			required, union = required+"(?="+strings.Join(union, "|")+")", nil
		default:
			union = append(union, j.member())
			if len(j.rest) > 1 && j.rest[0] == '-' && j.rest[1] != ']' && j.rest[1] != '[' && !manyRunes.MatchString(union[len(union)-1]) {
				j.skip("-")
				union[len(union)-1] = strings.TrimSuffix(union[len(union)-1], "]") + "-" + strings.TrimPrefix(j.member(), "[")
			}
		}
	}
	class := "(?:" + required + "(?>" + strings.Join(union, "|") + "))"
	if negated {
		return `(?:(?!` + class + `)(?s:.))`
	}
	return class
}

// manyRunes matches a member that cannot start a range.
var manyRunes = regexp.MustCompile(`^\[(?:\\[dDsSwWpP]|.+-)`)

// member reads one character or escape, and gives it as a class.
func (j *javaRegexp) member() string {
	escape := j.take(classEscape)
	if escape == nil && j.rest[0] == '\\' {
		j.fail("it has an escape that waldex does not know")
		return "[]"
	}
	if escape == nil {
		return literalClass(j.take(anyRune)[0])
	}
	kind, name := escape[0][1], strings.Trim(escape[0][2:], "{}")
	switch {
	case kind == 'p' && posixClasses[name] != "":
		return "[" + posixClasses[name] + "]"
	case kind == 'P' && posixClasses[name] != "":
		return "[^" + posixClasses[name] + "]"
	case 'a' <= kind && kind <= 'z' || 'A' <= kind && kind <= 'Z':
		return "[" + escape[0] + "]"
	}
	return literalClass(escape[0][1:])
}

func literalClass(character string) string {
	if len(character) == 1 {
		return fmt.Sprintf(`[\x%02x]`, character[0])
	}
	return "[" + character + "]"
}
