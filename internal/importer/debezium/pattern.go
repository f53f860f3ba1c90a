package debezium

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

// matchTimeout ends an expression that backtracks without end.
const matchTimeout = 2 * time.Second

// pattern is one of Java's regular expressions, which must match a whole name.
// One that is wrong or too slow fails its connector, and with it the import.
type pattern struct {
	owner       *connector
	key, source string
	compiled    *regexp2.Regexp
	groups      []string
}

type patterns []pattern

func (c *connector) pattern(key, source, flags string) pattern {
	p := pattern{owner: c, key: key, source: source}
	text, groups, err := fromJava(source)
	if err != nil {
		c.failf("%s has a regular expression that cannot be read: %v; fix it, or list the names instead", key, err)
		return p
	}
	// With RE2, \w and \d are ASCII, as in Java.
	p.compiled, err = regexp2.Compile(flags+`\A(?:`+text+`)\z`, regexp2.RE2)
	if err != nil {
		c.failf("%s has a regular expression that cannot be read; fix it, or list the names instead", key)
		return p
	}
	p.compiled.MatchTimeout, p.groups = matchTimeout, groups
	return p
}

// find gives nil for a name that does not match.
func (p pattern) find(name string) *regexp2.Match {
	if p.owner.err != nil {
		return nil
	}
	match, err := p.compiled.FindStringMatch(name)
	if err != nil {
		p.owner.failf("%s has a regular expression that takes over %s for one name; simplify it, or list the names instead", p.key, matchTimeout)
	}
	return match
}

func (p pattern) matches(name string) bool { return p.find(name) != nil }

var groupReference = regexp.MustCompile(`\\.|\$\d|\$\{\w+\}`)

// replace gives the replacement with its groups filled in, or the name if that does not match.
func (p pattern) replace(name, replacement string) string {
	match := p.find(name)
	if match == nil {
		return name
	}
	return groupReference.ReplaceAllStringFunc(replacement, func(found string) string {
		if found[0] == '\\' {
			return found[1:]
		}
		reference := strings.Trim(found, "${}")
		number, err := strconv.Atoi(reference)
		if err != nil {
			number = slices.Index(p.groups, reference) + 1
		}
		if number > len(p.groups) || number == 0 && err != nil {
			p.owner.failf("%s lacks a group that its replacement names", p.key)
			return ""
		}
		return match.GroupByNumber(number).String()
	})
}

// listItem ends at a comma that is neither escaped nor in a count such as {1,3}.
var listItem = regexp.MustCompile(`(?:\\.|\{\d+,\d*\}|[^,])+`)

// patterns reads one of Debezium's lists, which ignore case.
func (c *connector) patterns(keys ...string) patterns {
	return c.patternsIn(keys[0], c.either(keys...))
}

func (c *connector) patternsIn(key, value string) patterns {
	var list patterns
	for _, source := range listItem.FindAllString(value, -1) {
		if source = strings.TrimSpace(source); source != "" {
			list = append(list, c.pattern(key, source, "(?i)"))
		}
	}
	return list
}

func (list patterns) match(name string) bool {
	return slices.ContainsFunc(list, func(p pattern) bool { return p.matches(name) })
}

// filter is a pair of lists to include and to exclude.
type filter struct{ include, exclude patterns }

func (c *connector) filter(of string) filter {
	return filter{c.patterns(of+".include.list", of+".whitelist"), c.patterns(of+".exclude.list", of+".blacklist")}
}

func (f filter) admits(name string) bool {
	return (f.include == nil || f.include.match(name)) && !f.exclude.match(name)
}

// wildcard stands, in what spell gives, for a part that many texts match.
const wildcard = "\x00"

const maxSpellings = 1000

// spell lists the names that a pattern matches. A lone dot is taken for a dot, as its writer meant.
func (p pattern) spell() []string {
	parsed := p.parse()
	if parsed == nil {
		return []string{wildcard}
	}
	return spell(parsed)
}

// setOperation matches a union or an intersection of classes, which Go reads as plain characters.
var setOperation = regexp.MustCompile(`&&|\[[^\]]*\[`)

// parse gives nil for a pattern that only Java reads.
func (p pattern) parse() *syntax.Regexp {
	parsed, err := syntax.Parse(p.source, syntax.Perl)
	if err != nil || setOperation.MatchString(p.source) {
		return nil
	}
	return parsed
}

func spell(re *syntax.Regexp) []string {
	var names []string
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			return []string{strings.ToLower(string(re.Rune))}
		}
		return []string{string(re.Rune)}
	case syntax.OpAnyCharNotNL:
		return []string{"."}
	case syntax.OpEmptyMatch, syntax.OpBeginText, syntax.OpEndText:
		return []string{""}
	case syntax.OpCapture:
		return spell(re.Sub[0])
	case syntax.OpCharClass:
		// The parser makes a class of (a|b). A wide one was written as a class.
		for bounds := range slices.Chunk(re.Rune, 2) {
			for r := bounds[0]; r <= bounds[1] && len(names) < 10; r++ {
				names = append(names, string(r))
			}
		}
		if len(names) == 10 {
			names = nil
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			names = append(names, spell(sub)...)
		}
	case syntax.OpConcat:
		names = []string{""}
		for _, sub := range re.Sub {
			var longer []string
			for _, start := range names[:min(len(names), maxSpellings)] {
				for _, end := range spell(sub) {
					longer = append(longer, start+end)
				}
			}
			if names = longer; len(names) > maxSpellings {
				return []string{wildcard}
			}
		}
	}
	if len(names) == 0 {
		return []string{wildcard}
	}
	return names
}

// columnsOf gives the columns of schema.table that the patterns name, for when the catalog is not
// at hand. It reports false if they may match others too.
func (list patterns) columnsOf(table string) (columns []string, complete bool) {
	prefix := strings.ToLower(table) + "."
	complete = true
	for _, p := range list {
		for _, name := range p.spell() {
			start, _, open := strings.Cut(strings.ToLower(name), wildcard)
			switch {
			case !open && strings.HasPrefix(start, prefix):
				columns = append(columns, name[len(prefix):])
			case open && (strings.HasPrefix(start, prefix) || strings.HasPrefix(prefix, start)):
				complete = false
			}
		}
	}
	return columns, complete
}

// takeAllOf reports whether a pattern is certain to match every column of schema.table: it ends in .*, and
// what comes before that is done with the table's name.
func (list patterns) takeAllOf(table string) bool {
	return slices.ContainsFunc(list, func(p pattern) bool {
		parsed := p.parse()
		if parsed == nil {
			return false
		}
		parts := []*syntax.Regexp{parsed}
		if parsed.Op == syntax.OpConcat {
			parts = slices.DeleteFunc(parsed.Sub, func(part *syntax.Regexp) bool { return part.Op == syntax.OpEndText })
		}
		for len(parts) > 0 && parts[len(parts)-1].Op == syntax.OpCapture {
			parts[len(parts)-1] = parts[len(parts)-1].Sub[0]
		}
		if len(parts) == 0 {
			return false
		}
		head, last := &syntax.Regexp{Op: syntax.OpConcat, Sub: parts[:len(parts)-1]}, parts[len(parts)-1]
		if last.Op != syntax.OpStar && last.Op != syntax.OpPlus || last.Sub[0].Op != syntax.OpAnyCharNotNL {
			return false
		}
		starts, err := regexp.MatchString("(?i)^(?:"+head.String()+")", table+".")
		return err == nil && starts && p.matches(table+".x")
	})
}
