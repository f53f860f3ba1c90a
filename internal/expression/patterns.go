package expression

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

// patternFunctions take a text and then a regular expression.
var patternFunctions = map[string]function{
	"match": {takes: []kinds{texts, texts}, patterned: true, gives: always(String), run: func(m *machine, args []any) any {
		text, p := args[0].(string), args[1].(pattern)
		p.pay(m, text)
		return captured(text, p.FindStringSubmatchIndex(text))
	}},
	"matchAll": {takes: []kinds{texts, texts}, patterned: true, gives: always(ListOf(String)), run: func(m *machine, args []any) any {
		text := args[0].(string)
		matches := args[1].(pattern).findAll(m, text)
		list := m.list(len(matches))
		for _, match := range matches {
			list = append(list, captured(text, match))
		}
		return list
	}},
	"replaceAll": {takes: []kinds{texts, texts, texts}, patterned: true, gives: always(String), run: func(m *machine, args []any) any {
		text, p, replacement := args[0].(string), args[1].(pattern), args[2].(string)
		references := strings.Count(replacement, "$")
		if references > 0 {
			replacement = p.template(m.at, replacement)
		}
		m.allocate(1, len(text))
		var out []byte
		end := 0
		for _, match := range p.findAll(m, text) {
			m.allocate(1, len(replacement)+references*(match[1]-match[0]))
			out = p.ExpandString(append(out, text[end:match[0]]...), replacement, text, match)
			end = match[1]
		}
		return string(out) + text[end:]
	}},
}

// pattern is a regular expression, whose matching takes at most size × length.
type pattern struct {
	*regexp.Regexp
	size int
	// onward has the pattern as its first group, after any one character. Since regexp cannot
	// start inside a text, that is how ^ and \b get to see what came before.
	onward func() (*regexp.Regexp, error)
}

func compilePattern(at file.Location, source string) pattern {
	compiled, err := regexp.Compile(source)
	if err != nil {
		fail(at, "%.200v", err)
	}
	// Neither can fail for what regexp has just accepted.
	parsed, _ := syntax.Parse(source, syntax.Perl)
	program, _ := syntax.Compile(parsed.Simplify())
	onward := func() (*regexp.Regexp, error) {
		if wrapped, err := regexp.Compile("(?s:.)(" + source + ")"); err == nil {
			return wrapped, nil
		}
		return regexp.Compile("(?s:.)(" + source + `\E)`) // It ends inside \Q.
	}
	return pattern{compiled, len(program.Inst), sync.OnceValues(onward)}
}

// patternOf gives the way from the value of source, which node wrote, to the pattern for a text.
// A literal is compiled once, so that its mistakes show before anything runs.
func patternOf(text, source term, node ast.Node) func(*machine, string) pattern {
	var flags string
	if text.SQL.is(citextRule) && (source.literals != nil || source.SQL.is(citextRule)) {
		flags = "(?i)"
	}
	if fixed, is := node.(*ast.StringNode); is {
		p := compilePattern(fixed.Location(), flags+fixed.Value)
		return func(*machine, string) pattern { return p }
	}
	return func(m *machine, source string) pattern {
		m.spend(100 * len(source))
		p := compilePattern(m.at, flags+source)
		m.spend(20 * p.size)
		return p
	}
}

// withPattern gives a patterned function's run, for arguments of which the second is still text.
func withPattern(f function, args []term, nodes []ast.Node) func(*machine, []any) any {
	compile := patternOf(args[0], args[1], nodes[1])
	source, fixed := nodes[1].(*ast.StringNode)
	if fixed && strings.Contains(source.Value, "\b") {
		fail(source.Location(), `\b in a string is a backspace; for the edge of a word write \\b`)
	}
	if fixed && len(args) > 2 {
		for _, replacement := range args[2].literals {
			compile(nil, source.Value).template(replacement.at, replacement.text)
		}
	}
	return func(m *machine, values []any) any {
		values[1] = compile(m, values[1].(string))
		return f.run(m, values)
	}
}

func (p pattern) pay(m *machine, text string) { m.spend(p.size * (len(text) + 1) / 8) }

func (p pattern) matches(m *machine, text string) bool {
	p.pay(m, text)
	return p.MatchString(text)
}

// findAll gives what FindAllStringSubmatchIndex does. That may read the rest of the text again for
// each match, as with a.*b|a, so this searches for one at a time and pays for what is read twice.
func (p pattern) findAll(m *machine, text string) (matches [][]int) {
	p.pay(m, text)
	for from, end := 0, -1; from <= len(text); {
		match, read := p.find(m, text, from)
		if match == nil {
			break
		}
		if m.steps -= 1 + p.size*(read-match[1])/8; m.steps < 0 {
			m.fail("it takes more than %d steps; give the pattern an earlier end, as with [^>]* or .{0,200} in place of .*", maxSteps)
		}
		// An empty match right after another does not count.
		if match[1] != end {
			m.allocate(1, elementBytes+16*(1+p.NumSubexp()))
			matches = append(matches, match)
		}
		if from, end = match[1], match[1]; match[0] == end {
			_, width := utf8.DecodeRuneInString(text[end:])
			from += max(width, 1)
		}
	}
	return matches
}

// find gives the first match from a place on, and how far the text was read for it.
func (p pattern) find(m *machine, text string, from int) (match []int, read int) {
	prefix, _ := p.LiteralPrefix()
	skipped := strings.Index(text[from:], prefix)
	if skipped < 0 {
		return nil, 0
	}
	from += skipped
	_, before := utf8.DecodeLastRuneInString(text[:from])
	rest := strings.NewReader(text[from-before:])
	if from == 0 {
		match = p.FindReaderSubmatchIndex(rest)
	} else if onward, err := p.onward(); err != nil {
		m.fail("%.200v", err)
	} else if match = onward.FindReaderSubmatchIndex(rest); match != nil {
		match = match[2:]
	}
	for i := range match {
		if match[i] >= 0 {
			match[i] += from - before
		}
	}
	return match, len(text) - rest.Len()
}

// captured is a match's first group if the pattern has one, as with SQL's substring, and else all of it.
func captured(text string, match []int) any {
	if len(match) > 2 {
		match = match[2:]
	}
	if match == nil || match[0] < 0 {
		return nil
	}
	return text[match[0]:match[1]]
}

var reference = regexp.MustCompile(`\$[$\d]?`)

// template rewrites a replacement for regexp, which would take $1st for the name of a group.
func (p pattern) template(at file.Location, replacement string) string {
	return reference.ReplaceAllStringFunc(replacement, func(found string) string {
		if found == "$" || found == "$$" {
			return "$$"
		}
		if int(found[1]-'0') > p.NumSubexp() {
			fail(at, "the pattern has no group for %s; put a part of it in ( ), or write $$ for a dollar sign", found)
		}
		return "${" + found[1:] + "}"
	})
}
