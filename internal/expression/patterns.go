package expression

import (
	"regexp"
	"regexp/syntax"
	"strings"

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
}

func compilePattern(at file.Location, source string) pattern {
	compiled, err := regexp.Compile(source)
	if err != nil {
		fail(at, "%.200v", err)
	}
	// Neither can fail for what regexp has just accepted.
	parsed, _ := syntax.Parse(source, syntax.Perl)
	program, _ := syntax.Compile(parsed.Simplify())
	return pattern{compiled, len(program.Inst)}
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
	if source, fixed := nodes[1].(*ast.StringNode); fixed && len(args) > 2 {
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

// findAll stops one match past what the budget has room for.
func (p pattern) findAll(m *machine, text string) [][]int {
	p.pay(m, text)
	size := elementBytes + 16*(1+p.NumSubexp())
	matches := p.FindAllStringSubmatchIndex(text, m.bytes/size+1)
	m.allocate(len(matches), size)
	return matches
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
