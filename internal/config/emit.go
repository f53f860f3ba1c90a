package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// entryLines writes one entry of a mapping as YAML.
func entryLines(e entry) []string {
	key, v := inBrackets(e.key)+":", e.value
	switch {
	case isBlock(e):
		lines := []string{key}
		for _, child := range v.entries {
			lines = append(lines, prefixed("  ", entryLines(child))...)
		}
		return lines
	case v.kind != text:
		return []string{key + " " + flow(v)}
	}
	if block := prefixed("  ", strings.Split(v.text, "\n")); len(block) > 1 && isVisible(strings.Join(block, "")) &&
		readsBack("|-\n"+strings.Join(block, "\n"), v.text) {
		return append([]string{key + " |-"}, block...)
	}
	if startsPlain.MatchString(v.text) && isVisible(v.text) && !yaml11Word.MatchString(v.text) && readsBack(v.text, v.text) {
		return []string{key + " " + v.text}
	}
	return []string{key + " " + quoted(v.text)}
}

// isBlock reports whether an entry is a mapping with a line for each key. Pairs of columns read better in one.
func isBlock(e entry) bool {
	return len(e.value.entries) > 0 && e.key != "join" && e.key != "recurse"
}

func prefixed(prefix string, lines []string) []string {
	lines = slices.Clone(lines)
	for i := range lines {
		lines[i] = prefix + lines[i]
	}
	return lines
}

// flow writes a value in one line.
func flow(v *value) string {
	var parts []string
	switch v.kind {
	case text:
		return inBrackets(v.text)
	case list:
		for _, item := range v.items {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case mapping:
		for _, e := range v.entries {
			parts = append(parts, inBrackets(e.key)+": "+flow(e.value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return cmp.Or(v.text, "null")
}

var (
	plainWords  = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*( [\pL\pN_]+)*$`)
	startsPlain = regexp.MustCompile(`^([\pL_(]|[0-9]+[hms])`)
	// yaml11Word is no text to this parser, or to one that goes by YAML 1.1.
	yaml11Word = regexp.MustCompile(`(?i)^(true|false|null|yes|no|on|off)$`)
)

// inBrackets writes a text so that it can stand anywhere.
func inBrackets(content string) string {
	if plainWords.MatchString(content) && !yaml11Word.MatchString(content) {
		return content
	}
	return quoted(content)
}

func quoted(content string) string {
	if isVisible(content) {
		return "'" + strings.ReplaceAll(content, "'", "''") + "'"
	}
	return strconv.Quote(content) // YAML has all of Go's escapes.
}

// isVisible reports whether a terminal shows all of a text, and acts on none of it.
func isVisible(content string) bool {
	return !strings.ContainsFunc(content, func(r rune) bool { return !strconv.IsPrint(r) })
}

// readsBack reports whether the reader takes what is written after a key for the content.
func readsBack(written, content string) bool {
	root, err := parseYAML("", []byte("key: "+written+"\nnext: 1\n"))
	return err == nil && len(root.entries) == 2 && root.entries[0].value.kind == text && root.entries[0].value.text == content
}
