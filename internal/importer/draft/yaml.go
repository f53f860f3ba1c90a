package draft

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// Longer lists and mappings get a line for each item.
	maxInlineList = 96
	maxInlineMap  = 72
	maxRow        = 104
)

type (
	// expanding is text whose ${NAME} is meant for the config's reader.
	expanding string
	// section is a Map that never goes on one line.
	section Map
	// items is a list whose entries may have comments. Their keys are unused.
	items []Entry
	// row is a Map that stays on one line for longer.
	row Map
	// filled is a list without comments that has as many items on each line as fit.
	filled items
	// remark is a comment that stands by itself. Its key is unused.
	remark string
)

func (m Map) lines() []string {
	var lines []string
	for _, entry := range m {
		lines = append(lines, entry.lines(quote(entry.Key)+":")...)
	}
	return lines
}

// lines writes the entry after lead, which is its key or a list's dash.
func (e Entry) lines(lead string) []string {
	if text, ok := e.Value.(remark); ok {
		return comment(string(text))
	}
	lines := []string{lead}
	if text, fits := inline(e.Value); fits {
		lines[0] += " " + text
	} else if list, ok := e.Value.(filled); ok {
		lines = list.lines(lead)
	} else {
		for _, line := range block(e.Value) {
			lines = append(lines, "  "+line)
		}
	}
	if e.off {
		for i := range lines {
			lines[i] = "# " + lines[i]
		}
	}
	switch {
	case e.comment == "":
	case len(lines) == 1 && len(lines[0]+e.comment) < maxInlineList:
		lines[0] += "  # " + printable(e.comment)
	default:
		lines = append(comment(e.comment), lines...)
	}
	return lines
}

func (f filled) lines(lead string) []string {
	lines := []string{lead + " ["}
	for i, item := range f {
		text, fits := inline(item.Value)
		if !fits {
			text = "{" + strings.Join(block(item.Value), "") + "}"
		}
		switch last := len(lines) - 1; {
		case i == 0:
		case len(lines[last])+len(text) < maxInlineList:
			lines[last] += ", "
		default:
			lines[last] += ","
			lines = append(lines, "  ")
		}
		lines[len(lines)-1] += text
	}
	lines[len(lines)-1] += "]"
	return lines
}

func block(value any) []string {
	switch value := value.(type) {
	case row:
		return Map(value).lines()
	case section:
		return Map(value).lines()
	case Map:
		return value.lines()
	}
	var lines []string
	for _, item := range asItems(value) {
		lines = append(lines, item.lines("-")...)
	}
	return lines
}

func asItems(value any) items {
	list, _ := value.(items)
	plain, _ := value.([]any)
	for _, item := range plain {
		list = append(list, Entry{Value: item})
	}
	return list
}

func inline(value any) (text string, fits bool) {
	switch value := value.(type) {
	case nil:
		return "null", true
	case string:
		return quote(strings.ReplaceAll(value, "${", "$${")), true
	case expanding:
		if plainReference.MatchString(string(value)) {
			return string(value), true
		}
		return quote(string(value)), true
	case section, remark:
		return "", false
	case filled:
		return inline(items(value))
	case row:
		text, fits = inlineEntries(value, func(e Entry) string { return quote(e.Key) + ": " })
		return "{" + text + "}", fits && len(text) <= maxRow
	case Map:
		text, fits = inlineEntries(value, func(e Entry) string { return quote(e.Key) + ": " })
		return "{" + text + "}", fits && len(text) <= maxInlineMap
	case items, []any:
		text, fits = inlineEntries(asItems(value), func(Entry) string { return "" })
		return "[" + text + "]", fits && len(text) <= maxInlineList
	}
	return fmt.Sprint(value), true
}

func inlineEntries(entries []Entry, lead func(Entry) string) (string, bool) {
	var parts []string
	for _, entry := range entries {
		text, fits := inline(entry.Value)
		if !fits || entry.comment != "" || entry.off {
			return "", false
		}
		parts = append(parts, lead(entry)+text)
	}
	return strings.Join(parts, ", "), true
}

var (
	plainWord      = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	plainReference = regexp.MustCompile(`^\$\{[\w:/@.,?&=%-]+\}$`)
	// specialWords are no text to some reader of YAML.
	specialWords = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf"}
)

func quote(text string) string {
	switch {
	case plainWord.MatchString(text) && !slices.Contains(specialWords, strings.ToLower(text)):
		return text
	case printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text)
}

// printable leaves nothing that could end a comment or act on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

func comment(text string) []string {
	lines := []string{"#"}
	for word := range strings.FieldsSeq(text) {
		if last := lines[len(lines)-1]; last != "#" && len(last)+len(word) >= maxInlineList {
			lines = append(lines, "#")
		}
		lines[len(lines)-1] += " " + printable(word)
	}
	return lines
}
